// Tensors, queues and small models for the tests of nets.

#ifndef STOKER_TESTS_NETS_SUPPORT_H_
#define STOKER_TESTS_NETS_SUPPORT_H_

#include <cmath>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "stoker/blobs_queue.h"
#include "stoker/net.h"
#include "stoker/net_builder.h"
#include "stoker/random.h"
#include "tests/heap_counter.h"
#include "tests/test_support.h"
#include "workspace/queue/batch_ring.h"

namespace stoker::test {

using Ints = std::vector<int64_t>;
using Values = std::vector<double>;
using Blobs = std::map<std::string, Tensor>;

// Uniform floats, which depend on the seed and the shape's size.
Tensor RandomTensor(const Shape& shape, uint64_t seed, double low = -1,
                    double high = 1);
// Of a tensor of float32, int64 or bool.
Values ValuesOf(const Tensor& tensor);
Values ValuesOf(const Workspace& workspace, const std::string& blob);

// Whether each value is within tolerance * (1 + |expected|).
::testing::AssertionResult Near(const Values& actual, const Values& expected,
                                double tolerance = 1e-5);

// Runs operators on `inputs`, and returns the workspace.
absl::StatusOr<Workspace> RunOps(const std::vector<OpDef>& ops,
                                 const Blobs& inputs, CpuOptions options = {});
// The first output of one operator.
Tensor RunOp(const OpDef& op, const Blobs& inputs, CpuOptions options = {});

// A queue of "data" and "label" whose batches may be padded or slices, as a
// source's are. Sample i is the same whatever batch it is in.
class SampleQueue {
 public:
  // Each sample is a uint8 image of this size, in one of three classes.
  static constexpr int64_t kSide = 8;

  SampleQueue(Workspace& workspace, const std::string& name);
  SampleQueue(const SampleQueue&) = delete;
  SampleQueue& operator=(const SampleQueue&) = delete;
  ~SampleQueue() { batch_pool_->Close(); }

  void Push(int64_t first, int64_t size, int64_t padding = 0);
  void EndEpoch() { ring_->Fill(ring_->Reserve(0), nullptr); }

 private:
  std::shared_ptr<internal::BatchRing> ring_;
  std::shared_ptr<internal::BatchPool> batch_pool_;
};

struct ModelParts {
  bool conv = false;
  bool batch_norm = false;
  bool dropout = false;
  int64_t width = 16;
  uint64_t seed = 1;
};

// A classifier of a SampleQueue called "train".
Model SmallModel(const ModelParts& parts);

// The values of the blobs, end to end.
Values StateOf(const Workspace& workspace,
               const std::vector<std::string>& blobs);

inline std::string IntegerConstant(NetBuilder& net, int64_t value) {
  return net.Constant(Tensor::FromValues<int64_t>({}, {value}));
}

}  // namespace stoker::test

#endif  // STOKER_TESTS_NETS_SUPPORT_H_
