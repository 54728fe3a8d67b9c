// Reverse-mode differentiation of a NetDef.

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "nets/analysis/cancellation.h"
#include "nets/analysis/check.h"
#include "nets/backend/shapes.h"
#include "nets/ops/gradient_rules.h"
#include "stoker/model.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

// Builds the backward pass. The constructor finds the blobs that need a
// gradient. Derive then calls the operators' gradient rules in reverse order,
// with this object as their context. Each reader of a blob contributes one term
// of its gradient, and the terms are summed when the gradient is first needed.
class BackwardPass final : public GradientContext {
 public:
  // `net` must have passed InferSpecs, and `specs` is the result.
  BackwardPass(const NetDef& net, const std::vector<std::string>& parameters,
               const TensorSpecs& specs, const OperatorRegistry& registry)
      : net_(net),
        parameters_(parameters.begin(), parameters.end()),
        taken_(BlobNames(net)),
        wanted_(parameters_) {
    for (const OpDef& op : net.ops) {
      const auto schema = ValueOrThrow(registry.Find(op.type));
      bool depends = false;
      for (size_t i = 0; i < op.inputs.size(); ++i) {
        ++readers_left_[op.inputs[i]];
        depends = depends || (wanted_.contains(op.inputs[i]) &&
                              std::ranges::count(schema->shape_inputs, i) == 0);
      }
      if (!depends || StopsGradients(*schema)) continue;
      for (const std::string& blob : op.outputs) {
        const auto spec = specs.find(blob);
        const bool is_integer =
            spec != specs.end() && !IsFloating(spec->second.type);
        if (!blob.empty() && !is_integer) wanted_.insert(blob);
      }
    }
  }

  absl::Status Derive(const std::string& loss,
                      const OperatorRegistry& registry) {
    for (const std::string& blob : parameters_) {
      if (!taken_.contains(blob)) return NoSuchBlob("parameter", blob);
    }
    if (loss.empty() || !taken_.contains(loss)) return NoSuchBlob("loss", loss);
    if (!wanted_.contains(loss)) return absl::OkStatus();
    Add({"ConstantFill", {loss}, {NewPart(loss)}, {{"value", 1}}});
    for (auto op = net_.ops.rbegin(); op != net_.ops.rend(); ++op) {
      op_ = &*op;
      in_place_ = InPlaceOutputs(*op);
      STOKER_RETURN_IF_ERROR(
          Annotate(CallCatching([&] { return DeriveOperator(registry); }),
                   PlaceOf(net_, *op)));
      for (size_t i = 0; i < op->outputs.size(); ++i) {
        if (in_place_[i]) updated_later_.insert(op->outputs[i]);
      }
      for (const std::string& blob : op->inputs) {
        if (--readers_left_[blob] == 0 && parameters_.contains(blob) &&
            parts_.contains(blob)) {
          gradients_.push_back({blob, Total(blob)});
        }
      }
    }
    ApplyRenames();
    return absl::OkStatus();
  }

  std::vector<OpDef>& ops() { return ops_; }
  const std::vector<Gradient>& gradients() const { return gradients_; }
  // Maps the index of a forward operator to its new list of outputs, if its
  // gradient rule called RequestOutput.
  const std::map<size_t, std::vector<std::string>>& extended_outputs() const {
    return extended_outputs_;
  }

  const OpDef& op() const override { return *op_; }

  std::string OutputGradient(size_t index) override {
    if (index >= op_->outputs.size() || !parts_.contains(op_->outputs[index])) {
      return "";
    }
    asked_.insert(index);
    return Total(op_->outputs[index]);
  }

  bool Wants(size_t index) const override {
    return index < op_->inputs.size() && wanted_.contains(op_->inputs[index]);
  }

  std::string InputGradient(size_t index) override {
    if (!Wants(index)) return "";
    std::string& blob = handed_out_[index];
    if (blob.empty()) blob = NewPart(op_->inputs[index]);
    return blob;
  }

  std::string RequestOutput(size_t index) override {
    std::vector<std::string>& outputs =
        extended_outputs_.try_emplace(op_ - net_.ops.data(), op_->outputs)
            .first->second;
    outputs.resize(std::max(outputs.size(), index + 1));
    if (outputs[index].empty()) {
      const auto named = std::ranges::find_if(
          outputs, [](const std::string& blob) { return !blob.empty(); });
      outputs[index] = Claim(Cat(*named, ".output", index));
    }
    return outputs[index];
  }

  void Add(OpDef op) override { ops_.push_back(std::move(op)); }

  std::string Apply(std::string type, std::vector<std::string> inputs,
                    Attributes attributes) override {
    std::string blob = Claim(Cat(op_->outputs[0], "_grad.", type));
    Add({std::move(type), std::move(inputs), {blob}, std::move(attributes)});
    return blob;
  }

 private:
  absl::Status NoSuchBlob(std::string_view role,
                          const std::string& blob) const {
    return InvalidArgument("the ", role, " ", Quoted(blob), " is not in net ",
                           Quoted(net_.name));
  }

