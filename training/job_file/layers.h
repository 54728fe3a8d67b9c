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
  // Of x * scale + shift, shaped to lie along axis 1 of an `x`. Both throw
  // Error if that has another number of channels.
  Tensor Scales(const TensorSpec* x) const;
  Tensor Shifts(const TensorSpec* x) const;
  // Adds a warning if `x` has pixels up to 255, and this is for those up to 1.
  void WarnIfForUnitRange(const TensorSpec& x, const std::string& place,
                          std::vector<std::string>& warnings) const;

  std::vector<double> scales;
  std::vector<double> shifts;
};

struct JobLayer {
  // Takes the name of the layer's input, and returns that of its output.
  using Add = std::function<std::string(NetBuilder&, const std::string&)>;

  std::string type;
  std::string place;   // For messages.
  std::string stated;  // For checkpoints.
  Add add;
  std::optional<Normalization> normalization;  // Of the type "normalize".
};

// Usable only if `job` finishes without an error.
std::vector<JobLayer> ReadLayers(JobTable& job);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_LAYERS_H_
