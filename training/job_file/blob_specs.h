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

class BlobSpecs {
 public:
  static BlobSpecs OfBatch(const NamedTensors& batch,
                           const std::vector<PadOptions>& padding);
  // Those that Store put among a checkpoint's settings.
  static absl::StatusOr<BlobSpecs> Restore(const Settings& settings);

  std::vector<std::string> names() const;
  bool Has(const std::string& blob) const { return specs_.contains(blob); }
  // It has symbols for the sizes that vary. What no net takes, such as lists
  // and text, gets an error that says what to set.
  absl::StatusOr<TensorSpec> Spec(const std::string& blob) const;

  // Each of `blobs` has a Spec.
  void Store(const std::vector<std::string>& blobs, Settings& settings) const;

 private:
  std::map<std::string, absl::StatusOr<TensorSpec>> specs_;
};

bool HasSamplesFirst(const TensorSpec& spec);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_BLOB_SPECS_H_
