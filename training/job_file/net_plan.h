// A job file's net: `layers` or an ONNX `model`, and the blobs that it takes.

#ifndef STOKER_TRAINING_JOB_FILE_NET_PLAN_H_
#define STOKER_TRAINING_JOB_FILE_NET_PLAN_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/model.h"
#include "training/checkpoint/model_storage.h"
#include "training/job_file/blob_specs.h"
#include "training/job_file/layers.h"
#include "training/job_file/table.h"

namespace stoker::internal {

// One of the tables in `inputs`.
struct ModelInputPlan {
  std::string place;
  std::string blob;  // May be empty.
  Normalization normalization;
};

struct NetPlan {
  std::vector<std::string> input;  // May be empty.
  std::string input_place;
  std::string label = kLabelBlob;
  std::string label_place;

  std::vector<JobLayer> layers;  // Empty if there is a model.

  std::string model;
  std::string model_place;
  std::map<std::string, ModelInputPlan> model_inputs;
  std::string output;
  bool batch_statistics = false;
  std::string batch_statistics_place;

  WeightChoice weights;
  std::string weights_place;

  Settings stated;  // The keys that shape the net, for checkpoints.
  // `freeze` and `trainable`, which a resume compares and serving does not.
  Settings stated_weights;
};

// Usable only if `top` finishes without an error.
NetPlan ReadNetPlan(JobTable& top);

// The job's net, which ends in softmax cross-entropy and accuracy.
struct JobNet {
  Model model;
  std::vector<std::string> blobs;  // Those that it takes from each batch.
  std::optional<int64_t> classes;
  Settings settings;  // For TrainingJob::settings.
  std::vector<std::string> warnings;
};

// `saved` has the settings of the checkpoint that the net is for, or is empty.
// A run that has begun keeps its scaling of pixels, whatever that is.
absl::StatusOr<JobNet> BuildNet(const NetPlan& plan,
                                const ModelStorage& storage,
                                const BlobSpecs& data, uint64_t seed,
                                const Settings& saved);

// Refuses a checkpoint with extra weights, which the Predictor would ignore.
absl::Status CheckHasAllWeights(const Model& model,
                                const NamedTensors& weights);

// The blobs that `input` names, with ranges such as p{0..9} written out, or
// else the obvious one.
absl::StatusOr<std::vector<std::string>> InputBlobs(const NetPlan& plan,
                                                    const BlobSpecs& data);
// BuildNet calls one of these two.
absl::StatusOr<JobNet> BuildFromLayers(const NetPlan& plan,
                                       const BlobSpecs& data,
                                       const TensorSpec& label, uint64_t seed,
                                       bool is_new_run);
absl::StatusOr<JobNet> BuildFromOnnx(const NetPlan& plan,
                                     const ModelStorage& storage,
                                     const BlobSpecs& data,
                                     const TensorSpec& label, uint64_t seed,
                                     const Settings& saved);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_NET_PLAN_H_
