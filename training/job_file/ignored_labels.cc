#include "training/job_file/ignored_labels.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "nets/analysis/check.h"
#include "nets/analysis/label_weight.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr int64_t kIgnoredLabel = -100;

struct LabelPadding {
  bool operator==(const LabelPadding&) const = default;

  std::string lengths;  // The blob with each sample's number of labels.
  bool in_front = false;
};

// The value of a sequence's option for `blob`, in the reader or in one that is
// zipped to it. It is empty if the option is not set.
std::string SequenceOption(const ReaderPlan& plan, const std::string& blob,
                           const std::string& key) {
  const auto& options = plan.reader.options;
  const auto value = [&](const std::string& name) {
    return options.contains(name) ? options.at(name) : "";
  };
  for (std::string zip;; zip += "zip.") {
    if (const std::string own = Cat(zip, blob, ".", key);
        options.contains(own)) {
      return value(own);
    }
    // Plain keys are for the blobs in `sequence`, or for a reader's only blob.
    const std::string named = options.contains(zip + "sequence")
                                  ? value(zip + "sequence")
                                  : value(zip + "columns");
    std::vector<std::string> blobs = absl::StrSplit(named, ',');
    for (std::string& name : blobs) {
      name.resize(std::min(name.size(), name.find_first_of("=:")));
      absl::StripAsciiWhitespace(&name);
    }
    if (options.contains(zip + key) && std::ranges::count(blobs, blob) > 0) {
      return value(zip + key);
    }
    if (!options.contains(zip + "zip")) return "";
  }
}

std::optional<LabelPadding> PaddingOfLabel(const ReaderPlan& plan,
                                           const std::string& label) {
  const auto option = [&](const char* key) {
    return SequenceOption(plan, label, key);
  };
  const std::string side = option("pad");
  if (side == "none" ||
      (side + option("max_length") + option("pad_to")).empty()) {
    return std::nullopt;
  }
  const std::string lengths = option("lengths");
  return LabelPadding{lengths.empty() ? label + "_length" : lengths,
                      side == "front"};
}

// Adds operators after the net's Dequeue, and returns their result: the labels,
// with kIgnoredLabel in place of their padding.
std::string MaskPadding(const std::string& label, const LabelPadding& padding,
                        int64_t time_axis, NetDef& net) {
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

  const std::optional<LabelPadding> padding =
      PaddingOfLabel(plan.train.readers[0], label);
  std::vector<ReaderPlan> readers = plan.train.readers;
  if (const std::optional<DataPlan>& held_out = plan.evaluation.data) {
    readers.insert(readers.end(), held_out->readers.begin(),
                   held_out->readers.end());
  }
  for (const ReaderPlan& reader : readers) {
    if (PaddingOfLabel(reader, label) == padding) continue;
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
