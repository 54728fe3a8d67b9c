// Changing the roles of a model's weights: trained, frozen, or given as inputs.

#include <fnmatch.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "nets/analysis/specs.h"
#include "stoker/model.h"
#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"
#include "workspace/base/text.h"

namespace stoker {
namespace internal {
namespace {

// How specific the best pattern for each weight is: its number of literal
// characters, or kNamedInFull.
using PatternMatches = std::map<std::string, int>;
constexpr int kNamedInFull = std::numeric_limits<int>::max();

// Maps every name of a weight to its blob.
using WeightNames = std::map<std::string, std::string>;

absl::Status NoWeightMatches(std::string_view key, const std::string& pattern,
                             const WeightNames& weights) {
  std::vector<std::string> names;
  names.reserve(weights.size());
  for (const auto& weight : weights) names.push_back(weight.first);
  const auto inside = weights.lower_bound(pattern + ".");
  const bool is_module =
      inside != weights.end() && inside->first.starts_with(pattern + ".");
  return InvalidArgument(
      "in `", key, "`, ", Quoted(pattern), " matches no weight",
      is_module ? Cat("; did you mean ", Quoted(pattern + ".*"), "?")
                : SuggestionOrStop(pattern, names),
      " The weights are ", QuotedList(names));
}

absl::StatusOr<PatternMatches> MatchWeights(
    std::string_view key, const std::vector<std::string>& patterns,
    const WeightNames& weights) {
  PatternMatches matches;
  for (const std::string& pattern : patterns) {
    if (const auto named = weights.find(pattern); named != weights.end()) {
      matches[named->second] = kNamedInFull;
      continue;
    }
    const std::string start = pattern.substr(0, pattern.find_first_of("*?[\\"));
    const auto literals = static_cast<int>(std::ranges::count_if(
        pattern, [](char letter) { return letter != '*' && letter != '?'; }));
    bool found = false;
    for (auto weight = weights.lower_bound(start);
         weight != weights.end() && weight->first.starts_with(start);
         ++weight) {
      if (fnmatch(pattern.c_str(), weight->first.c_str(), 0) != 0) continue;
      found = true;
      int& best = matches[weight->second];
      best = std::max(best, literals);
    }
    if (!found) return NoWeightMatches(key, pattern, weights);
  }
  return matches;
}

int BestMatch(const PatternMatches& matches, const std::string& weight) {
  const auto found = matches.find(weight);
  return found != matches.end() ? found->second : -1;
}

// Makes parameters of the frozen weights that `trainable` names in full.
absl::Status ThawWeights(const PatternMatches& trainable, Model& model) {
  const auto is_named = [&](const std::string& weight) {
    return BestMatch(trainable, weight) == kNamedInFull;
  };
  if (std::ranges::none_of(model.frozen, is_named)) return absl::OkStatus();
  const OperatorRegistry registry = OperatorRegistry::Standard();
  const TensorSpecs specs = InferAll(model.init, {}, registry).blobs;
  std::set<std::string> statistics;
  for (const OpDef& op : model.forward.ops) {
    if (op.type != "BatchNormalization" || op.inputs.size() < 5) continue;
    statistics.insert({op.inputs[3], op.inputs[4]});
  }
  for (const std::string& weight : model.frozen) {
    if (!is_named(weight)) continue;
    const std::optional<TensorSpec> spec = SpecIn(specs, weight);
    if (spec.has_value() && spec->type != DataType::kFloat32) {
      return InvalidArgument("in `trainable`, ", Quoted(weight), " is ",
                             spec->Describe(), ", but only float32 trains");
    }
    (statistics.contains(weight) ? model.statistics : model.parameters)
        .push_back(weight);
  }
  std::erase_if(model.frozen, is_named);
  return absl::OkStatus();
}

}  // namespace
}  // namespace internal

absl::StatusOr<Model> ChooseWeights(Model model, const WeightChoice& choice) {
  internal::WeightNames weights = model.aliases;
  for (const auto* names :
       {&model.parameters, &model.statistics, &model.frozen}) {
    for (const std::string& name : *names) weights[name] = name;
  }
  std::set<std::string> lost;  // The parameters that the file lacks.
  for (const auto& doubt : model.doubts) {
    const std::string& name = doubt.first;
    if (weights.try_emplace(name, name).second) lost.insert(name);
  }
  STOKER_ASSIGN_OR_RETURN(
      const internal::PatternMatches freeze,
      internal::MatchWeights("freeze", choice.freeze, weights));
  STOKER_ASSIGN_OR_RETURN(
      const internal::PatternMatches trainable,
      internal::MatchWeights("trainable", choice.trainable, weights));
  for (const auto& [weight, match] : freeze) {
    if (match != internal::BestMatch(trainable, weight)) continue;
    return internal::InvalidArgument(
        "`freeze` and `trainable` match ", internal::Quoted(weight),
        " equally well; name it in full in only one of them");
  }
  STOKER_RETURN_IF_ERROR(internal::ThawWeights(trainable, model));
  for (auto* names : {&model.parameters, &model.statistics}) {
    std::vector<std::string> kept;
    for (std::string& name : *names) {
      const int frozen = internal::BestMatch(freeze, name);
      const int trained = internal::BestMatch(trainable, name);
      if (frozen != trained) model.doubts.erase(name);
      (frozen > trained ? model.frozen : kept).push_back(std::move(name));
    }
    *names = std::move(kept);
  }
  // A lost parameter may be merged into one that is trained, as a teacher's is
  // into its student's, so a pattern that freezes it does not settle it.
  for (const auto& [name, match] : freeze) {
    if (lost.contains(name) && match != internal::kNamedInFull) continue;
    if (match > internal::BestMatch(trainable, name)) model.doubts.erase(name);
  }
  if (model.parameters.empty() && !choice.freeze.empty()) {
    return internal::InvalidArgument("`freeze` leaves no weight to train");
  }
  return model;
}

Model WithoutDefaults(Model model, const std::vector<std::string>& names) {
  std::set<std::string> given;
  for (const std::string& name : names) {
    const auto input = model.optional_inputs.extract(name);
    if (input.empty()) continue;
    given.insert(name);
    model.doubts.erase(name);
    model.forward.inputs.push_back(name);
    model.forward.declared[name] = input.mapped();
  }
  for (NetDef* net : {&model.init, &model.forward}) {
    std::erase_if(net->ops, [&](const OpDef& op) {
      return op.outputs.size() == 1 && given.contains(op.outputs[0]);
    });
  }
  for (auto* weights :
       {&model.parameters, &model.statistics, &model.frozen, &model.folded}) {
    std::erase_if(*weights,
                  [&](const auto& name) { return given.contains(name); });
  }
  std::erase_if(model.aliases, [&](const auto& alias) {
    return given.contains(alias.second);
  });
  return model;
}

}  // namespace stoker
