// Caches the results of an operator's shape rule, by the shapes of its inputs.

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

  // The cache key: the inputs' types and shapes, and the values of those inputs
  // that the plan depends on.
  std::vector<int64_t> signature;
  std::vector<Output> outputs;
  bool is_small = false;  // Whether the outputs are small enough for the host.
  // The outputs' values, if the signature determines them.
  std::vector<Tensor> results;
};

// A cache that evicts the least recently used plan. Find allocates nothing.
class PlanCache {
 public:
  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  // Find returns null if no plan has the signature. The pointers from Find and
  // Add are valid until the next Add.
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
