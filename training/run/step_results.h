// The loss and the count of correct labels of each step, which a device hands
// over some steps late.

#ifndef STOKER_TRAINING_RUN_STEP_RESULTS_H_
#define STOKER_TRAINING_RUN_STEP_RESULTS_H_

#include <array>
#include <cstdint>
#include <memory>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "stoker/accelerator.h"
#include "stoker/communicator.h"
#include "stoker/tensor.h"

namespace stoker::internal {

struct StepResult {
  int64_t step = 0;
  int64_t samples = 0;  // On this rank. If 0, so are the fields below.
  double loss = 0;      // The mean.
  double correct = 0;
  // What the loss and the accuracy are means over. Unless the net tells, that
  // is the number of samples.
  double loss_weight = 0;
  double labels = 0;
};

// The scalars that a StepResult is read from. All but the loss may be null.
struct StepBlobs {
  const Tensor* loss = nullptr;
  const Tensor* correct = nullptr;
  const Tensor* loss_weight = nullptr;
  const Tensor* labels = nullptr;
};

// Passes each step's result to a reader once, in order. On the CPU that happens
// within Add. On a device the values are copied back in the background, and a
// later Add or Flush passes them on.
class StepResults {
 public:
  using Reader = absl::FunctionRef<absl::Status(const StepResult&)>;

  // `device` is null for the CPU.
  StepResults(AcceleratorDevice* device, const Communicator& world)
      : device_(device), world_(world) {}

  // Call it after each run of the net. It also reads the results that have
  // arrived, and waits only if the device is many steps behind.
  absl::Status Add(StepResult result, const StepBlobs& blobs, Reader read);
  // Waits for all outstanding results, and reads them.
  absl::Status Flush(Reader read);

 private:
  struct Pending {
    StepResult result;
    StepBlobs blobs;
    std::unique_ptr<Readback> readback;
  };

  Pending& At(int64_t index) { return pending_[index % pending_.size()]; }
  absl::Status ReadOldest(Reader read);

  AcceleratorDevice* const device_;
  const Communicator& world_;
  std::array<Pending, 8> pending_;
  int64_t added_ = 0;
  int64_t read_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_RUN_STEP_RESULTS_H_
