// Checkpoints and models at URLs, on an object store in memory.

#include <map>
#include <mutex>

#include "stoker/checkpoint.h"
#include "stoker/file_system.h"
#include "stoker/onnx.h"
#include "tests/training/image_job.h"
#include "tests/training/own_job.h"
#include "training/checkpoint/model_storage.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class MemoryBucket : public FileSystem {
 public:
  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    if (const absl::Status status = Begin(); !status.ok()) return status;
    if (!Names(path).empty()) return FileInfo{.is_folder = true};
    const std::lock_guard lock(mutex_);
    if (!objects_.contains(path)) return absl::NotFoundError("no such key");
    return FileInfo{.size = std::ssize(objects_.at(path)),
                    .version = HashBytes(objects_.at(path))};
  }
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override {
    if (const absl::Status status = Begin(); !status.ok()) return status;
    if (Names(folder).empty()) return absl::NotFoundError("no such folder");
    return Names(folder);
  }
  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    return std::make_unique<Object>(*this, path);
  }
  absl::Status Write(const std::string& path,
                     std::span<const std::string_view> pieces) const override {
    if (is_read_only) return absl::PermissionDeniedError("it is read-only");
    if (absl::Status status = Begin(); !status.ok()) return status;
    std::string bytes;
    for (const std::string_view piece : pieces) bytes += piece;
    Put(path, bytes);
    return absl::OkStatus();
  }
  // A failure comes after the removal, as if the answer had been lost.
  absl::Status Remove(const std::string& path) const override {
    std::unique_lock lock(mutex_);
    if (objects_.erase(path) == 0) return absl::NotFoundError("no such key");
    lock.unlock();
    return Begin();
  }

  void Put(const std::string& path, const std::string& bytes) const {
    const std::lock_guard lock(mutex_);
    objects_[path] = bytes;
  }
  std::string Get(const std::string& path) const {
    const std::lock_guard lock(mutex_);
    return objects_.at(path);
  }
  std::vector<std::string> Names(const std::string& folder) const {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> names;
    for (const auto& [path, bytes] : objects_) {
      if (!path.starts_with(folder + "/")) continue;
      names.push_back(path.substr(folder.size() + 1));
    }
    return names;
  }

  int fail_one_in = 0;
  bool is_read_only = false;
  std::function<void()> after_read;

 private:
  class Object : public File {
   public:
    Object(const MemoryBucket& bucket, std::string path)
        : bucket_(bucket), path_(std::move(path)) {}

    // Large reads are cut short.
    absl::StatusOr<size_t> Read(int64_t offset,
                                std::span<char> out) const override {
      const size_t count = bucket_.Get(path_).copy(
          out.data(), std::min<size_t>(out.size(), 3000), offset);
      if (bucket_.after_read) bucket_.after_read();
      return count;
    }
    absl::StatusOr<FileInfo> Stat() const override {
      return bucket_.Stat(path_);
    }

   private:
    const MemoryBucket& bucket_;
    const std::string path_;
  };

  absl::Status Begin() const {
    const std::lock_guard lock(mutex_);
    return fail_one_in > 0 && ++calls_ % fail_one_in == 0
               ? absl::UnavailableError("slow down")
               : absl::OkStatus();
  }

  mutable std::mutex mutex_;
  mutable std::map<std::string, std::string> objects_;
  mutable int calls_ = 0;
};

class RemoteCheckpoints : public ::testing::Test {
 protected:
  TrainingJob Job(std::optional<int64_t> max_steps = std::nullopt) const {
    TrainingJob job = PointsJob();
    job.max_steps = max_steps;
    job.checkpoints = {.dir = dir_,
                       .every_steps = 5,
                       .keep = 2,
                       .resume = true,
                       .file_system = storage_};
    return job;
  }

  const std::string dir_ = "mem://me:hunter2@bucket/run";
  const std::shared_ptr<MemoryBucket> bucket_ =
      std::make_shared<MemoryBucket>();
  const std::shared_ptr<const FileSystem> storage_ =
      FileSystemByScheme({{"mem", bucket_}, {"https", bucket_}});
};

TEST_F(RemoteCheckpoints, AResumedRunWritesTheBytesOfALocalOneThroughFailures) {
  const TempDir disk;
  TrainingJob local = Job();
  local.checkpoints.dir = "file://" + disk.path();
  ASSERT_OK(Train(local, 2));

  bucket_->fail_one_in = 3;
  bucket_->Put(dir_ + "/notes.txt", "mine");
  bucket_->Put(dir_ + "/.step-000000005.safetensors.1f.tmp", "left over");
  ASSERT_OK(Train(Job(9), 2));
  ASSERT_OK(Train(Job(), 2));
  EXPECT_THAT(bucket_->Names(dir_), ElementsAre(".stoker-run", "notes.txt",
                                                "step-000000020.safetensors",
                                                "step-000000021.safetensors"));
  EXPECT_EQ(bucket_->Get(dir_ + "/step-000000021.safetensors"),
            FileContents(disk.Path("step-000000021.safetensors")));
}

