// Arrays that are too large to hold in memory.

#include <atomic>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "data_workers/readers/storage/free_memory.h"
#include "tests/readers/changing_files.h"
#include "tests/readers/reading.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

std::string ReadRowsOf(const DataSource& all, std::span<const int64_t> rows) {
  const DataSource picked(
      Fetcher{{"data"}, [&](FetchContext& ctx, Chunk& out) {
                return ctx.index() > 0 ? ctx.EndOfData()
                                       : all.dataset->Read(ctx, rows, out);
              }});
  return ReadSource(picked).json;
}

// There are more rows in the call than the kernel copies at once.
TEST(LargeArrays, GiveTheirRowsInEitherOrderOfAxes) {
  constexpr int64_t kRows = 150 << 20;
  const TempDir folder;
  for (const bool fortran_order : {false, true}) {
    std::string header = internal::Cat(
        "{'descr':'|u1','fortran_order':", fortran_order ? "True" : "False",
        ",'shape':(", kRows, ",2)}");
    header.resize(118, ' ');
    const std::string path =
        folder.Write("a.npy", std::string("\x93NUMPY\1\0\x76\0", 10) + header);
    std::filesystem::resize_file(path, 128 + 2 * kRows);
    std::fstream file(path, std::ios::binary | std::ios::in | std::ios::out);
    std::vector<int64_t> rows;
    std::string wanted;
    for (int i = 0; i < 2500; ++i) {
      const int64_t row =
          rows.emplace_back(kRows - 1 - 3 * (i / 2 * 2) - 1 + i % 2);
      for (const int column : {0, 1}) {
        file.seekp(128 +
                   (fortran_order ? column * kRows + row : 2 * row + column))
            .put(static_cast<char>(i % 100 + column));
      }
      wanted += internal::Cat("{'data':[", i % 100, ",", i % 100 + 1, "]}\n");
    }
    file.close();
    EXPECT_TRUE(ReadRowsOf(Ok(OpenReader({{path}})), rows) == wanted);
  }
}

TEST(LargeArrays, ACompressedOneIsRefusedBeforeItIsUnpacked) {
  const TempDir folder;
  const std::string json = R"({"a":{"dtype":"U8","shape":[1000000000,1000000],)"
                           R"("data_offsets":[0,1000000000000000]}})";
  std::string length(8, '\0');
  length[0] = static_cast<char>(json.size());
  // Noise does not compress, so what is read shows what is unpacked.
  std::string noise(4 << 20, '\0');
  Rng rng;
  for (char& byte : noise) byte = static_cast<char>(rng());
  const auto storage = std::make_shared<CountingStorage>();
  for (const std::string& header :
       {IdxHeaderOfBytes(1'000'000'000, 1'000'000), length + json}) {
    const std::string path = folder.Write("a.zst", Zstded(header + noise));
    storage->bytes = 0;
    const absl::Status status =
        OpenReader({.paths = {path}, .file_system = storage}).status();
    EXPECT_TRUE(absl::IsResourceExhausted(status)) << status;
    EXPECT_TRUE(FailsWith(status, {"a.zst", "no memory", "index=false"}));
    EXPECT_LT(storage->bytes, 3 << 20);
    EXPECT_OK(OpenReader({{path}, "", {{"index", "false"}}}));
  }
}

TEST(LargeArrays, FreeMemoryHeedsTheHostAndTheCgroup) {
  const TempDir root;
  std::filesystem::create_directories(root.Path("proc/self"));
  std::filesystem::create_directories(root.Path("sys/fs/cgroup/job/step"));
  root.Write("proc/meminfo",
             "MemTotal: 900 kB\nMemAvailable: 30 kB\nSwapFree: 2 kB\n");
  root.Write("proc/self/cgroup", "0::/job/step\n");
  root.Write("sys/fs/cgroup/job/step/memory.max", "max\n");
  EXPECT_EQ(internal::FreeMemory(root.path()), 32 << 10);
  root.Write("sys/fs/cgroup/job/memory.max", "5000\n");
  EXPECT_EQ(internal::FreeMemory(root.path()), 5000);
}

TEST(LargeArrays, AStopEndsACallAfterTheRowThatIsBeingRead) {
  const TempDir folder;
  const auto storage = std::make_shared<CountingStorage>();
  const DataSource all =
      Ok(OpenReader({.paths = {WriteSparseIdx(folder, "a.idx", 100 << 20, 3)},
                     .file_system = storage}));
  std::atomic<FetchContext*> running = nullptr;
  std::atomic<bool> is_reading = false;
  storage->bytes = 0;
  storage->before_read = [&] {
    is_reading = true;
    while (!running.load()->cancelled()) std::this_thread::yield();
  };
  const std::vector<int64_t> rows = {9, 7, 5, 3, 1};
  DataWorkers workers{Workspace(FakeWorld().context)};
  ASSERT_OK(workers.AddSource(
      {.name = "rows", .num_threads = 1},
      DataSource(Fetcher{{"data"}, [&](FetchContext& ctx, Chunk& out) {
                           running = &ctx;
                           return all.dataset->Read(ctx, rows, out);
                         }})));
  ASSERT_OK(workers.Start());
  while (!is_reading) std::this_thread::yield();
  EXPECT_OK(workers.Stop());
  EXPECT_EQ(storage->bytes, 3);
}

}  // namespace
}  // namespace stoker::test
