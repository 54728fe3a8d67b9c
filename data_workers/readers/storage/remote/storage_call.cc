#include "data_workers/readers/storage/remote/storage_call.h"

#include <utility>

#include "stoker/file_system.h"

namespace stoker {
namespace internal {
namespace {

thread_local StorageCall* current_storage_call = nullptr;

}  // namespace

StorageCall::Scope::Scope(StorageCall& call)
    : outer_(std::exchange(current_storage_call, &call)) {}

StorageCall::Scope::~Scope() { current_storage_call = outer_; }

StorageCall* StorageCall::Current() { return current_storage_call; }

void StorageCall::Cancel() {
  const MutexLock lock(mutex_);
  is_cancelled_ = true;
  cancelled_.notify_all();
}

bool StorageCall::SleepFor(Clock& clock, absl::Duration duration) {
  const TimePoint end = After(clock.Now(), duration);
  MutexLock lock(mutex_);
  while (!is_cancelled_ && clock.Now() < end) {
    clock.WaitUntil(cancelled_, lock, end);
  }
  return !is_cancelled_;
}

void StorageCall::SetProgress(std::string progress) {
  const MutexLock lock(mutex_);
  progress_ = std::move(progress);
}

std::string StorageCall::progress() const {
  const MutexLock lock(mutex_);
  return progress_;
}

}  // namespace internal

bool StorageCallCancelled() {
  const internal::StorageCall* call = internal::StorageCall::Current();
  return call != nullptr && call->is_cancelled();
}

}  // namespace stoker
