#include "data_workers/readers/storage/remote/retries.h"

#include <algorithm>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "data_workers/readers/storage/file_changes.h"
#include "data_workers/readers/storage/remote/secrets.h"
#include "data_workers/readers/storage/remote/storage_call.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr int kMostAttempts = 16;
constexpr int kLoggedAttempt = 8;  // It fails after about two seconds.

// The pause after an attempt is between a half and the whole of a time that
// doubles, so that ranks which were throttled together do not return together.
absl::Duration PauseAfterAttempt(int attempt, TimePoint now) {
  const absl::Duration longest =
      std::min(absl::Milliseconds(10) * (1 << attempt), absl::Seconds(12));
  const uint64_t draw = MixBits(now.time_since_epoch().count()) % 512;
  return longest * static_cast<int64_t>(512 + draw) / 1024;
}

absl::Status Retry(Context& context, const std::string& path,
                   absl::FunctionRef<absl::Status()> attempt_once) {
  StorageCall own;
  StorageCall& call =
      StorageCall::Current() != nullptr ? *StorageCall::Current() : own;
  call.SetProgress("attempt 1");
  for (int attempt = 1;; ++attempt) {
    if (call.is_cancelled()) return absl::CancelledError("it was cancelled");
    absl::Status status = attempt_once();
    if ((!absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status)) ||
        IsFaultOfStorage(status)) {
      return status;
    }
    if (attempt == kMostAttempts) {
      // The mark keeps retries that are wrapped around these from repeating it.
      return AsFaultOfStorage(absl::UnavailableError(
          Cat(status.message(), "; gave up after ", attempt, " attempts")));
    }
    const std::string progress =
        Cat("attempt ", attempt + 1, " of ", kMostAttempts,
            ", after: ", status.message());
    call.SetProgress(progress);
    if (attempt == kLoggedAttempt && !call.is_cancelled()) {
      context.Log(LogLevel::kWarning,
                  Cat(WithoutSecrets(path), ": ", progress));
    }
    Clock& clock = context.clock();
    call.SleepFor(clock, PauseAfterAttempt(attempt, clock.Now()));
  }
}

template <typename Function>
auto RetryForValue(Context& context, const std::string& path,
                   const Function& function) -> decltype(function()) {
  decltype(function()) result;
  STOKER_RETURN_IF_ERROR(Retry(context, path, [&] {
    result = function();
    return result.status();
  }));
  return result;
}

// A read that gets some bytes has succeeded, so the caller goes on from the
// byte where it stopped, with a fresh count of attempts.
class RetryingFile : public File {
 public:
  RetryingFile(std::unique_ptr<File> file, std::string path,
               std::shared_ptr<Context> context)
      : file_(std::move(file)),
        path_(std::move(path)),
        context_(std::move(context)) {}

  absl::StatusOr<size_t> Read(int64_t offset,
                              std::span<char> out) const override {
    return RetryForValue(*context_, path_,
                         [&] { return file_->Read(offset, out); });
  }
  absl::StatusOr<Buffer> Map(int64_t size) const override {
    return file_->Map(size);
  }
  absl::StatusOr<FileInfo> Stat() const override {
    return RetryForValue(*context_, path_, [&] { return file_->Stat(); });
  }

 private:
  const std::unique_ptr<File> file_;
  const std::string path_;
  const std::shared_ptr<Context> context_;
};

class RetryingFileSystem : public FileSystem {
 public:
  RetryingFileSystem(std::shared_ptr<const FileSystem> storage,
                     std::shared_ptr<Context> context)
      : storage_(std::move(storage)), context_(std::move(context)) {}

  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    return RetryForValue(*context_, path, [&] { return storage_->Stat(path); });
  }
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override {
    return RetryForValue(*context_, folder,
                         [&] { return storage_->List(folder); });
  }
  absl::StatusOr<std::vector<FolderEntry>> ListWithInfo(
      const std::string& folder) const override {
    return RetryForValue(*context_, folder,
                         [&] { return storage_->ListWithInfo(folder); });
  }
  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    return OpenWith(path, [&] { return storage_->Open(path); });
  }
  absl::StatusOr<std::unique_ptr<File>> OpenListed(
      const std::string& path, const FileInfo& listed) const override {
    return OpenWith(path, [&] { return storage_->OpenListed(path, listed); });
  }
  bool IsLocal(const std::string& path) const override {
    return storage_->IsLocal(path);
  }
  absl::Status Write(const std::string& path,
                     std::span<const std::string_view> pieces) const override {
    return Retry(*context_, path,
                 [&] { return storage_->Write(path, pieces); });
  }
  absl::Status Remove(const std::string& path) const override {
    return Retry(*context_, path, [&] { return storage_->Remove(path); });
  }

 private:
  absl::StatusOr<std::unique_ptr<File>> OpenWith(
      const std::string& path,
      absl::FunctionRef<absl::StatusOr<std::unique_ptr<File>>()> open) const {
    STOKER_ASSIGN_OR_RETURN(std::unique_ptr<File> file,
                            RetryForValue(*context_, path, open));
    return std::make_unique<RetryingFile>(std::move(file), path, context_);
  }

  const std::shared_ptr<const FileSystem> storage_;
  const std::shared_ptr<Context> context_;
};

}  // namespace

std::shared_ptr<const FileSystem> WithRetries(
    std::shared_ptr<const FileSystem> storage,
    std::shared_ptr<Context> context) {
  return std::make_shared<RetryingFileSystem>(std::move(storage),
                                              std::move(context));
}

}  // namespace stoker::internal
