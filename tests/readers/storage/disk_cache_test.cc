// The disk cache keeps its bound, and never gives wrong bytes.

#include "data_workers/readers/storage/remote/disk_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "stoker/random.h"
#include "tests/test_support.h"
#include "tests/workspace/file_size_limit.h"

namespace stoker::test {
namespace {

class DiskCacheTest : public testing::Test {
 protected:
  static constexpr int64_t kBlock = 8000;  // It takes two pages.

  static std::string BlockOf(int number) {
    std::string bytes = std::to_string(MixBits(number + 1));
    while (bytes.size() < kBlock) bytes += bytes;
    return bytes.substr(0, kBlock);
  }

  // Reads blocks as an epoch does, and returns the count of hits.
  static int Epoch(internal::DiskCache& cache, int first, int count) {
    int hits = 0;
    for (int number = first; number < first + count; ++number) {
      const std::string key = "s3://b/k?secret=" + std::to_string(number);
      std::string out(kBlock, '\0');
      if (cache.Read(key, out)) {
        EXPECT_TRUE(out == BlockOf(number)) << number;
        ++hits;
      } else {
        cache.Write(key, BlockOf(number));
      }
    }
    return hits;
  }

  std::unique_ptr<internal::DiskCache> OpenFor(int blocks) const {
    return Ok(internal::DiskCache::Open(folder_.Path("a/b"),
                                        4096 + blocks * 8192, world_.context));
  }

  std::string Own(const std::string& name = "") const {
    return folder_.Path("a/b/stoker-cache-" + std::to_string(geteuid()) + name);
  }

  std::vector<std::filesystem::path> Files(
      const char* suffix = ".block") const {
    std::vector<std::filesystem::path> files;
    for (const auto& entry :
         std::filesystem::recursive_directory_iterator(folder_.path())) {
      if (entry.is_regular_file() && entry.path().string().ends_with(suffix)) {
        files.push_back(entry.path());
      }
    }
    return files;
  }

  void LetADayPass() const {
    for (const auto& file : Files("")) {
      last_write_time(file, last_write_time(file) - std::chrono::hours(24));
    }
  }

