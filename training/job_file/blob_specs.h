// What a job's batches hold: all that building its net takes from the data.

#ifndef STOKER_TRAINING_JOB_FILE_BLOB_SPECS_H_
#define STOKER_TRAINING_JOB_FILE_BLOB_SPECS_H_

#include <map>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/data_source.h"
#include "stoker/net_def.h"
#include "training/run/settings.h"

namespace stoker::internal {

// The blobs that a net takes unless the job file names others.
inline constexpr char kDataBlob[] = "data";
inline constexpr char kLabelBlob[] = "label";

class BlobSpecs {
 public:
  static BlobSpecs OfBatch(const NamedTensors& batch,
                           const std::vector<PadOptions>& padding);
  // Reads the specs that Store put among a checkpoint's settings.
  static absl::StatusOr<BlobSpecs> Restore(const Settings& settings);

  std::vector<std::string> names() const;
  bool Has(const std::string& blob) const { return specs_.contains(blob); }
  // The spec has symbols for the sizes that vary. A blob that no net takes,
  // such as lists or text, gets an error that says what to set.
  absl::StatusOr<TensorSpec> Spec(const std::string& blob) const;

  // Adds the specs of `blobs` to a checkpoint's settings. Each must have one.
  void Store(const std::vector<std::string>& blobs, Settings& settings) const;

 private:
  std::map<std::string, absl::StatusOr<TensorSpec>> specs_;
};

bool HasSamplesFirst(const TensorSpec& spec);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_BLOB_SPECS_H_
