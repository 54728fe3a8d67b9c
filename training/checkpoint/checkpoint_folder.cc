#include "training/checkpoint/checkpoint_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <map>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>

#include "stoker/checkpoint.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;
using internal::Cat;
using internal::Quoted;

std::string CheckpointName(int64_t step) {
  return absl::StrFormat("step-%09d.safetensors", step);
}

// The step whose checkpoint has exactly this name, if there is one.
std::optional<int64_t> StepNamed(std::string_view name) {
  const size_t digits = name.find_first_of("0123456789");
  if (digits == std::string_view::npos) return std::nullopt;
  int64_t step = 0;
  std::from_chars(name.data() + digits, name.data() + name.size(), step);
  return name == CheckpointName(step) ? std::optional(step) : std::nullopt;
}

// AtomicFile writes "NAME" as ".NAME.RANDOM.tmp".
bool IsUnfinishedCheckpoint(std::string_view name) {
  absl::string_view rest = internal::ToAbsl(name);
  if (!absl::ConsumePrefix(&rest, ".") || !absl::ConsumeSuffix(&rest, ".tmp")) {
    return false;
  }
  return StepNamed(internal::FromAbsl(rest.substr(0, rest.rfind('.'))))
      .has_value();
}

absl::StatusOr<std::vector<fs::path>> ListFolder(const std::string& dir) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(dir, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    paths.push_back(entry->path());
  }
  if (!error) return paths;
  return internal::SystemError(error.value(), Cat("cannot list ", Quoted(dir)));
}

absl::StatusOr<internal::FileDescriptor> LockFolder(const std::string& dir,
                                                    absl::Duration patience) {
  constexpr absl::Duration kRetryInterval = absl::Milliseconds(20);
  const std::string what = Cat("cannot open ", Quoted(dir));
  internal::FileDescriptor folder(
      open(dir.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.is_open()) return internal::SystemError(errno, what);
  // Any other failure means a file system without locks.
  while (flock(folder.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (patience <= absl::ZeroDuration()) {
      return internal::FailedPrecondition("another run is using ", Quoted(dir));
    }
    absl::SleepFor(kRetryInterval);
    patience -= kRetryInterval;
  }
  return folder;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ListCheckpoints(
    const std::string& dir) {
  STOKER_ASSIGN_OR_RETURN(const std::vector<fs::path> entries, ListFolder(dir));
  std::map<int64_t, std::string> by_step;
  for (const fs::path& path : entries) {
    if (const auto step = StepNamed(path.filename().native())) {
      by_step[*step] = path;
    }
  }
  std::vector<std::string> paths;
  paths.reserve(by_step.size());
  for (const auto& entry : by_step) paths.push_back(entry.second);
  return paths;
}

namespace internal {

CheckpointFolder::CheckpointFolder(CheckpointOptions options,
                                   FileDescriptor lock)
    : options_(std::move(options)), lock_(std::move(lock)) {}

// Closing the folder would leave it locked by any child that has been forked.
CheckpointFolder::~CheckpointFolder() {
  if (lock_.is_open()) flock(lock_.get(), LOCK_UN);
}

absl::StatusOr<CheckpointFolder> CheckpointFolder::Open(
    const CheckpointOptions& options, absl::Duration patience) {
  const std::string& dir = options.dir;
  std::error_code error;
  fs::create_directories(dir, error);
  if (error) {
    return SystemError(error.value(), Cat("cannot create ", Quoted(dir)));
  }
  STOKER_ASSIGN_OR_RETURN(FileDescriptor lock, LockFolder(dir, patience));
  CheckpointFolder folder(options, std::move(lock));

  STOKER_ASSIGN_OR_RETURN(const std::vector<fs::path> entries, ListFolder(dir));
  for (const fs::path& path : entries) {
    const std::string name = path.filename();
    if (IsUnfinishedCheckpoint(name)) unlink(path.c_str());
    if (!options.resume && StepNamed(name)) {
      return FailedPrecondition(
          Quoted(dir),
          " already holds checkpoints; go on from them with --resume, remove "
          "them, or choose another folder");
    }
  }
  // This file tests that the folder can be written. It is never committed, so
  // it leaves nothing behind.
  STOKER_ASSIGN_OR_RETURN(AtomicFile probe,
                          AtomicFile::Create(folder.PathOf(0)));
  STOKER_RETURN_IF_ERROR(probe.Append("probe"));
  return folder;
}

std::string CheckpointFolder::PathOf(int64_t step) const {
  return fs::path(options_.dir) / CheckpointName(step);
}

absl::Status CheckpointFolder::Prune() const {
  if (options_.keep == 0) return absl::OkStatus();
  STOKER_ASSIGN_OR_RETURN(std::vector<std::string> paths,
                          ListCheckpoints(options_.dir));
  paths.resize(std::max<int64_t>(std::ssize(paths) - options_.keep, 0));
  absl::Status status;
  for (const std::string& path : paths) {
    if (unlink(path.c_str()) != 0) {
      const int error_number = errno;
      status.Update(
          SystemError(error_number, Cat("cannot remove ", Quoted(path))));
    }
  }
  return status;
}

}  // namespace internal
}  // namespace stoker
