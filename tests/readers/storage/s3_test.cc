// s3:// against a real MinIO.

#include <algorithm>
#include <future>

#include "data_workers/readers/storage/remote/retries.h"
#include "data_workers/readers/storage/remote/storage_call.h"
#include "stoker/random.h"
#include "tests/readers/reading.h"
#include "tests/readers/same_as_disk.h"
#include "tests/readers/servers/minio_fixture.h"
#include "tests/readers/servers/relay.h"

namespace stoker::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

class S3 : public MinioFixture {
 protected:
  static ReadResult ReadIds(const std::string& pattern,
                            const ReadPlan& plan = {}) {
    return ReadFiles(
        {.paths = {pattern}, .options = {{"columns", "id:int64,name"}}}, plan);
  }
  static std::string Noise(size_t size) {
    Rng rng(size);
    std::string block(65521, '\0');
    for (char& byte : block) byte = static_cast<char>(rng.Below(256));
    std::string bytes;
    while (bytes.size() < size) bytes += block;
    return bytes.substr(0, size);
  }

  // It reads the variables at its first use.
  const std::shared_ptr<const FileSystem> storage_ = FileSystemByScheme();
};

TEST_F(S3, EveryFormatGivesWhatItDoesFromDisk) {
  const TempDir disk;
  WriteEveryFormat(disk.path());
  minio_->PutFolder("data/all", disk.path());
  ExpectSameAsFromDisk(disk.path(), "s3://data/all", /*can_list=*/true);
}

TEST_F(S3, AStreamIsUnchangedIfOneRequestInTenFails) {
  const TempDir disk;
  for (int shard = 0; shard < 40; ++shard) {
    disk.Write(std::to_string(shard) + ".csv", NumberedCsv(100 * shard, 100));
  }
  minio_->PutFolder("data/t", disk.path());
  Relay relay(minio_->port(), {.fail_one_in = 10});
  SetVariable("AWS_ENDPOINT_URL", relay.url());
  SetVariable("STOKER_STORAGE_TIMEOUT", "1");
  const ReadPlan plan = {
      .source = {.name = "t", .batch_size = 64, .num_threads = 2, .epochs = 2},
      .sampling = {.shuffle = true}};
  const auto read = [&](const std::string& folder) {
    return ReadFiles(
        {.paths = {folder + "/*.csv"}, .options = {{"index", "false"}}}, plan);
  };
  const ReadResult local = read(disk.path());
  ASSERT_EQ(std::ranges::count(local.json, '{'), 8000);
  while (relay.counts().faults.size() < RelayOptions().faults.size()) {
    const ReadResult remote = read("s3://data/t");
    ASSERT_OK(remote.status);
    ASSERT_TRUE(remote.json == local.json);
  }
}

