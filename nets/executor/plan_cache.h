// What an operator's shape rule said of the inputs that it has had.

#ifndef STOKER_NETS_EXECUTOR_PLAN_CACHE_H_
#define STOKER_NETS_EXECUTOR_PLAN_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "stoker/tensor.h"

namespace stoker::internal {

struct StepPlan {
  struct Output {
    std::optional<DataType> type;
    std::optional<Shape> shape;  // Empty if it depends on data.
  };

  // The inputs' types and shapes, and those of their values that matter.
  std::vector<int64_t> signature;
  std::vector<Output> outputs;
  bool is_small = false;  // The outputs may stay on the host.
  // The outputs themselves, if they follow from the signature.
  std::vector<Tensor> results;
};

// Keeps the plans that were used last. Finding one allocates nothing.
class PlanCache {
 public:
  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  // Null if there is none. Both results are valid until the next Add.
  StepPlan* Find(const std::vector<int64_t>& signature);
  StepPlan* Add(StepPlan plan);

 private:
  size_t capacity_;
  std::vector<StepPlan> plans_;
  std::vector<size_t> hashes_;
  std::vector<int64_t> last_uses_;
  size_t current_ = 0;
  int64_t changes_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_NETS_EXECUTOR_PLAN_CACHE_H_
