// A run tells the timeline how much of the disk its checkpoints need.

#include <dlfcn.h>
#include <sys/statvfs.h>

#include <atomic>
#include <memory>

#include "stoker/timeline.h"
#include "tests/training/own_job.h"

namespace {

std::atomic<int64_t> pretended_free_bytes = 0;  // 0 leaves the true number.

}  // namespace

// Takes the place of the C library's function in this program.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" __attribute__((visibility("default"))) int fstatvfs(
    int file, struct statvfs* disk) noexcept {
  static const auto real =
      reinterpret_cast<decltype(&fstatvfs)>(dlsym(RTLD_NEXT, "fstatvfs"));
  const int result = real(file, disk);
  if (const int64_t bytes = pretended_free_bytes; result == 0 && bytes > 0) {
    disk->f_frsize = 1;
    disk->f_blocks = disk->f_bavail = bytes;
  }
  return result;
}

namespace stoker::test {
namespace {

// How a timeline ends after a run on a disk that has 20 MiB free.
absl::Status TimelineBesideCheckpoints(int64_t keep) {
  const TempDir folder;
  TrainingJob job = PointsJob();
  job.checkpoints = {.dir = folder.Path("run"), .keep = keep};
  const auto context =
      Context::Create({.log_sink = std::make_shared<CapturedLog>()});
  pretended_free_bytes = 20 << 20;
  EXPECT_OK(context->timeline().Start({.path = folder.Path("timeline.json")}));
  EXPECT_OK(Trainer(job).RunOnThreads(1, {.context = context}));
  absl::Status status = context->timeline().Stop();
  pretended_free_bytes = 0;
  return status;
}

// Each checkpoint counts with a little more than 1 MiB.
TEST(DiskSpace, TheTimelineLeavesRoomForTheCheckpointsThatAreKept) {
  EXPECT_OK(TimelineBesideCheckpoints(15));
  EXPECT_TRUE(FailsWith(TimelineBesideCheckpoints(19), {"for checkpoints"}));
  EXPECT_TRUE(FailsWith(TimelineBesideCheckpoints(0), {"for checkpoints"}));
}

}  // namespace
}  // namespace stoker::test
