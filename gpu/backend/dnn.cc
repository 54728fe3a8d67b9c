#include "gpu/backend/dnn.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "gpu/runtime/growth.h"
#include "stoker/tensor.h"
#include "workspace/base/errors.h"

namespace stoker::internal::gpu {
namespace {

// cuDNN does not say how many kernels a call launches. An engine may transform
// each operand and the result, and add up parts.
constexpr int kLaunchesOfAConvolution = 8;

std::string DescribeProblem(const ConvProblem& problem) {
  const auto text = [](const ConvProblem::Sizes& sizes) {
    return ShapeToString(Shape(sizes.begin(), sizes.end()));
  };
  return Cat(problem.pass == ConvPass::kForward ? "" : "a gradient of ",
             "the convolution of ", text(problem.x), " with ",
             text(problem.weights));
}

// Returns the operands' sizes, in the order of the fields of ConvOperands.
std::array<size_t, 3> BytesOfOperands(const ConvProblem& problem) {
  const auto bytes = [](const ConvProblem::Sizes& sizes) {
    return sizeof(float) * sizes[0] * sizes[1] * sizes[2] * sizes[3];
  };
  const size_t x = bytes(problem.x);
  const size_t weights = bytes(problem.weights);
  const size_t y = bytes(problem.y);
  if (problem.pass == ConvPass::kForward) return {x, weights, y};
  if (problem.pass == ConvPass::kInput) return {weights, y, x};
  return {x, y, weights};
}

}  // namespace

Dnn::Dnn(Stream& stream, MemoryPool& pool, bool tf32, size_t most_scratch_bytes)
    : stream_(stream),
      pool_(pool),
      tf32_(tf32),
      most_scratch_bytes_(most_scratch_bytes) {}

Dnn::~Dnn() {
  if (handle_ == nullptr) return;
  Grow(stream_, [handle = handle_] {
    cudnnDestroy(handle);
    return absl::OkStatus();
  }).IgnoreError();
}

absl::StatusOr<bool> Dnn::Convolve(const ConvProblem& problem,
                                   const ConvOperands& operands) {
  const MutexLock lock(mutex_);
  STOKER_ASSIGN_OR_RETURN(Plan* const plan, FindPlan(problem));
  while (!plan->algorithms.empty()) {
    if (!plan->scratch_bytes) {
      const auto choose = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        return ChooseAlgorithm(*plan);
      };
      STOKER_RETURN_IF_ERROR(Grow(stream_, choose));
      continue;
    }
    absl::Status launched = LaunchAligned(*plan, operands);
    if (launched.ok()) {
      WarnOfSlowerAlgorithm(*plan);
      return true;
    }
    // Only a refusal moves on to the next algorithm. Any other error may be
    // transient, and must not change the results of later runs.
    if (!absl::IsUnimplemented(launched)) return launched;
    SkipAlgorithm(*plan, std::move(launched));
  }
  if (problem.x[0] > 1) return false;
  return Annotate(plan->skip_reason,
                  Cat("cuDNN has no deterministic algorithm for ",
                      DescribeProblem(problem)));
}

absl::StatusOr<Dnn::Plan*> Dnn::FindPlan(const ConvProblem& problem) {
  constexpr size_t kMostPlans = 1024;
  const auto found = std::ranges::find_if(plans_, [&](const Plan& plan) {
    return plan.convolution->problem() == problem;
  });
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return &plans_.front();
  }
  Plan plan;
  const auto rank = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (handle_ == nullptr) {
      STOKER_ASSIGN_OR_RETURN(handle_, CreateCudnnHandle(stream_));
    }
    STOKER_ASSIGN_OR_RETURN(
        plan.convolution, CudnnConvolution::Create(handle_, stream_, problem));
    STOKER_ASSIGN_OR_RETURN(plan.algorithms, plan.convolution->Rank(tf32_));
    return absl::OkStatus();
  };
  // The first ranking loads cuDNN's engines, which allocates.
  STOKER_RETURN_IF_ERROR(Grow(stream_, rank));
  if (plans_.size() == kMostPlans) plans_.pop_back();
  return &plans_.emplace_front(std::move(plan));
}

