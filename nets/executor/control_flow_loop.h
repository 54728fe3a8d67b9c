// The kernel of Loop.

#ifndef STOKER_NETS_EXECUTOR_CONTROL_FLOW_LOOP_H_
#define STOKER_NETS_EXECUTOR_CONTROL_FLOW_LOOP_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "nets/executor/graph.h"
#include "workspace/base/stall_schedule.h"

namespace stoker::internal {

// The attribute for a subgraph without parameters that computes a Loop's first
// condition, in place of its input 1.
inline constexpr char kFirstCondition[] = "first_condition";

// Runs one Loop operator. Each iteration runs the body, passes its carried
// results back to its parameters, and saves its scan outputs, which are stacked
// at the end. Between iterations it checks for cancellation and the timeout,
// and reports a loop that runs for long.
class LoopRunner {
 public:
  // `op` must have passed RequireLoopForm. The arguments must outlive the
  // runner.
  LoopRunner(const OpDef& op, Graph& body, Graph* first_condition);

  absl::Status Run(Step& step);

 private:
  absl::Status Iterate(Step& step);
  absl::Status CheckTime(TimePoint start, int64_t iterations);
  absl::Status RunBody(int64_t iteration);
  absl::Status Stack(Step& step, size_t scan);
  absl::Status GiveEmptyScan(Step& step, size_t scan);

  const OpDef& op_;
  const NetDef& def_;
  Graph& body_;
  Graph* first_condition_;  // Null if there is none.
  const size_t carried_;
  IntegerReader reader_;
  std::vector<NetBlob> next_;  // The carried values for the next iteration.
  // For each scan output, its tensor from every iteration.
  std::vector<std::vector<Tensor>> scans_;
  StallSchedule stall_schedule_;
};

}  // namespace stoker::internal

#endif  // STOKER_NETS_EXECUTOR_CONTROL_FLOW_LOOP_H_
