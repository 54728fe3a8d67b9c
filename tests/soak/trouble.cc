#include "tests/soak/trouble.h"

#include <chrono>
#include <stdexcept>
#include <string>
#include <thread>

#include "workspace/base/text.h"

namespace stoker::soak {

absl::Status Trouble::Visit(int64_t record, int64_t weight,
                            const FetchContext* ctx) {
  // Of 10,000 records.
  constexpr int64_t kFailing = 4;
  constexpr int64_t kStuck = kFailing + 4;
  constexpr int64_t kSlow = kStuck + 50;
  if (!armed_) return absl::OkStatus();
  Rng rng(CombineKeys({seed_, static_cast<uint64_t>(record)}));
  const auto lot = static_cast<int64_t>(rng.Below(10000));
  if (lot < kFailing * weight) {
    const std::string message = internal::Cat(kPlantedFailure, record);
    if (rng.Below(2) == 0) throw std::runtime_error(message);
    return absl::UnavailableError(message);
  }
  if (lot < kStuck * weight) {
    Hold(rng.Below(3) == 0 ? ctx : nullptr);
  } else if (lot < kSlow * weight) {
    ++slow_calls_;
    std::this_thread::sleep_for(std::chrono::microseconds(rng.Below(2000)));
  }
  return absl::OkStatus();
}

void Trouble::Hold(const FetchContext* listener) {
  std::unique_lock lock(mutex_);
  if (holds_no_more_) return;
  const int64_t before = releases_;
  const auto is_released = [&] { return releases_ != before; };
  if (listener == nullptr) {
    ++deaf_calls_;
    released_.wait(lock, is_released);
    return;
  }
  ++listening_calls_;
  while (!released_.wait_for(lock, std::chrono::milliseconds(2), is_released)) {
    if (!listener->cancelled()) continue;
    --listening_calls_;
    return;
  }
}

void Trouble::Release() {
  const std::lock_guard lock(mutex_);
  ++releases_;
  deaf_calls_ = listening_calls_ = 0;
  released_.notify_all();
}

void Trouble::ReleaseForGood() {
  {
    const std::lock_guard lock(mutex_);
    holds_no_more_ = true;
  }
  Release();
}

bool Trouble::holds_deaf_call() const {
  const std::lock_guard lock(mutex_);
  return deaf_calls_ > 0;
}

bool Trouble::holds_call() const {
  const std::lock_guard lock(mutex_);
  return deaf_calls_ + listening_calls_ > 0;
}

}  // namespace stoker::soak