TEST_F(RemoteCheckpoints, ErrorsNameTheFolderWithoutItsPassword) {
  const auto expect_error = [](const TrainingJob& job, const char* cause) {
    const absl::Status status = Train(job).status();
    EXPECT_TRUE(FailsWith(status, {"mem://bucket/run", cause}));
    EXPECT_THAT(status.ToString(), Not(HasSubstr("hunter2")));
  };
  bucket_->is_read_only = true;
  TrainingJob unwritable = Job();
  unwritable.train = std::make_shared<Points>(
      50, [](FetchContext&, int64_t) { return absl::InternalError("began"); });
  expect_error(unwritable, "read-only");
  bucket_->is_read_only = false;

  ASSERT_OK(Train(Job(7)));
  TrainingJob fresh = Job();
  fresh.checkpoints.resume = false;
  expect_error(fresh, "already holds checkpoints");

  const std::string newest = dir_ + "/step-000000007.safetensors";
  std::string bytes = bucket_->Get(newest);
  EXPECT_THAT(bytes, Not(HasSubstr("hunter2")));
  bytes.back() ^= 1;
  bucket_->Put(newest, bytes);
  expect_error(Job(), "checksum");
}

TEST_F(RemoteCheckpoints, ALaterRunTakesOverUnlessItsJobIsRefused) {
  TrainerCallbacks callbacks;
  callbacks.on_step = [&](const TrainingProgress& progress) {
    if (progress.step == 6) {
      TrainingJob other = Job();
      other.seed = 99;
      EXPECT_TRUE(FailsWith(Train(other), {"seed"}));
    }
    return progress.step == 11 ? Train(Job(12)).status() : absl::OkStatus();
  };
  EXPECT_TRUE(FailsWith(Train(Job(), 1, callbacks), {"a later run has taken"}));
  EXPECT_THAT(bucket_->Names(dir_),
              ElementsAre(".stoker-run", "step-000000010.safetensors",
                          "step-000000012.safetensors"));
}

TEST_F(RemoteCheckpoints, AJobFileTrainsAndServesAModelAtAUrl) {
  const ImageJob files("cnn_default");
  const TrainingResult local = Ok(Train(Ok(LoadJobFile(files.file()))));
  const std::string model = "https://host/net.onnx?signature=hunter2";
  const std::vector<std::string> overrides = {"model=" + model,
                                              "checkpoint_dir=" + dir_};
  const auto load = [&] {
    return LoadJobFile(files.file(), overrides, nullptr, storage_);
  };
  EXPECT_TRUE(FailsWith(load(), {"https://host/net.onnx", "no such key"}));
  EXPECT_THAT(load().status().ToString(), Not(HasSubstr("hunter2")));

  bucket_->Put(model, FileContents(files.Path("net.onnx")));
  ASSERT_OK(Train(Ok(load())));
  EXPECT_EQ(bucket_->Get(dir_ + "/step-000000003.safetensors"),
            FileContents(files.Path("run/step-000000003.safetensors")));
  const TrainedModel trained =
      Ok(LoadTrainedModel(files.file(), "", overrides, nullptr, storage_));
  EXPECT_EQ(trained.weights.size(), local.weights.size());
  EXPECT_THAT(trained.classes, ElementsAre("ant", "bee", "cat"));
}

TEST_F(RemoteCheckpoints, ExternalWeightsLieBesideTheModelAndMayNotChange) {
  const std::string folder =
      STOKER_SOURCE_DIR "/tests/onnx/data/residual_cnn_new_exporter/";
  const internal::ModelStorage models(storage_);
  const std::string url = "https://host/a/model.onnx?key=b/c";
  bucket_->Put(url, FileContents(folder + "model.onnx"));
  EXPECT_TRUE(FailsWith(models.LoadOnnx(url), {"model.onnx.data", "no such"}));

  bucket_->Put("https://host/a/model.onnx.data?key=b/c",
               FileContents(folder + "model.onnx.data"));
  EXPECT_EQ(Ok(models.LoadOnnx(url)).init.Fingerprint(),
            Ok(LoadOnnx(folder + "model.onnx")).init.Fingerprint());

  bucket_->after_read = [&] { bucket_->Put(url, bucket_->Get(url) + " "); };
  EXPECT_TRUE(FailsWith(models.LoadOnnx(url), {"replaced while it was read"}));
}

}  // namespace
}  // namespace stoker::test
