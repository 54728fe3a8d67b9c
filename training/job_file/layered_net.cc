// A classifier from a job file's `layers`.

#include <algorithm>
#include <string_view>
#include <utility>

#include "stoker/training_job.h"
#include "training/job_file/net_plan.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

std::string DescribeBlob(const NetBuilder& net, const std::string& blob) {
  const TensorSpec* spec = net.Spec(blob);
  return spec != nullptr ? spec->Describe() : "a tensor of unknown shape";
}

absl::Status DeclareInput(const BlobSpecs& data, const std::string& blob,
                          NetBuilder& net) {
  STOKER_ASSIGN_OR_RETURN(const TensorSpec spec, data.Spec(blob));
  if (!HasSamplesFirst(spec)) {
    return InvalidArgument("the blob ", Quoted(blob),
                           " is time-major, but layers take samples first");
  }
  net.Declare(blob, spec);
  return net.status();
}

// Several blobs become one row of float32 for each sample.
std::string JoinInputs(const std::vector<std::string>& blobs, NetBuilder& net) {
  if (blobs.size() == 1) return blobs[0];
  std::vector<std::string> rows;
  rows.reserve(blobs.size());
  for (const std::string& blob : blobs) {
    rows.push_back(net.Flatten(net.Rescale(blob, 1, 0)));
  }
  return net.Apply("Concat", rows, {{"axis", 1}});
}

// Whether the first conv would get images with their channels last. Such a net
// would run, but would take the rows for channels and learn badly.
bool ConvolvesChannelsLast(const std::vector<JobLayer>& layers,
                           const TensorSpec& input) {
  if (input.rank() != 4 || input.shape[3] != Expr(3) ||
      input.shape[1].number().value_or(0) <= 4) {
    return false;
  }
  for (const JobLayer& layer : layers) {
    if (layer.type != "rescale" && layer.type != "normalize") {
      return layer.type == "conv";
    }
  }
  return false;
}

// The layers whose results have the range of their input.
constexpr std::string_view kRangeKeepingLayers[] = {
    "reshape", "flatten", "max_pool", "average_pool", "global_average_pool",
    "dropout", "relu"};

// Checks the first `normalize`, if uint8 values reach it in their own range.
// They are pixels if they have an image's shape anywhere among those layers.
// `blobs` has the input of each layer.
absl::Status CheckPixelsOfLayers(const std::vector<JobLayer>& layers,
                                 const std::vector<std::string>& blobs,
                                 const NetBuilder& net) {
  TensorSpec pixels = {.type = DataType::kUint8};
  const JobLayer* normalize = nullptr;
  for (size_t i = 0; i < layers.size(); ++i) {
    const TensorSpec* spec = net.Spec(blobs[i]);
    if (spec != nullptr && spec->rank() > pixels.rank()) {
      pixels.shape = spec->shape;
    }
    if (normalize == nullptr && layers[i].normalization.has_value()) {
      normalize = &layers[i];
    } else if (std::ranges::count(kRangeKeepingLayers, layers[i].type) == 0) {
      break;
    }
  }
  if (normalize == nullptr || !normalize->normalization.has_value()) {
    return absl::OkStatus();
  }
  return Annotate(normalize->normalization->CheckFitsPixels(pixels),
                  normalize->place);
}

// Returns the input of each layer, and then the output of the last.
absl::StatusOr<std::vector<std::string>> AddLayers(
    const std::vector<JobLayer>& layers, std::string x, NetBuilder& net) {
  const std::string& first = layers.front().type;
  const TensorSpec* input = net.Spec(x);
  if (input != nullptr && ConvolvesChannelsLast(layers, *input)) {
    return InvalidArgument(layers.front().place, ": the input is ",
                           input->Describe(),
                           ", with its channels last, but conv takes them "
                           "first; set the option layout = \"chw\"");
  }
  if (input != nullptr && first != "embedding") {
    const bool is_number = input->rank() == 1;
    if (input->type != DataType::kFloat32 && first != "rescale" &&
        first != "normalize") {
      x = net.Rescale(x, 1, 0);
    }
    if (is_number) x = net.Flatten(x);
  }
  std::vector<std::string> blobs = {x};
  for (const JobLayer& layer : layers) {
    const std::string place =
        Cat(layer.place, " (", layer.type, " on ", DescribeBlob(net, x), ")");
    STOKER_RETURN_IF_ERROR(Annotate(CallCatching([&] {
                                      x = layer.add(net, x);
                                      return net.status();
                                    }),
                                    place));
    blobs.push_back(x);
  }
  return blobs;
}

}  // namespace

absl::StatusOr<JobNet> BuildFromLayers(const NetPlan& plan,
                                       const BlobSpecs& data,
                                       const TensorSpec& label, uint64_t seed,
                                       bool is_new_run) {
  STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> inputs,
                          InputBlobs(plan, data));
  NetBuilder net({.seed = seed});
  for (const std::string& blob : inputs) {
    STOKER_RETURN_IF_ERROR(
        Annotate(DeclareInput(data, blob, net), plan.input_place));
  }
  if (label.num_elements() != label.shape[0]) {
    return InvalidArgument(plan.label_place, ": the blob ", Quoted(plan.label),
                           " is ", label.Describe(),
                           ", but a sample has one label");
  }
  JobNet built = {.blobs = inputs};
  built.blobs.push_back(net.Declare(plan.label, label));
  net.Dequeue(kTrainQueue, built.blobs);
  const std::string joined = JoinInputs(inputs, net);
  STOKER_RETURN_IF_ERROR(Annotate(net.status(), plan.input_place));
  STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> blobs,
                          AddLayers(plan.layers, joined, net));
  if (is_new_run && std::ranges::all_of(inputs, [&](const std::string& blob) {
        return net.Spec(blob)->type == DataType::kUint8;
      })) {
    STOKER_RETURN_IF_ERROR(CheckPixelsOfLayers(plan.layers, blobs, net));
  }
  const std::string& x = blobs.back();

  const std::string& last = plan.layers.back().place;
  const TensorSpec* scores = net.Spec(x);
  if (scores != nullptr && scores->rank() == 2) {
    built.classes = scores->shape[1].number();
  }
  if (built.classes.value_or(0) < 1) {
    return InvalidArgument(last,
                           ": the last layer must give one score for each "
                           "class, as fc does, but gives ",
                           DescribeBlob(net, x));
  }
  const std::string labels =
      label.rank() == 1 ? plan.label : net.Reshape(plan.label, {});
  net.SoftmaxCrossEntropy(x, labels);
  net.Accuracy(x, labels);
  absl::StatusOr<Model> model = net.Build();
  if (!model.ok()) return Annotate(model.status(), last);
  if (model->parameters.empty()) {
    return InvalidArgument(last, ": no layer up to here has weights to train");
  }
  built.model = *std::move(model);
  return built;
}

}  // namespace stoker::internal