  const TempDir folder_;
  FakeWorld world_;
};

TEST_F(DiskCacheTest, GivesABlockOnlyForItsKeyAndSize) {
  OpenFor(9)->Write("key", "bytes");
  const auto cache = OpenFor(9);
  std::string out(5, ' ');
  EXPECT_TRUE(cache->Read("key", out));
  EXPECT_EQ(out, "bytes");
  EXPECT_FALSE(cache->Read("kez", out));
  EXPECT_FALSE(cache->Read("key", std::span(out).first(4)));
  EXPECT_THAT(world_.log->lines(), testing::IsEmpty());
}

TEST_F(DiskCacheTest, HelpsAnEpochThatIsLargerThanItself) {
  const auto cache = OpenFor(20);
  EXPECT_EQ(Epoch(*cache, 0, 50), 0);
  EXPECT_EQ(Epoch(*cache, 0, 50), 20);
  EXPECT_EQ(Epoch(*cache, 0, 50), 20);
  EXPECT_EQ(Files().size(), 20);
}

TEST_F(DiskCacheTest, NewDataDisplacesOnlyWhatThisRunHasNotUsed) {
  Epoch(*OpenFor(20), 0, 20);
  LetADayPass();
  const auto cache = OpenFor(20);
  EXPECT_EQ(Epoch(*cache, 15, 20), 5);
  EXPECT_EQ(Epoch(*cache, 15, 20), 20);
  EXPECT_EQ(Files().size(), 20);
}

TEST_F(DiskCacheTest, ALowerBoundRemovesNothingButBlocks) {
  Epoch(*OpenFor(20), 0, 20);
  const std::string bucket = Files()[0].parent_path();
  const std::string others[] = {folder_.Path("a/b/mine"), Own("/mine"),
                                bucket + "/mine.block.txt",
                                bucket + "/" + std::string(32, 'a')};
  for (const std::string& path : others) std::ofstream(path) << "mine";
  LetADayPass();
  OpenFor(5);
  EXPECT_EQ(Files().size(), 5);
  Epoch(*OpenFor(0), 0, 3);
  EXPECT_EQ(Files().size(), 0);
  for (const std::string& path : others) EXPECT_EQ(FileContents(path), "mine");
}

TEST_F(DiskCacheTest, ADamagedBlockIsAMissAndIsWrittenAgain) {
  const auto cache = OpenFor(20);
  Epoch(*cache, 0, 6);
  const auto files = Files();
  std::fstream(files[0]).seekp(4000).put('x');
  resize_file(files[1], 100);
  std::ofstream(files[2]) << std::string(kBlock + 8, '\0');
  std::ofstream(files[3]) << FileContents(files[4]);
  EXPECT_EQ(Epoch(*cache, 0, 6), 2);
  EXPECT_EQ(Epoch(*cache, 0, 6), 6);
}

TEST_F(DiskCacheTest, ALedgerThatIsDamagedOrOfAnEarlierBootIsCountedAgain) {
  OpenFor(10);
  std::string stale = FileContents(Own("/ledger"));
  stale[stale.size() - 16] ^= 1;
  const uint64_t checksum = HashBytes({stale.data(), stale.size() - 8});
  stale.replace(stale.size() - 8, 8, reinterpret_cast<const char*>(&checksum),
                8);
  Epoch(*OpenFor(10), 0, 10);
  int first = 0;
  for (const std::string& ledger :
       {stale, std::string(stale.size(), '\0'), std::string("x")}) {
    std::ofstream(Own("/ledger")) << ledger;
    Epoch(*OpenFor(10), first += 10, 10);
    EXPECT_EQ(Files().size(), 10);
  }
}

TEST_F(DiskCacheTest, ThreadsAndRanksShareTheBlocksAndTheBound) {
  const std::unique_ptr<internal::DiskCache> ranks[] = {OpenFor(50),
                                                        OpenFor(50)};
  std::vector<std::thread> threads;
  threads.reserve(6);
  for (int i = 0; i < 6; ++i) {
    threads.emplace_back([&, i] { Epoch(*ranks[i % 2], i * 5, 75); });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(Files().size(), 50);
  EXPECT_EQ(Epoch(*ranks[0], 0, 100), 50);
}

TEST_F(DiskCacheTest, KilledProcessesLeaveItWholeAndWithinItsBound) {
  for (int round = 0; round < 10; ++round) {
    LetADayPass();
    int progress[2];
    ASSERT_EQ(pipe(progress), 0);
    const pid_t child = fork();
    if (child == 0) {
      const auto cache = OpenFor(30);
      for (int number = round * 10;; ++number) {
        Epoch(*cache, number, 1);
        if (write(progress[1], "x", 1) != 1) _exit(1);
      }
    }
    close(progress[1]);
    char byte = 0;
    for (int i = 0; i < 15; ++i) EXPECT_EQ(read(progress[0], &byte, 1), 1);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    close(progress[0]);
    EXPECT_LE(Files().size(), 30);
  }
  LetADayPass();
  const auto cache = OpenFor(30);
  Epoch(*cache, 100, 30);
  EXPECT_EQ(Epoch(*cache, 100, 30), 30);
}

TEST_F(DiskCacheTest, AFullDiskGivesOneWarningAndKeepsWhatIsThere) {
  const auto cache = OpenFor(10);
  Epoch(*cache, 0, 4);
  for (const rlim_t bytes : {5000, 0}) {
    const FileSizeLimit full(bytes);
    EXPECT_EQ(Epoch(*cache, 0, 30), 4);
  }
  EXPECT_THAT(world_.log->lines(),
              testing::ElementsAre(testing::HasSubstr("cannot write a block")));
  EXPECT_EQ(Files().size(), 4);
  Epoch(*cache, 0, 10);
  EXPECT_EQ(Epoch(*cache, 0, 10), 10);
}

TEST_F(DiskCacheTest, ASuspendedRankHoldsNobodyUp) {
  const auto cache = OpenFor(10);
  Epoch(*cache, 0, 2);
  const internal::FileDescriptor ledger(open(Own("/ledger").c_str(), O_RDWR));
  ASSERT_EQ(flock(ledger.get(), LOCK_EX), 0);
  EXPECT_EQ(Epoch(*cache, 0, 500), 2);
  EXPECT_THAT(world_.log->lines(),
              testing::ElementsAre(testing::HasSubstr("keeps it locked")));
}

TEST_F(DiskCacheTest, IsPrivateAndStoresNoKey) {
  using std::filesystem::perms;
  std::filesystem::create_directories(Own());
  Epoch(*OpenFor(10), 0, 2);
  EXPECT_EQ(std::filesystem::status(Own()).permissions(), perms::owner_all);
  for (const auto& file : Files("")) {
    EXPECT_EQ(status(file).permissions(),
              perms::owner_read | perms::owner_write);
    EXPECT_EQ(FileContents(file).find("secret"), std::string::npos);
  }
  std::filesystem::rename(Own(), folder_.Path("elsewhere"));
  std::filesystem::create_symlink(folder_.Path("elsewhere"), Own());
  EXPECT_TRUE(FailsWith(
      internal::DiskCache::Open(folder_.Path("a/b"), 1 << 20, world_.context),
      {"cannot use", Own()}));
  EXPECT_TRUE(FailsWith(internal::DiskCache::Open(folder_.Write("file", ""),
                                                  1 << 20, world_.context),
                        {"cannot create"}));
}

}  // namespace
}  // namespace stoker::test
