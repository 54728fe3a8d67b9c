// The `layers` of a job file.

#ifndef STOKER_TRAINING_JOB_FILE_LAYERS_H_
#define STOKER_TRAINING_JOB_FILE_LAYERS_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "stoker/net_builder.h"
#include "training/job_file/table.h"

namespace stoker::internal {

// (x - mean) / deviation, with one value for all channels or one for each.
struct Normalization {
  // Reads `mean` and `std`.
  static Normalization Read(JobTable& table);

  bool is_uniform() const { return scales.size() == 1; }
  // Return the factors of x * scale + shift, shaped to broadcast along axis 1
  // of `x`. Both throw Error if `x` has a different number of channels.
  Tensor Scales(const TensorSpec* x) const;
  Tensor Shifts(const TensorSpec* x) const;
  // Adds a warning if `x` holds uint8 images but every deviation is below 1,
  // which suggests that they were meant for pixels from 0 to 1.
  void WarnIfForUnitRange(const TensorSpec& x, const std::string& place,
                          std::vector<std::string>& warnings) const;

  std::vector<double> scales;
  std::vector<double> shifts;
};

struct JobLayer {
  // Takes the name of the layer's input, and returns that of its output.
  using Add = std::function<std::string(NetBuilder&, const std::string&)>;

  std::string type;
  std::string place;  // Where the job file defines the layer, for messages.
  // The layer's keys as canonical text, which checkpoints keep for comparison.
  std::string stated;
  Add add;
  // Set only for the type "normalize".
  std::optional<Normalization> normalization;
};

// Reads the job's `layers`. Errors are recorded in `job`, so the result is
// usable only if `job` finishes without one.
std::vector<JobLayer> ReadLayers(JobTable& job);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_LAYERS_H_
