// A CostReport's symbols, and binding them.

#include <algorithm>
#include <set>
#include <utility>

#include "nets/cost/cost_fields.h"
#include "stoker/cost.h"
#include "stoker/status.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace {

// `Report` is CostReport, const or not.
template <typename Report, typename Visit>
void ForEachFormula(Report& report, Visit visit) {
  visit(report.peak_footprint);
  visit(report.io_bytes);
  for (const internal::CostField& field : internal::kCostFields) {
    visit(report.totals.*field.member);
    for (auto& op : report.operators) visit(op.cost.*field.member);
  }
  for (auto& op : report.operators) {
    visit(op.runs);
    for (auto* blobs : {&op.inputs, &op.outputs}) {
      for (auto& blob : *blobs) {
        if (blob.spec.has_value())
          std::ranges::for_each(blob.spec->shape, visit);
      }
    }
  }
}

absl::Status CheckNoSizeIsNegative(const OperatorReport& op) {
  if (op.runs == 0) return absl::OkStatus();
  for (const BlobReport& blob : op.outputs) {
    for (const Expr& size : blob.spec.value_or(TensorSpec()).shape) {
      if (size.ToDouble().value_or(0) >= 0) continue;
      return internal::InvalidArgument("with those sizes, ",
                                       internal::Quoted(op.name),
                                       " would write ", blob.spec->Describe());
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool CostReport::partial() const {
  return !std::ranges::all_of(operators, &std::string::empty,
                              &OperatorReport::problem);
}

std::vector<std::string> CostReport::Symbols() const {
  std::set<std::string> names;
  ForEachFormula(*this, [&](const Expr& formula) {
    for (std::string& name : formula.Symbols()) names.insert(std::move(name));
  });
  return {names.begin(), names.end()};
}

absl::StatusOr<CostReport> CostReport::Bind(
    const Expr::Bindings& bindings) const {
  const std::vector<std::string> symbols = Symbols();
  for (const auto& binding : bindings) {
    if (std::ranges::binary_search(symbols, binding.first)) continue;
    return internal::InvalidArgument(
        "there is no size named ", internal::Quoted(binding.first),
        "; the net has ", internal::QuotedList(symbols));
  }
  CostReport bound = *this;
  STOKER_RETURN_IF_ERROR(internal::CallCatching([&] {
    ForEachFormula(bound, [&](Expr& formula) {
      formula = ValueOrThrow(formula.Substitute(bindings));
    });
    return absl::OkStatus();
  }));
  for (const OperatorReport& op : bound.operators) {
    STOKER_RETURN_IF_ERROR(CheckNoSizeIsNegative(op));
  }
  return bound;
}

}  // namespace stoker
