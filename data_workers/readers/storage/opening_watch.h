// Lets OpenReader report which path it waits for, and be cancelled or time out.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_OPENING_WATCH_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_OPENING_WATCH_H_

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "stoker/mutex.h"
#include "stoker/reader.h"

namespace stoker::internal {

// All calls on the storage go through Run, which lists them for the stall
// report. It is safe for several threads, except that End must be called alone.
class OpeningWatch {
 public:
  OpeningWatch(const ReaderOptions& options, std::shared_ptr<Context> context);

  // Once the opening is cancelled or has timed out, this stays an error.
  absl::Status status();

  // Makes one call on the storage, unless status() is an error. `verb`
  // describes the call in a report, as in "listing".
  template <typename Function>
  auto Run(std::string_view verb, std::string_view path,
           const Function& function) -> decltype(function()) {
    if (has_ended()) return function();
    if (absl::Status stop = status(); !stop.ok()) return stop;
    Call call(*this, verb, path);
    return function();
  }

  // Adds text such as "attempt 2" to the report of the calls on `path`.
  void SetProgress(std::string_view path, const std::string& progress);

  // Stops watching, so that later calls go straight to the storage. Returns the
  // error that status() gave, if any, since a caller may have mistaken it for
  // an absent file.
  absl::Status End();
  bool has_ended() const { return has_ended_; }

 private:
  // A call on the storage, which is in `calls_` while it lives.
  struct Call {
    Call(OpeningWatch& owner, std::string_view what, std::string_view where);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

    OpeningWatch& watch;
    const std::string_view verb;
    const std::string_view path;
    std::string progress;  // The watch's lock guards it.
  };

  std::string Describe();

  const std::string activity_;
  std::function<bool()> cancelled_;
  std::atomic<bool> has_ended_ = false;

  Mutex mutex_;
  std::list<Call*> calls_ ABSL_GUARDED_BY(mutex_);  // The oldest first.
  std::string last_path_ ABSL_GUARDED_BY(mutex_);
  absl::Status stop_ ABSL_GUARDED_BY(mutex_);

  // This field is last, since it calls Describe, which reads the others.
  std::optional<TimeoutGuard> guard_;
};

// Wraps `storage` so that its calls, and those on its files, go through
// `watch`.
std::shared_ptr<const FileSystem> WatchedStorage(
    std::shared_ptr<const FileSystem> storage,
    std::shared_ptr<OpeningWatch> watch);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_OPENING_WATCH_H_
