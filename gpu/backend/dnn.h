// Convolutions by cuDNN. All calls to it are in dnn.cc.

#ifndef STOKER_GPU_BACKEND_DNN_H_
#define STOKER_GPU_BACKEND_DNN_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "gpu/stream.h"
#include "stoker/memory.h"

// NOLINTNEXTLINE(readability-identifier-naming): cuDNN's name.
struct cudnnContext;

namespace stoker::internal::gpu {

// As cuDNN takes it: the same padding on both sides, no size of 0, and fewer
// than 2^31 values in each tensor.
struct ConvProblem {
  using Sizes = std::array<int, 4>;
  using Axes = std::array<int, 2>;

  int groups = 1;
  Sizes x{};
  Sizes weights{};
  Sizes y{};
  Axes stride{};
  Axes dilation{};
  Axes padding{};

  friend bool operator==(const ConvProblem&, const ConvProblem&) = default;
};

// Each pass computes one of the three tensors from the other two.
enum class ConvPass {
  kForward,  // y from x and the weights.
  kInput,    // x's gradient from the weights and y's.
  kWeights,  // The weights' gradient from x and y's.
};

// Uses only algorithms that give the same bits each time, and picks them by
// cuDNN's heuristics, never by timing. Safe for several threads.
class Dnn {
 public:
  // `pool` belongs to the stream.
  Dnn(Stream& stream, MemoryPool& pool, bool tf32, size_t most_scratch_bytes);
  Dnn(const Dnn&) = delete;
  Dnn& operator=(const Dnn&) = delete;
  ~Dnn();

  // The inputs are in the order that ConvPass gives. False, with nothing done,
  // if no algorithm is fit for so many samples.
  absl::StatusOr<bool> Convolve(const ConvProblem& problem, ConvPass pass,
                                const float* first, const float* second,
                                bool accumulate, float* out);
  // cudnnDestroy waits for the device, so after a hang the handle is lost.
  void Abandon() { handle_ = nullptr; }

 private:
  struct Plan;

  absl::Status Start();
  absl::StatusOr<Plan*> FindPlan(const ConvProblem& problem, ConvPass pass);
  absl::Status Describe(Plan& plan) const;
  absl::Status ChooseAlgorithm(Plan& plan) const;
  absl::Status Launch(const Plan& plan, const float* first, const float* second,
                      bool accumulate, float* out);

  Stream& stream_;
  MemoryPool& pool_;
  const bool tf32_;
  const size_t most_scratch_bytes_;
  std::mutex mutex_;
  cudnnContext* handle_ = nullptr;  // Made for the first convolution.
  std::list<Plan> plans_;           // By latest use.
  Buffer scratch_;                  // The largest that a plan has needed.
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_BACKEND_DNN_H_
