#include "nets/analysis/trip_count.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "nets/symbolic/polynomial.h"
#include "stoker/status.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// Exporters write the largest integer for a loop that has no limit.
constexpr int64_t kNoTripLimit = int64_t{1} << 62;

std::optional<Expr> OnlyValue(const std::optional<TensorSpec>& spec) {
  if (!spec || !spec->values || spec->values->size() != 1) return std::nullopt;
  return spec->values->front();
}

std::optional<Expr> OnlyValue(const NetSpecs& specs, const std::string& blob) {
  return OnlyValue(SpecIn(specs.blobs, blob));
}

// If `condition` is a conjunction of comparisons, returns their margins: the
// formulas that must all be positive for it to hold.
std::optional<std::vector<Expr>> MarginsOf(const Expr& condition) {
  const auto polynomial = Polynomial::Of(condition);
  std::set<Atom> comparisons;
  for (const auto& term : polynomial->terms) {
    comparisons.insert(term.first.begin(), term.first.end());
  }
  std::vector<Expr> margins;
  Expr conjunction = 1;
  for (const Atom& comparison : comparisons) {
    if (comparison.kind != Atom::Kind::kPositive) return std::nullopt;
    const Expr holds = Polynomial::FromAtom(comparison);
    const bool must_hold = condition * holds == condition;
    margins.push_back(must_hold ? comparison.a : 1 - comparison.a);
    conjunction = conjunction * (must_hold ? holds : 1 - holds);
  }
  return conjunction == condition ? std::optional(margins) : std::nullopt;
}

// Returns the loop's condition at the end of iteration `index`. That is known
// only if every carried value that it depends on is a counter, which changes by
// the same amount in each iteration.
std::optional<Expr> ConditionAfter(const ShapeContext& loop,
                                   const NetSpecs& body, const Expr& index) {
  const NetDef& graph = loop.op.Graph("body");
  TensorSpecs parameters;
  const auto new_symbol = [&](std::string_view what, size_t i) {
    return loop.UnknownSize(Cat(what, i)).ToString();
  };
  struct Carried {
    size_t place;
    // Symbols cannot be negative, so the value is written as plus - minus.
    std::string plus, minus;
  };
  std::vector<Carried> integers;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const auto spec = body.blobs.find(graph.inputs[i]);
    if (spec == body.blobs.end()) continue;
    TensorSpec& parameter = parameters[spec->first] = spec->second;
    if (i < 2 || !OnlyValue(parameter)) continue;
    const Carried& carried = integers.emplace_back(
        Carried{i, new_symbol("plus", i), new_symbol("minus", i)});
    parameter.values = {Expr::Symbol(carried.plus) -
                        Expr::Symbol(carried.minus)};
  }
  const NetSpecs specs = InferSubgraph(loop, "body", parameters);
  std::optional<Expr> condition = OnlyValue(specs, graph.outputs.at(0));
  if (!condition) return std::nullopt;

  // Only symbols in the loop's inputs are fixed. Those that the body
  // introduces, such as a size that depends on data, may vary between
  // iterations.
  std::set<std::string> fixed;
  for (const std::optional<TensorSpec>& input : loop.inputs) {
    if (!input) continue;
    std::vector<Expr> known = input->values.value_or(std::vector<Expr>());
    known.insert(known.end(), input->shape.begin(), input->shape.end());
    for (const Expr& expr : known) {
      for (std::string& name : expr.Symbols()) fixed.insert(std::move(name));
    }
  }
  const auto is_fixed = [&](const Expr& expr) {
    return std::ranges::all_of(expr.Symbols(), [&](const std::string& name) {
      return fixed.contains(name);
    });
  };
  Expr::Bindings counters;
  for (const Carried& carried : integers) {
    const auto start = OnlyValue(loop.inputs.at(carried.place));
    const auto next = OnlyValue(specs, graph.outputs.at(carried.place - 1));
    if (!start || !next) continue;
    const Expr step =
        *next - Expr::Symbol(carried.plus) + Expr::Symbol(carried.minus);
    if (!is_fixed(step)) continue;
    const Expr value = *start + index * step;
    const bool negative = value.number().value_or(0) < 0;
    counters[carried.plus] = negative ? 0 : value;
    counters[carried.minus] = negative ? 0 - value : 0;
  }
  condition = ValueOrThrow(condition->Substitute(counters));
  fixed.insert(index.ToString());
  return is_fixed(*condition) ? condition : std::nullopt;
}

std::optional<Expr> FirstCondition(const ShapeContext& loop) {
  if (loop.op.Has("first_condition")) {
    return OnlyValue(InferSubgraph(loop, "first_condition"),
                     loop.op.Graph("first_condition").outputs.at(0));
  }
  return loop.has_input(1) ? OnlyValue(loop.inputs[1]) : Expr(1);
}

bool HasCondition(const ShapeContext& loop) {
  return loop.op.Has("first_condition") ||
         (loop.op.inputs.size() > 1 && !loop.op.inputs[1].empty());
}

std::optional<Expr> DerivedTripCount(const ShapeContext& loop,
                                     const NetSpecs& body) {
  std::optional<Expr> most;
  if (!loop.op.inputs.empty() && !loop.op.inputs[0].empty()) {
    const std::optional<Expr> limit = OnlyValue(loop.inputs.at(0));
    if (!limit) return std::nullopt;
    if (limit->number().value_or(0) < kNoTripLimit) most = Expr::Max(*limit, 0);
  }
  if (!HasCondition(loop)) return most;
  std::optional<Expr> first = FirstCondition(loop);
  if (!first || *first == 0) return first;

  const Expr index = loop.UnknownSize("index");
  const std::optional<Expr> condition = ConditionAfter(loop, body, index);
  if (!condition) return std::nullopt;
  if (*condition == 0) return *first * Expr::Min(most.value_or(1), 1);
  const std::optional<std::vector<Expr>> margins = MarginsOf(*condition);
  if (!margins) return std::nullopt;

  std::optional<Expr> trips;
  std::vector<Expr> first_margins;  // The margins at iteration -1.
  for (const Expr& margin : *margins) {
    const Expr start = ValueOrThrow(margin.Substitute({{index.ToString(), 0}}));
    const auto fall = Expr::FloorDiv(start - margin, index).number();
    if (fall.value_or(0) <= 0 || start - index * *fall != margin) {
      return std::nullopt;
    }
    first_margins.push_back(start + *fall);
    const Expr until = Expr::FloorDiv(start + *fall - 1, *fall) + 1;
    trips = Expr::Min(trips.value_or(until), until);
  }
  if (!trips) return most ? std::optional(*first * *most) : std::nullopt;
  // If the same condition is tested before the first iteration, `trips` already
  // covers that test, and need not be multiplied by it.
  const std::optional<std::vector<Expr>> tested = MarginsOf(*first);
  const bool tested_first =
      tested && std::ranges::is_permutation(*tested, first_margins);
  const Expr count = Expr::Max(*trips, tested_first ? 0 : 1);
  return (tested_first ? 1 : *first) * Expr::Min(most.value_or(count), count);
}

}  // namespace

Expr TripCount(const ShapeContext& loop, const NetSpecs& body) {
  return DerivedTripCount(loop, body).value_or(loop.UnknownSize("iters"));
}

}  // namespace stoker::internal