  absl::Status DeriveOperator(const OperatorRegistry& registry) {
    CancellationScope::Poll();
    asked_.clear();
    handed_out_.clear();
    std::vector<size_t> flowing;
    for (size_t i = 0; i < op_->outputs.size(); ++i) {
      if (parts_.contains(op_->outputs[i])) flowing.push_back(i);
    }
    const bool wanted = std::ranges::any_of(
        op_->inputs, [&](const auto& blob) { return wanted_.contains(blob); });
    if (flowing.empty() || !wanted) return absl::OkStatus();

    STOKER_ASSIGN_OR_RETURN(const auto schema, registry.Find(op_->type));
    const size_t before = ops_.size();
    if (schema->gradient) STOKER_RETURN_IF_ERROR(schema->gradient(*this));
    for (const size_t i : flowing) {
      if (!asked_.contains(i) || in_place_[i]) {
        return InvalidArgument("the loss depends on ", Quoted(op_->outputs[i]),
                               ", for which there is no gradient");
      }
    }
    // A batch normalisation that updates its statistics takes its gradient from
    // the batch, so a later call of the same layer may update them again.
    const bool updates_statistics =
        op_->type == "BatchNormalization" && in_place_.back();
    std::set<std::string_view> written;
    for (const OpDef& op : std::span(ops_).subspan(before)) {
      written.insert(op.outputs.begin(), op.outputs.end());
      for (const std::string& blob : op.inputs) {
        if (!updated_later_.contains(blob) ||
            (updates_statistics &&
             std::ranges::count(op_->outputs, blob) > 0)) {
          continue;
        }
        return InvalidArgument("its gradient needs ", Quoted(blob),
                               ", which a later operator updates in place");
      }
    }
    for (const auto& entry : handed_out_) {
      if (!written.contains(entry.second)) {
        return absl::InternalError(
            Cat("its gradient rule did not write ", Quoted(entry.second)));
      }
    }
    return absl::OkStatus();
  }

  std::string Claim(const std::string& wanted) {
    if (taken_.insert(wanted).second) return wanted;
    return ClaimName(wanted, taken_,
                     next_numbers_.try_emplace(wanted, 2).first->second);
  }

  // Names a blob for one more term of `blob`'s gradient. If there may be
  // several terms, the name "BLOB_grad" is kept free for their sum.
  std::string NewPart(const std::string& blob) {
    std::vector<std::string>& parts = parts_[blob];
    const bool alone = parts.empty() && readers_left_[blob] <= 1;
    return parts.emplace_back(Claim(Cat(blob, alone ? "_grad" : "_grad.part")));
  }

  std::string Total(const std::string& blob) {
    std::vector<std::string>& parts = parts_[blob];
    std::string sum = parts[0];
    // If no other reader contributed a term, rename the only term to
    // "BLOB_grad".
    if (parts.size() == 1 && sum.starts_with(blob + "_grad.part") &&
        taken_.insert(blob + "_grad").second) {
      sum = blob + "_grad";
      renames_[parts[0]] = sum;
    }
    for (size_t i = 1; i < parts.size(); ++i) {
      std::string next =
          Claim(Cat(blob, i + 1 == parts.size() ? "_grad" : "_grad.part"));
      Add({"Add", {sum, parts[i]}, {next}});
      sum = std::move(next);
    }
    parts = {sum};
    return sum;
  }

  void ApplyRenames() {
    for (OpDef& op : ops_) {
      for (auto* blobs : {&op.inputs, &op.outputs}) {
        for (std::string& blob : *blobs) {
          const auto rename = renames_.find(blob);
          if (rename != renames_.end()) blob = rename->second;
        }
      }
    }
  }

  const NetDef& net_;
  const std::set<std::string> parameters_;
  std::set<std::string> taken_;
  std::map<std::string, int> next_numbers_;  // For names that were taken.
  std::set<std::string> wanted_;  // Parameters, and floats that vary with them.
  // The blobs that operators after `op_` update in place.
  std::set<std::string> updated_later_;
  std::map<std::string, int> readers_left_;
  std::map<std::string, std::vector<std::string>> parts_;
  std::map<std::string, std::string> renames_;
  std::vector<OpDef> ops_;
  std::vector<Gradient> gradients_;
  std::map<size_t, std::vector<std::string>> extended_outputs_;

  // The operator being differentiated, the outputs whose gradients its rule has
  // asked for, and the blobs named for its inputs' gradients.
  const OpDef* op_ = nullptr;
  std::vector<bool> in_place_;  // InPlaceOutputs(*op_).
  std::set<size_t> asked_;
  std::map<size_t, std::string> handed_out_;
};

}  // namespace
}  // namespace internal

absl::StatusOr<std::vector<Gradient>> AddGradients(
    NetDef& net, std::string_view loss,
    const std::vector<std::string>& parameters,
    const OperatorRegistry& registry) {
  STOKER_ASSIGN_OR_RETURN(const TensorSpecs specs,
                          InferSpecs(net, {}, registry));
  internal::BackwardPass pass(net, parameters, specs, registry);
  STOKER_RETURN_IF_ERROR(pass.Derive(std::string(loss), registry));
  for (const auto& [place, outputs] : pass.extended_outputs()) {
    net.ops[place].outputs = outputs;
  }
  std::ranges::move(pass.ops(), std::back_inserter(net.ops));
  if (!net.outputs.empty()) {
    for (const Gradient& gradient : pass.gradients()) {
      net.outputs.push_back(gradient.blob);
    }
  }
  return pass.gradients();
}

}  // namespace stoker
