#include "training/job_file/net_plan.h"

#include <algorithm>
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
  for (const std::string& pattern : plan.input) {
    absl::StatusOr<std::vector<std::string>> names = std::vector{pattern};
    if (!data.Has(pattern)) names = ExpandBraces(pattern);
    STOKER_RETURN_IF_ERROR(Annotate(names.status(), plan.input_place));
    for (const std::string& name : *names) {
      STOKER_RETURN_IF_ERROR(
          Annotate(data.Spec(name).status(), plan.input_place));
      if (name == plan.label || std::ranges::count(blobs, name) > 0) {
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
  plan.stated.merge(StatedNet(top, plan));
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
  for (const std::string& blob : others) std::erase(main, blob + "_length");
  if (main.size() == 1) return main;
  return InvalidArgument(plan.input_place,
                         " is missing, and must name the blob that the net "
                         "takes, or list several to join; "
                         "besides the label, the data has ",
                         QuotedList(others));
}

absl::StatusOr<JobNet> BuildNet(const NetPlan& plan, const BlobSpecs& data,
                                uint64_t seed) {
  const absl::StatusOr<TensorSpec> label = LabelSpec(plan, data);
  if (!label.ok()) return Annotate(label.status(), plan.label_place);
  STOKER_ASSIGN_OR_RETURN(JobNet net,
                          plan.layers.empty()
                              ? BuildFromOnnx(plan, data, *label, seed)
                              : BuildFromLayers(plan, data, *label, seed));
  net.settings.insert(plan.stated.begin(), plan.stated.end());
  net.settings[Cat(kNetSettingPrefix, "blobs")] = NamesAsJson(net.blobs);
  data.Store(net.blobs, net.settings);
  return net;
}

}  // namespace stoker::internal
