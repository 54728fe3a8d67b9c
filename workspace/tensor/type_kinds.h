// Which types are integers, and which are floating-point numbers.

#ifndef STOKER_WORKSPACE_TENSOR_TYPE_KINDS_H_
#define STOKER_WORKSPACE_TENSOR_TYPE_KINDS_H_

#include "stoker/data_type.h"

namespace stoker::internal {

inline bool IsInteger(DataType type) {
  return type >= DataType::kInt8 && type <= DataType::kUint64;
}

inline bool IsFloating(DataType type) {
  return type >= DataType::kFloat16 && type <= DataType::kFloat64;
}

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_TENSOR_TYPE_KINDS_H_
