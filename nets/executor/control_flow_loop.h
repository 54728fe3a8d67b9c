// The kernel of Loop.

#ifndef STOKER_NETS_EXECUTOR_CONTROL_FLOW_LOOP_H_
#define STOKER_NETS_EXECUTOR_CONTROL_FLOW_LOOP_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "nets/executor/graph.h"

namespace stoker::internal {

// A subgraph without parameters that a Loop may have in place of its input 1.
inline constexpr char kFirstCondition[] = "first_condition";

class LoopRunner {
 public:
  // The operator's form has been checked. All three must outlive this.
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
  std::vector<NetBlob> next_;               // On their way to the parameters.
  std::vector<std::vector<Tensor>> scans_;  // Each iteration's scan outputs.
  absl::Duration next_warning_;
};

}  // namespace stoker::internal

#endif  // STOKER_NETS_EXECUTOR_CONTROL_FLOW_LOOP_H_
