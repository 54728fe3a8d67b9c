#include "data_workers/readers/storage/opening_watch.h"

#include <utility>

#include "data_workers/readers/storage/remote/secrets.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

class WatchedFile : public File {
 public:
  WatchedFile(std::unique_ptr<File> file, std::string path,
              std::shared_ptr<OpeningWatch> watch)
      : file_(std::move(file)),
        path_(std::move(path)),
        watch_(std::move(watch)) {}

  absl::StatusOr<size_t> Read(int64_t offset,
                              std::span<char> out) const override {
    return watch_->Run("reading", path_,
                       [&] { return file_->Read(offset, out); });
  }
  absl::StatusOr<Buffer> Map(int64_t size) const override {
    return watch_->Run("mapping", path_, [&] { return file_->Map(size); });
  }
  absl::StatusOr<FileInfo> Stat() const override {
    return watch_->Run("looking up", path_, [&] { return file_->Stat(); });
  }

 private:
  const std::unique_ptr<File> file_;
  const std::string path_;
  const std::shared_ptr<OpeningWatch> watch_;
};

class WatchedFileSystem : public FileSystem {
 public:
  WatchedFileSystem(std::shared_ptr<const FileSystem> storage,
                    std::shared_ptr<OpeningWatch> watch)
      : storage_(std::move(storage)), watch_(std::move(watch)) {}

  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    return watch_->Run("looking up", path,
                       [&] { return storage_->Stat(path); });
  }
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override {
    return watch_->Run("listing", folder,
                       [&] { return storage_->List(folder); });
  }
  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    return Watched(path, watch_->Run("opening", path,
                                     [&] { return storage_->Open(path); }));
  }
  absl::StatusOr<std::unique_ptr<File>> OpenListed(
      const std::string& path, const FileInfo& listed) const override {
    return Watched(path, watch_->Run("opening", path, [&] {
      return storage_->OpenListed(path, listed);
    }));
  }
  bool IsLocal(const std::string& path) const override {
    return storage_->IsLocal(path);
  }

 private:
  absl::StatusOr<std::unique_ptr<File>> Watched(
      const std::string& path,
      absl::StatusOr<std::unique_ptr<File>> file) const {
    if (!file.ok() || watch_->has_ended()) return file;
    return std::make_unique<WatchedFile>(*std::move(file), path, watch_);
  }

  const std::shared_ptr<const FileSystem> storage_;
  const std::shared_ptr<OpeningWatch> watch_;
};

std::string ActivityOfOpening(const ReaderOptions& options) {
  if (!options.plugin.empty())
    return "opening plugin " + Quoted(options.plugin);
  std::vector<std::string> names = options.paths;
  for (std::string& name : names) name = WithoutSecrets(name);
  return "listing and indexing " + QuotedList(names);
}

}  // namespace

OpeningWatch::OpeningWatch(const ReaderOptions& options,
                           std::shared_ptr<Context> context)
    : activity_(ActivityOfOpening(options)), cancelled_(options.cancelled) {
  guard_.emplace(
      std::move(context), activity_, options.timeout,
      TimeoutGuard::Options{.details = [this] { return Describe(); }});
}

absl::Status OpeningWatch::status() {
  const absl::Status now = cancelled_ && cancelled_()
                               ? StoppedStatus(activity_ + " was cancelled")
                               : guard_->status();
  const MutexLock lock(mutex_);
  stop_.Update(now);
  return stop_;
}

void OpeningWatch::SetProgress(std::string_view path,
                               const std::string& progress) {
  const MutexLock lock(mutex_);
  for (Call* call : calls_) {
    if (call->path == path) call->progress = progress;
  }
}

absl::Status OpeningWatch::End() {
  has_ended_ = true;
  guard_.reset();
  cancelled_ = nullptr;
  const MutexLock lock(mutex_);
  return stop_;
}

std::string OpeningWatch::Describe() {
  const MutexLock lock(mutex_);
  if (!calls_.empty()) {
    const Call& oldest = *calls_.front();
    return Cat(oldest.verb, " ", Quoted(WithoutSecrets(oldest.path)),
               oldest.progress.empty() ? "" : ", ", oldest.progress);
  }
  return last_path_.empty()
             ? "it has not returned"
             : "the last path was " + Quoted(WithoutSecrets(last_path_));
}

OpeningWatch::Call::Call(OpeningWatch& owner, std::string_view what,
                         std::string_view where)
    : watch(owner), verb(what), path(where) {
  const MutexLock lock(watch.mutex_);
  watch.last_path_ = path;
  watch.calls_.push_back(this);
}

OpeningWatch::Call::~Call() {
  const MutexLock lock(watch.mutex_);
  watch.calls_.remove(this);
}

std::shared_ptr<const FileSystem> WatchedStorage(
    std::shared_ptr<const FileSystem> storage,
    std::shared_ptr<OpeningWatch> watch) {
  return std::make_shared<WatchedFileSystem>(std::move(storage),
                                             std::move(watch));
}

}  // namespace stoker::internal