// Decides on the plan's first algorithm. It is accepted if its scratch memory
// is within the limit. If only a smaller batch would be, the list is emptied so
// that the batch is split. Otherwise the algorithm is skipped.
absl::Status Dnn::ChooseAlgorithm(Plan& plan) {
  const absl::StatusOr<size_t> bytes =
      plan.convolution->ScratchBytes(plan.algorithms.front());
  if (absl::IsResourceExhausted(bytes.status())) return bytes.status();
  if (!bytes.ok()) {
    SkipAlgorithm(plan, bytes.status());
  } else if (*bytes <= most_scratch_bytes_) {
    plan.scratch_bytes = *bytes;
  } else if (absl::Status fits = CheckScratchOfOneImage(plan); fits.ok()) {
    plan.algorithms.clear();
  } else {
    SkipAlgorithm(plan, std::move(fits));
  }
  return absl::OkStatus();
}

// Some algorithms need scratch memory in proportion to the weights, and then
// splitting the batch does not help.
absl::Status Dnn::CheckScratchOfOneImage(const Plan& plan) const {
  ConvProblem problem = plan.convolution->problem();
  problem.x[0] = problem.y[0] = 1;
  STOKER_ASSIGN_OR_RETURN(const auto one,
                          CudnnConvolution::Create(handle_, stream_, problem));
  STOKER_ASSIGN_OR_RETURN(const size_t bytes,
                          one->ScratchBytes(plan.algorithms.front()));
  if (bytes <= most_scratch_bytes_) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      Cat("an algorithm needs ", FormatBytes(static_cast<double>(bytes)),
          " of scratch memory for one image, and the limit is ",
          FormatBytes(static_cast<double>(most_scratch_bytes_))));
}

void Dnn::SkipAlgorithm(Plan& plan, absl::Status skip_reason) {
  plan.algorithms.erase(plan.algorithms.begin());
  plan.scratch_bytes.reset();
  plan.skip_reason = std::move(skip_reason);
}

// cuDNN ranks its algorithms without seeing the pointers, and assumes that they
// are aligned. A misaligned operand is copied, so that the same algorithm runs
// and gives the same bits.
absl::Status Dnn::LaunchAligned(Plan& plan, const ConvOperands& operands) {
  const size_t scratch_bytes = plan.scratch_bytes.value_or(0);
  if (scratch_bytes > scratch_.capacity()) {
    scratch_ = Buffer();
    STOKER_ASSIGN_OR_RETURN(scratch_, pool_.Allocate(scratch_bytes));
  }
  const ConvProblem& problem = plan.convolution->problem();
  const std::array<size_t, 3> bytes = BytesOfOperands(problem);
  std::array<Buffer, 3> copies;
  const auto align = [&](auto*& data, int i, bool is_read) -> absl::Status {
    if (Misalignment(data) == 0) return absl::OkStatus();
    STOKER_ASSIGN_OR_RETURN(copies[i], pool_.Allocate(bytes[i]));
    const float* original =
        std::exchange(data, static_cast<float*>(copies[i].data()));
    return stream_.CopyAsync(copies[i].data(), original, is_read ? bytes[i] : 0,
                             cudaMemcpyDeviceToDevice);
  };
  ConvOperands aligned = operands;
  STOKER_RETURN_IF_ERROR(align(aligned.first, 0, true));
  STOKER_RETURN_IF_ERROR(align(aligned.second, 1, true));
  STOKER_RETURN_IF_ERROR(align(aligned.out, 2, problem.accumulate));

  const ConvAlgorithm& algorithm = plan.algorithms.front();
  const auto launch = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return plan.convolution->Launch(algorithm, aligned, scratch_.data(),
                                    scratch_bytes);
  };
  STOKER_RETURN_IF_ERROR(
      plan.loaded.Launch(stream_, {algorithm.number, algorithm.math}, launch));
  stream_.launches() += kLaunchesOfAConvolution;
  if (aligned.out == operands.out) return absl::OkStatus();
  return stream_.CopyAsync(operands.out, aligned.out, bytes[2],
                           cudaMemcpyDeviceToDevice);
}

void Dnn::WarnOfSlowerAlgorithm(const Plan& plan) {
  if (plan.skip_reason.ok() || std::exchange(has_warned_, true)) return;
  stream_.context()->Log(
      LogLevel::kWarning,
      Cat(DescribeProblem(plan.convolution->problem()),
          " runs with a slower algorithm than cuDNN's best: ",
          plan.skip_reason.message(), "; further cases are not reported"));
}

}  // namespace stoker::internal::gpu
