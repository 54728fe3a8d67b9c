#include "training/job_file/net_plan.h"

#include <algorithm>
#include <set>
#include <utility>

#include "data_workers/readers/storage/paths.h"
#include "nets/backend/shapes.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

void ReadModelKeys(JobTable& top, NetPlan& plan) {
  plan.model_place = top.Locate("model");
  top.ReadPath("model", plan.model);
  top.ReadString("output", plan.output);
  top.ReadBool("batch_statistics", plan.batch_statistics);
  plan.batch_statistics_place = top.Locate("batch_statistics");
  JobTable& inputs = top.Table("inputs");
  JobValue stated = inputs.value();
  stated.children.clear();
  for (const std::string& name : inputs.Keys()) {
    JobTable& table = inputs.Table(name);
    ModelInputPlan& input = plan.model_inputs[name];
    input.place = table.Locate();
    table.ReadString("blob", input.blob);
    input.normalization = Normalization::Read(table);
    if (JobValue rest = table.WithoutDefaults(); !rest.children.empty()) {
      stated.children.push_back(std::move(rest));
    }
  }
  if (!stated.children.empty())
    plan.stated[Cat(kNetSettingPrefix, "inputs")] = stated.CanonicalText();
}

Settings StatedNet(const JobTable& top, const NetPlan& plan) {
  Settings stated;
  for (size_t i = 0; i < plan.layers.size(); ++i) {
    stated[Cat(kNetSettingPrefix, "layers[", i, "]")] = plan.layers[i].stated;
  }
  if (const JobValue* output = top.value().Find("output")) {
    stated[Cat(kNetSettingPrefix, "output")] = output->CanonicalText();
  }
  if (plan.batch_statistics) {
    stated[Cat(kNetSettingPrefix, "batch_statistics")] = "true";
  }
  return stated;
}

absl::StatusOr<std::vector<std::string>> StatedInputBlobs(
    const NetPlan& plan, const BlobSpecs& data) {
  std::vector<std::string> blobs;
  std::set<std::string> seen;
  for (const std::string& pattern : plan.input) {
    absl::StatusOr<std::vector<std::string>> names = std::vector{pattern};
    if (!data.Has(pattern)) names = ExpandBraces(pattern);
    STOKER_RETURN_IF_ERROR(Annotate(names.status(), plan.input_place));
    for (const std::string& name : *names) {
      STOKER_RETURN_IF_ERROR(
          Annotate(data.Spec(name).status(), plan.input_place));
      if (name == plan.label || !seen.insert(name).second) {
        return InvalidArgument(plan.input_place, " names ", Quoted(name),
                               name == plan.label ? ", the label" : " twice");
      }
      blobs.push_back(name);
    }
  }
  return blobs;
}

absl::StatusOr<TensorSpec> LabelSpec(const NetPlan& plan,
                                     const BlobSpecs& data) {
  STOKER_ASSIGN_OR_RETURN(TensorSpec spec, data.Spec(plan.label));
  if (IsInteger(spec.type)) return spec;
  return InvalidArgument(
      "the blob ", Quoted(plan.label), " is ", spec.Describe(),
      ", but labels are class numbers; in `columns`, give it "
      "a type such as int64");
}

void ReadWeightKeys(JobTable& top, NetPlan& plan) {
  for (const auto& [key, patterns] :
       {std::pair("trainable", &plan.weights.trainable),
        std::pair("freeze", &plan.weights.freeze)}) {
    // An empty list lets --set undo the file's.
    const JobValue* value = top.Take(key);
    if (value != nullptr &&
        (value->kind != JobValue::Kind::kList || !value->children.empty())) {
      top.ReadStrings(key, *patterns);
      plan.weights_place = value->origin;
    }
    plan.stated_weights[key] = NamesAsJson(*patterns);
  }
}

