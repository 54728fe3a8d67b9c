// Makes slow storage that sometimes fails look fast and steady to the readers.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_REMOTE_STORAGE_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_REMOTE_STORAGE_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "data_workers/readers/options/options.h"
#include "data_workers/readers/storage/remote/listings.h"
#include "data_workers/readers/storage/remote/prefetcher.h"
#include "data_workers/readers/storage/remote/secret_paths.h"
#include "stoker/fetch.h"

namespace stoker::internal {

// Its options, which every format takes.
OptionList RemoteOptionList();

// Each source has one, around its FileSystem. Calls on local paths pass
// straight through. The others go to a RequestPool, with retries. Listings
// answers Stat and List, and a file's bytes come from the ranges that a
// Prefetcher holds. It is safe for several threads.
class RemoteStorage : public FileSystem,
                      public std::enable_shared_from_this<RemoteStorage> {
 public:
  // A forked child lacks its threads, so there it fails and is never destroyed.
  static std::shared_ptr<RemoteStorage> Create(
      std::shared_ptr<const FileSystem> storage,
      std::shared_ptr<Context> context, std::shared_ptr<OpeningWatch> opening);

  // Call these two before any remote file is read.
  absl::Status ReadOptions(KeyValueOptions& options, bool is_used);
  // As SecretPaths::Add.
  absl::StatusOr<std::vector<std::string>> HideSecrets(
      const std::vector<std::string>& patterns) {
    return secrets_->Add(patterns);
  }
  // Frees what only the opening of the source needs.
  void EndOpening();

  // Starts to fetch a range, from which the file's reads take bytes while the
  // result lives. The result is never null.
  Prefetched Prefetch(const FoundFile& file, int64_t offset,
                      int64_t size) const;

  // A request holds a file open, so this is also a limit on open files.
  void LimitRequests(int requests) const { pool_.Limit(requests); }

  // As Stat for each path. The remote ones are looked up at the same time.
  std::vector<absl::StatusOr<FileInfo>> StatAll(
      const std::vector<std::string>& paths) const;

  // The most that is fetched ahead, for the fetch call on this thread.
  int64_t budget() const;
  // How many files are being read in sequence, and so share the budget.
  std::atomic<int>& streams() const { return streams_; }
  // How many files' starts are held for such reading.
  std::atomic<int>& starts() const { return starts_; }

  absl::StatusOr<FileInfo> Stat(const std::string& path) const override;
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override;
  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override;
  absl::StatusOr<std::unique_ptr<File>> OpenListed(
      const std::string& path, const FileInfo& listed) const override;
  bool IsLocal(const std::string& path) const override {
    return storage_->IsLocal(path);
  }

 private:
  class RemoteFile;

  RemoteStorage(std::shared_ptr<const FileSystem> storage,
                std::shared_ptr<Context> context,
                std::shared_ptr<OpeningWatch> opening);

  absl::StatusOr<size_t> Read(const FoundFile& file, int64_t offset,
                              std::span<char> out) const;

  const std::shared_ptr<const FileSystem> storage_;
  const std::shared_ptr<Context> context_;
  const std::shared_ptr<OpeningWatch> opening_;
  const std::shared_ptr<SecretPaths> secrets_;
  const std::shared_ptr<const FileSystem> retrying_;
  int64_t prefetch_bytes_ = 0;
  mutable std::atomic<int> streams_ = 0;
  mutable std::atomic<int> starts_ = 0;
  // The pool's threads use the fields above it, and those below hold requests.
  RangeReader reader_;
  mutable RequestPool pool_;
  mutable Listings listings_;
  mutable Prefetcher prefetcher_;

  // Opening looks at the start of a file several times, so the latest small
  // reads are kept until it ends, each with its size.
  mutable Mutex mutex_;
  mutable std::deque<std::pair<Prefetcher::Ranges, int64_t>> recent_
      ABSL_GUARDED_BY(mutex_);
  mutable int64_t recent_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_REMOTE_STORAGE_H_
