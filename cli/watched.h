// Stall reports for a command's own reads and writes, which may hang on
// storage.

#ifndef STOKER_CLI_WATCHED_H_
#define STOKER_CLI_WATCHED_H_

#include <string>

#include "stoker/context.h"
#include "stoker/stall_watch.h"
#include "training/checkpoint/model_storage.h"
#include "workspace/base/errors.h"

namespace stoker::cli {

// Returns the Status or StatusOr of `work`. Stall reports name `activity` while
// it takes long, and so does the error if it throws.
template <typename Work>
auto Watched(const std::string& activity, const Work& work)
    -> decltype(work()) {
  const TimeoutGuard guard(
      Context::Create({.timeline_from_environment = false}), activity,
      absl::InfiniteDuration());
  try {
    return work();
  } catch (...) {
    return internal::Annotate(internal::CurrentExceptionStatus(), activity);
  }
}

template <typename Work>
auto WatchReading(const std::string& path, const Work& work) {
  return Watched("reading " + internal::QuotedPath(path), work);
}

template <typename Work>
auto WatchWriting(const std::string& path, const Work& work) {
  return Watched("writing " + internal::QuotedPath(path), work);
}

}  // namespace stoker::cli

#endif  // STOKER_CLI_WATCHED_H_
