// Benchmarks end at the first error.

#ifndef STOKER_BENCH_CHECK_H_
#define STOKER_BENCH_CHECK_H_

#include <absl/status/status.h>

#include "stoker/status.h"

namespace stoker::bench {

inline void Check(const absl::Status& status) {
  if (!status.ok()) throw Error(status);
}

}  // namespace stoker::bench

#endif  // STOKER_BENCH_CHECK_H_
