// What the analysis of costs and the writers of its reports share.

#ifndef STOKER_NETS_COST_COST_FIELDS_H_
#define STOKER_NETS_COST_COST_FIELDS_H_

#include <array>
#include <string>
#include <string_view>

#include "stoker/cost.h"

namespace stoker::internal {

struct CostField {
  std::string_view name;
  Expr Cost::*member;
};

inline constexpr std::array<CostField, 5> kCostFields = {
    {{"parameters", &Cost::parameters},
     {"flops", &Cost::flops},
     {"matmul_conv_flops", &Cost::matmul_conv_flops},
     {"bytes_accessed", &Cost::bytes_accessed},
     {"footprint", &Cost::footprint}}};

inline std::string BlobText(const BlobReport& blob) {
  return blob.spec.has_value() ? blob.spec->Describe() : "?";
}

template <typename Combine>
Cost CombineCosts(Cost a, const Cost& b, Combine combine) {
  for (const CostField& field : kCostFields) {
    a.*field.member = combine(a.*field.member, b.*field.member);
  }
  return a;
}

}  // namespace stoker::internal

#endif  // STOKER_NETS_COST_COST_FIELDS_H_
