// Makes a source's calls slow, failing or stuck.

#ifndef STOKER_TESTS_SOAK_TROUBLE_H_
#define STOKER_TESTS_SOAK_TROUBLE_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include <absl/status/status.h>

#include "stoker/fetch.h"

namespace stoker::soak {

// In each error that Trouble causes, before the record's number.
inline constexpr char kPlantedFailure[] = "planted failure at ";

// For one run of a source, from a start to its stop. What befalls a record
// follows from the seed. Safe for several threads.
class Trouble {
 public:
  explicit Trouble(uint64_t seed) : seed_(seed) {}

  // Until this, nothing happens.
  void Arm() { armed_ = true; }

  // For work that begins with `record`, and is as risky as that on `weight`
  // records. It may sleep, return an error, throw, or wait. A wait lasts until
  // Release, or sometimes until `ctx`, which may be null, is cancelled.
  absl::Status Visit(int64_t record, int64_t weight, const FetchContext* ctx);

  // Ends the present waits.
  void Release();
  // Ends them, and lets no other begin.
  void ReleaseForGood();

  // Whether a call is waiting that only a release will end.
  bool holds_deaf_call() const;
  bool holds_call() const;
  int64_t slow_calls() const { return slow_calls_; }

 private:
  void Hold(const FetchContext* listener);

  const uint64_t seed_;
  std::atomic<bool> armed_ = false;
  std::atomic<int64_t> slow_calls_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable released_;
  int64_t releases_ = 0;
  bool holds_no_more_ = false;
  // Since the last release.
  int deaf_calls_ = 0;
  int listening_calls_ = 0;
};

}  // namespace stoker::soak

#endif  // STOKER_TESTS_SOAK_TROUBLE_H_
