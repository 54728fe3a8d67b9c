#include "training/job_file/ignored_labels.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "nets/analysis/check.h"
#include "nets/analysis/label_weight.h"
#include "training/job_file/option_meanings.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr int64_t kIgnoredLabel = -100;

// Adds operators after the net's Dequeue, and returns their result: the labels,
// with kIgnoredLabel in place of their padding.
std::string MaskPadding(const std::string& label,
                        const SequencePadding& padding, int64_t time_axis,
                        NetDef& net) {
  std::set<std::string> taken = BlobNames(net);
  std::vector<OpDef> ops;
  const auto apply = [&](const char* type, std::vector<std::string> inputs,
                         Attributes attributes = {}) {
    ops.push_back({type,
                   std::move(inputs),
                   {ClaimName(label + ".masked", taken)},
                   std::move(attributes)});
    return ops.back().outputs[0];
  };
  const auto integer = [&](const Shape& shape, int64_t value) {
    return apply("Constant", {},
                 {{"value", Tensor::FromValues<int64_t>(shape, {value})}});
  };
  const auto dequeue = std::ranges::find(net.ops, "Dequeue", &OpDef::type);
  std::vector<std::string> blobs = dequeue->Strings("blobs");
  blobs.push_back(padding.lengths);
  dequeue->attributes["blobs"] = std::move(blobs);
  const std::string lengths = ClaimName(padding.lengths, taken);
  dequeue->outputs.push_back(lengths);
  net.inputs.push_back(lengths);
  net.declared[lengths] = {DataType::kInt64,
                           {net.declared.at(label).shape[1 - time_axis]}};

  const std::string ones =
      apply("ConstantFill", {label}, {{"value", 1.0}, {"dtype", "int64"}});
  const std::string places = apply("CumSum", {ones, integer({}, time_axis)},
                                   {{"reverse", padding.in_front ? 1 : 0}});
  const std::string is_padding =
      apply("Greater",
            {places, apply("Unsqueeze", {lengths, integer({1}, time_axis)})});
  std::string masked =
      apply("Where", {is_padding, integer({}, kIgnoredLabel),
                      apply("Cast", {label}, {{"to", "int64"}})});
  net.ops.insert(dequeue + 1, ops.begin(), ops.end());
  return masked;
}

}  // namespace

absl::Status IgnoreUnlabelledPositions(const JobPlan& plan,
                                       const BlobSpecs& data, Model& model) {
  const std::string& label = plan.net.label;
  STOKER_ASSIGN_OR_RETURN(const TensorSpec spec, data.Spec(label));
  if (plan.net.model.empty() || spec.rank() < 2) return absl::OkStatus();

  const std::optional<SequencePadding> padding =
      PaddingOf(plan.train.readers[0], label);
  std::vector<ReaderPlan> readers = plan.train.readers;
  if (const std::optional<DataPlan>& held_out = plan.evaluation.data) {
    readers.insert(readers.end(), held_out->readers.begin(),
                   held_out->readers.end());
  }
  for (const ReaderPlan& reader : readers) {
    if (PaddingOf(reader, label) == padding) continue;
    return InvalidArgument(
        reader.place, ": the labels ", Quoted(label),
        " are not padded as in the job's first data, so their padding cannot "
        "be left out; give both the same `pad` and `lengths`");
  }
  const std::string labels =
      padding && spec.rank() == 2 && data.Has(padding->lengths)
          ? MaskPadding(label, *padding, HasSamplesFirst(spec) ? 1 : 0,
                        model.forward)
          : label;
  for (OpDef& op : model.forward.ops) {
    if (!TakesLabels(op) || op.inputs[1] != label) continue;
    op.inputs[1] = labels;
    op.attributes["ignore_index"] = kIgnoredLabel;
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