TEST_F(S3, AnObjectThatIsReplacedAfterItWasOpenedIsAnError) {
  // The new one has the same size, and likely the same time, or is shorter.
  for (const int rows : {90'000, 10}) {
    minio_->Put("data/t/a.csv", NumberedCsv(100'000, 90'000));
    const DataSource source = Ok(OpenReader({.paths = {"s3://data/t/*.csv"}}));
    minio_->Put("data/t/a.csv", NumberedCsv(200'000, rows));
    const ReadResult read = ReadSource(source);
    EXPECT_TRUE(FailsWith(read.status, {"s3://data/t/a.csv", "changed"}));
    EXPECT_THAT(read.json, Not(HasSubstr("n2")));
  }
}

TEST_F(S3, ListsSeveralPagesAndRetriesEachByItself) {
  constexpr int kFiles = 1005;
  for (int i = 0; i < kFiles; ++i) {
    minio_->Put("data/many/" + std::to_string(i) + ".csv", NumberedCsv(i, 1));
  }
  Relay relay(minio_->port(), {.fail_one_in = 3,
                               .seed = 2,
                               .faults = {Fault::kServerError, Fault::kCutShort,
                                          Fault::kReset}});
  SetVariable("AWS_ENDPOINT_URL", relay.url());
  while (relay.counts().faults.size() < 3) {
    const auto entries = Ok(storage_->ListWithInfo("s3://data/many"));
    ASSERT_EQ(entries.size(), kFiles);
    for (const FolderEntry& entry : entries) {
      ASSERT_EQ(entry.info.size, NumberedCsv(std::stoi(entry.name), 1).size());
    }
  }
  SetVariable("AWS_ENDPOINT_URL", minio_->url());
  EXPECT_EQ(ReadIds("s3://data/many/{998..1004}.csv").json,
            NumberedJson(998, 7));
}

TEST_F(S3, KeysAreTakenAsTheyAreWrittenAndMarkersAreFolders) {
  const std::vector<std::string> names = {"1 a b.csv", "2+a.csv", "3=a.csv",
                                          "4%20&#.csv", "5 \xc3\xa9:@,;.csv"};
  for (int i = 0; i < std::ssize(names); ++i) {
    minio_->Put("data/a b+c/" + names[i], NumberedCsv(i, 1));
    EXPECT_EQ(ReadIds("s3://data/a b+c/" + names[i]).json, NumberedJson(i, 1));
  }
  minio_->Put("data/a b+c/", "");
  minio_->Put("data/a b+c_$folder$", "");
  minio_->Put("data/empty/", "");
  for (const char* pattern : {"s3://data/a b+c", "s3://data/a b+c/",
                              "S3://data/*/*.csv", "s3://data"}) {
    const ReadResult read = ReadIds(pattern);
    EXPECT_OK(read.status);
    EXPECT_EQ(read.json, NumberedJson(0, 5)) << pattern;
  }
  EXPECT_THAT(Ok(storage_->List("s3://data/")),
              UnorderedElementsAre("a b+c", "empty"));
  EXPECT_TRUE(Ok(storage_->Stat("s3://data/empty")).is_folder);
  for (const char* missing : {"s3://data/a b", "s3://nowhere/a"}) {
    EXPECT_TRUE(absl::IsNotFound(storage_->Stat(missing).status())) << missing;
    EXPECT_TRUE(absl::IsNotFound(storage_->List(missing).status())) << missing;
  }
}

TEST_F(S3, WrongKeysFailAtOnceAndPublicBucketsNeedNone) {
  minio_->Put("data/a.csv", NumberedCsv(0, 3));
  minio_->Put("open/a.csv", NumberedCsv(0, 3));
  Relay relay(minio_->port());
  SetVariable("AWS_ENDPOINT_URL", relay.url());
  const auto expect_denied = [&](const std::string& pattern) {
    const int64_t before = relay.counts().requests;
    const absl::Status status = ReadIds(pattern).status;
    EXPECT_TRUE(absl::IsPermissionDenied(status)) << status;
    EXPECT_TRUE(FailsWith(status, {"s3://data", "AWS_SECRET_ACCESS_KEY"}));
    EXPECT_THAT(status.ToString(), Not(HasSubstr("hunter2")));
    EXPECT_LE(relay.counts().requests - before, 2);
  };
  for (const char* wrong : {"AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"}) {
    SetVariable(wrong, "hunter2-hunter2");
    expect_denied("s3://data/a.csv");
    expect_denied("s3://data/*.csv");
  }
  SetVariable("AWS_NO_SIGN_REQUEST", "true");
  EXPECT_EQ(ReadIds("s3://open/*.csv").json, NumberedJson(0, 3));
  for (const char* name :
       {"AWS_NO_SIGN_REQUEST", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}) {
    SetVariable(name, "");
  }
  EXPECT_EQ(ReadIds("s3://open/*.csv").json, NumberedJson(0, 3));
  expect_denied("s3://data/a.csv");
}

class S3InIreland : public S3 {
  std::string Region() const override { return "eu-west-1"; }
};

TEST_F(S3InIreland, ABucketIsFoundInAnotherRegionThanTheConfiguredOne) {
  minio_->Put("data/a.csv", NumberedCsv(0, 3));
  SetVariable("AWS_REGION", "us-west-2");
  for (const char* pattern : {"s3://data/a.csv", "s3://data/*.csv"}) {
    const ReadResult read = ReadIds(pattern);
    EXPECT_OK(read.status);
    EXPECT_EQ(read.json, NumberedJson(0, 3));
  }
}

TEST_F(S3, EachCallIsOneRequestWhoseFailureIsTransientAndCanBeCancelled) {
  const std::string bytes = Noise(100'000);
  minio_->Put("data/a", bytes);
  Relay relay(minio_->port());
  SetVariable("AWS_ENDPOINT_URL", relay.url());
  const FileInfo listed = Ok(storage_->ListWithInfo("s3://data")).at(0).info;
  const auto file = Ok(storage_->OpenListed("s3://data/a", listed));
  std::string out(bytes.size(), '\0');
  EXPECT_EQ(Ok(file->Read(7, out)), bytes.size() - 7);
  EXPECT_TRUE(out.starts_with(bytes.substr(7)));
  const FileInfo first = Ok(file->Stat());
  EXPECT_EQ(first.size, listed.size);
  EXPECT_EQ(first.version, listed.version);
  EXPECT_EQ(relay.counts().requests, 3);
  EXPECT_EQ(relay.counts().connections, 1);

  relay.Set(
      {.fail_one_in = 1,
       .faults = {Fault::kServerError, Fault::kThrottling, Fault::kCutShort}});
  for (int i = 0; i < 24; ++i) {
    // An error's body does not fit in a short range.
    const absl::Status status =
        i % 4 == 0
            ? file->Stat().status()
            : file->Read(0, std::span(out).first(i % 2 == 0 ? 8 : out.size()))
                  .status();
    EXPECT_TRUE(absl::IsUnavailable(status)) << status;
  }
  relay.Set({});
  minio_->Put("data/a", std::string(bytes.size(), 'x'));
  EXPECT_NE(Ok(file->Stat()).inode, first.inode);

  int64_t faults = 0;
  for (const auto& [fault, count] : relay.counts().faults) faults += count;
  relay.Set({.fail_one_in = 1, .faults = {Fault::kStall}});
  internal::StorageCall call;
  auto stalled = std::async(std::launch::async, [&] {
    const internal::StorageCall::Scope scope(call);
    return file->Read(0, out).status();
  });
  relay.AwaitFaults(faults + 1);
  call.Cancel();
  EXPECT_TRUE(absl::IsCancelled(stalled.get()));
}

TEST_F(S3, WritesWholeObjectsOfAnySizeThroughFailures) {
  Relay relay(minio_->port(), {.fail_one_in = 3,
                               .faults = {Fault::kServerError,
                                          Fault::kThrottling, Fault::kReset}});
  SetVariable("AWS_ENDPOINT_URL", relay.url());
  const auto storage = internal::WithRetries(storage_, Context::Create());
  for (const size_t size : {0, 1000, 21 << 20}) {  // The last has three parts.
    const std::string bytes = Noise(size);
    const std::string_view all = bytes;
    const std::string_view pieces[] = {all.substr(0, size / 7), "",
                                       all.substr(size / 7)};
    ASSERT_OK(storage->Write("s3://open/run 1/a", pieces));
    EXPECT_TRUE(minio_->Get("open/run 1/a") == bytes) << size;
  }
  EXPECT_FALSE(relay.counts().faults.empty());
  relay.Set({});
  ASSERT_OK(storage->Remove("s3://open/run 1/a"));
  EXPECT_THAT(Ok(storage->List("s3://open/run 1")), UnorderedElementsAre());
}

}  // namespace
}  // namespace stoker::test
