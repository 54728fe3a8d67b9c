// The `layers` of a job file.

#ifndef STOKER_TRAINING_JOB_FILE_LAYERS_H_
#define STOKER_TRAINING_JOB_FILE_LAYERS_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "stoker/net_builder.h"
#include "training/job_file/table.h"

namespace stoker::internal {

// (x / divisor - mean) / deviation, with one mean and deviation for all
// channels or one for each.
struct Normalization {
  // Reads `divide_by`, `mean` and `std`.
  static Normalization Read(JobTable& table);

  bool is_uniform() const { return scales.size() == 1; }
  // Return the factors of x * scale + shift, shaped to broadcast along axis 1
  // of `x`. Both throw Error if `x` has a different number of channels.
  Tensor Scales(const TensorSpec* x) const;
  Tensor Shifts(const TensorSpec* x) const;
  // Refuses uint8 images in `x` if every deviation is below 1, which suggests
  // pixels from 0 to 1, unless `divide_by` settles that.
  absl::Status CheckFitsPixels(const TensorSpec& x) const;

  bool is_stated = false;  // The table has one of the keys.
  bool states_divisor = false;
  std::vector<double> scales;
  std::vector<double> shifts;
};

struct EmbeddingLayer {
  std::string operator()(NetBuilder& net, const std::string& ids) const;

  int64_t rows = 0;
  int64_t units = 0;
  std::string pool = "none";
  EmbeddingOptions options;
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
  // Set only for the type "embedding".
  std::optional<EmbeddingLayer> embedding;
};

// Reads the job's `layers`. Errors are recorded in `job`, so the result is
// usable only if `job` finishes without one.
std::vector<JobLayer> ReadLayers(JobTable& job);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_LAYERS_H_
