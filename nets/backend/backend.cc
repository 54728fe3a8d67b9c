#include "stoker/backend.h"

#include "nets/backend/shapes.h"

namespace stoker {

DataType WideType(DataType type) {
  if (type == DataType::kFloat64 || type == DataType::kUint64) return type;
  return internal::IsFloating(type) ? DataType::kFloat32 : DataType::kInt64;
}

DataType MapType(const MapArgs& args) {
  std::optional<DataType> common;
  for (const Tensor* input : {args.a, args.b, args.c}) {
    if (input == nullptr || input->type() == DataType::kBool) continue;
    const DataType wide = WideType(input->type());
    if (common.value_or(wide) != wide) return DataType::kFloat64;
    common = wide;
  }
  return common.value_or(DataType::kInt64);
}

}  // namespace stoker
