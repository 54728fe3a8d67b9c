// A short busy wait before a thread goes to sleep.

#ifndef STOKER_WORKSPACE_BASE_SPINNER_H_
#define STOKER_WORKSPACE_BASE_SPINNER_H_

#include <algorithm>
#include <atomic>
#include <chrono>

#include "workspace/base/threads.h"

namespace stoker::internal {

// Spins until `done()`, and returns false if `limit` passes first. The limit is
// real time even under a fake clock. After every `polls` calls of `done`, it
// calls `pause` and reads the clock.
template <typename Done, typename Pause = void (*)()>
bool SpinFor(
    std::chrono::nanoseconds limit, int polls, const Done& done,
    const Pause& pause = [] {}) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  do {
    for (int i = 0; i < polls; ++i) {
      if (done()) return true;
      CpuRelax();
    }
    pause();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// Waking a thread takes tens of microseconds, so spinning for about as long
// keeps a fast handoff out of the kernel. After spins that fail, more and more
// of the next ones are skipped, so a slow handoff wastes little time. Safe for
// several threads.
class Spinner {
 public:
  // Spins until `ready()`, and returns false if it gave up or skipped the spin.
  // It polls at most once in `interval`.
  template <typename Predicate>
  bool SpinUntil(Predicate ready, std::chrono::nanoseconds interval = {}) {
    constexpr auto kRelaxed = std::memory_order_relaxed;
    if (const int skips = skips_.load(kRelaxed); skips > 0) {
      skips_.store(skips - 1, kRelaxed);
      return false;
    }
    // This is real time even under a fake clock, since it bounds the use of a
    // core.
    auto now = std::chrono::steady_clock::now();
    const auto deadline = now + kLongestSpin;
    do {
      const auto next_poll = now + interval;
      do {
        for (int i = 0; i < kPausesPerPoll; ++i) CpuRelax();
        now = std::chrono::steady_clock::now();
      } while (now < next_poll);
      if (ready()) {
        backoff_.store(0, kRelaxed);
        return true;
      }
    } while (now < deadline);
    const int backoff = backoff_.load(kRelaxed);
    skips_.store(backoff, kRelaxed);
    backoff_.store(std::min(2 * backoff + 1, kMostSkips), kRelaxed);
    return false;
  }

 private:
  static constexpr std::chrono::microseconds kLongestSpin{50};
  // Each poll takes a cache line away from the thread that is making progress.
  static constexpr int kPausesPerPoll = 16;
  static constexpr int kMostSkips = 127;

  std::atomic<int> skips_{0};    // How many of the next spins to skip.
  std::atomic<int> backoff_{0};  // How many to skip after the next failure.
};

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_SPINNER_H_
