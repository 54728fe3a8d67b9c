// Running the same primitives on the CPU and on a GPU, and comparing.

#ifndef STOKER_TESTS_GPU_PARITY_H_
#define STOKER_TESTS_GPU_PARITY_H_

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "gpu/backend/cuda_backend.h"
#include "stoker/accelerator.h"
#include "tests/gpu/devices.h"
#include "tests/nets/support.h"

namespace stoker::test {

// Uniform values of any type; integers are rounded towards 0.
Tensor RandomOfType(DataType type, const Shape& shape, uint64_t seed,
                    double low = -100, double high = 100);

// SameTensor, but a tolerance above 0 is one step of a 16-bit float.
::testing::AssertionResult SameValues(const Tensor& actual,
                                      const Tensor& expected, double tolerance);

struct NetCase {
  NetDef net;
  Blobs inputs;
  NetDef init;
};

// One training step of a small CNN with all layers, on a batch that is fed.
NetCase FedTrainingStep(const OptimizerOptions& optimizer);

// Feeds the inputs, runs the init net, and creates the net.
std::unique_ptr<Net> CreateNetOf(const NetCase& c, Workspace& workspace,
                                 const NetOptions& options);

// One backend's copies of a case's tensors. Each lies between guard bytes.
class Side {
 public:
  // `misaligned` tensors start one element after an aligned address.
  Side(Backend& backend, bool misaligned)
      : backend_(backend), misaligned_(misaligned) {}

  Backend* operator->() const { return &backend_; }
  size_t size() const { return tensors_.size(); }

  Tensor& In(const Tensor& values);
  Tensor& Random(const Shape& shape, double low = -1, double high = 1);
  // Its bytes are all ones, so a float that nobody writes is NaN.
  Tensor& Out(const Shape& shape, DataType type = DataType::kFloat32);

  // Every tensor as it is now, on the host. Changed guards fail the test.
  std::vector<Tensor> Results();

 private:
  Backend& backend_;
  const bool misaligned_;
  std::deque<Tensor> tensors_;
  std::vector<Tensor> guarded_;
};

class GpuParityTest : public ::testing::Test {
 protected:
  using Case = std::function<absl::Status(Side&)>;

  void SetUp() override;

  // Runs it on the CPU, and on the GPU both aligned and not.
  void ExpectParity(const Case& run, double tolerance = 1e-5,
                    decltype(&SameValues) compare = SameValues);
  // Replaces `gpu_`.
  void OpenGpu(internal::gpu::BackendOptions options);

  std::shared_ptr<Context> context_ = Context::Create();
  std::shared_ptr<Backend> cpu_;
  std::shared_ptr<internal::gpu::CudaBackend> gpu_;
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_GPU_PARITY_H_