absl::Status ChooseWeightsOfJob(const NetPlan& plan, JobNet& net) {
  const size_t parameters = net.model.parameters.size();
  const size_t doubts = net.model.doubts.size();
  STOKER_ASSIGN_OR_RETURN(net.model,
                          ChooseWeights(std::move(net.model), plan.weights));
  if (plan.weights.freeze.empty() && !plan.weights.trainable.empty() &&
      net.model.parameters.size() == parameters &&
      net.model.doubts.size() == doubts) {
    net.warnings.push_back(
        Cat(plan.weights_place,
            ": trainable changes nothing, since all parameters are trained "
            "anyway; to train only these, add freeze = [\"*\"]"));
  }
  return absl::OkStatus();
}

}  // namespace

NetPlan ReadNetPlan(JobTable& top) {
  NetPlan plan = {.input_place = top.Locate("input"),
                  .label_place = top.Locate("label")};
  top.ReadStrings("input", plan.input);
  top.ReadString("label", plan.label);
  if (std::ranges::count(plan.input, plan.label) > 0) {
    top.Reject("input", Cat("names the label, ", Quoted(plan.label)));
  }
  plan.layers = ReadLayers(top);
  ReadModelKeys(top, plan);
  ReadWeightKeys(top, plan);
  plan.stated.merge(StatedNet(top, plan));
  if (std::string graph; top.ReadString(kSameGraphSetting, graph)) {
    plan.stated[kSameGraphSetting] = graph;
  }
  if (top.Has("model")) {
    if (top.Has("layers"))
      top.Reject("model", "cannot be combined with layers");
    return plan;
  }
  if (!top.Has("layers")) top.Reject("layers", "is missing, and so is a model");
  for (const char* key : {"inputs", "output", "batch_statistics"}) {
    if (top.Has(key)) top.Reject(key, "has no effect without a model");
  }
  return plan;
}

absl::StatusOr<std::vector<std::string>> InputBlobs(const NetPlan& plan,
                                                    const BlobSpecs& data) {
  if (!plan.input.empty()) return StatedInputBlobs(plan, data);
  std::vector<std::string> others = data.names();
  std::erase(others, plan.label);
  if (std::ranges::count(others, kDataBlob) > 0) {
    return std::vector<std::string>{kDataBlob};
  }
  // Blobs that the readers add unasked are no candidates.
  std::vector<std::string> main = others;
  std::erase(main, "__key__");
  std::set<std::string> lengths;
  for (const std::string& blob : others) lengths.insert(blob + "_length");
  std::erase_if(main, [&](const auto& blob) { return lengths.contains(blob); });
  if (main.size() == 1) return main;
  return InvalidArgument(plan.input_place,
                         " is missing, and must name the blob that the net "
                         "takes, or list several to join; "
                         "besides the label, the data has ",
                         QuotedList(others));
}

absl::StatusOr<JobNet> BuildNet(const NetPlan& plan,
                                const ModelStorage& storage,
                                const BlobSpecs& data, uint64_t seed,
                                const Settings& saved) {
  const absl::StatusOr<TensorSpec> label = LabelSpec(plan, data);
  if (!label.ok()) return Annotate(label.status(), plan.label_place);
  STOKER_ASSIGN_OR_RETURN(
      JobNet net,
      plan.layers.empty()
          ? BuildFromOnnx(plan, storage, data, *label, seed, saved)
          : BuildFromLayers(plan, data, *label, seed, saved.empty()));
  STOKER_RETURN_IF_ERROR(
      Annotate(ChooseWeightsOfJob(plan, net), plan.weights_place));
  net.settings.insert(plan.stated.begin(), plan.stated.end());
  net.settings[Cat(kNetSettingPrefix, "blobs")] = NamesAsJson(net.blobs);
  data.Store(net.blobs, net.settings);
  return net;
}

absl::Status CheckHasAllWeights(const Model& model,
                                const NamedTensors& weights) {
  std::set<std::string> known;
  for (const auto* names :
       {&model.parameters, &model.statistics, &model.frozen}) {
    known.insert(names->begin(), names->end());
  }
  for (const auto& weight : weights) {
    if (known.contains(weight.first) || model.aliases.contains(weight.first)) {
      continue;
    }
    return FailedPrecondition("it is another net's: it has ",
                              Quoted(weight.first), " as well");
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
