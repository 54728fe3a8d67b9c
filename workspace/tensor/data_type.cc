#include "stoker/data_type.h"

#include <array>

#include <absl/strings/str_join.h>

#include "workspace/base/errors.h"
#include "workspace/tensor/short_floats.h"

namespace stoker {
namespace {

constexpr std::array kTypeNames = {
    "bool",   "int8",   "int16",   "int32",    "int64",   "uint8",   "uint16",
    "uint32", "uint64", "float16", "bfloat16", "float32", "float64", "bytes"};

}  // namespace

Float16::Float16(float value) : bits(internal::HalfOfFloat(value)) {}

Float16::operator float() const { return internal::FloatOfHalf(bits); }

Bfloat16::Bfloat16(float value) : bits(internal::BfloatOfFloat(value)) {}

Bfloat16::operator float() const { return internal::FloatOfBfloat(bits); }

std::string_view DataTypeName(DataType type) {
  return kTypeNames.at(static_cast<size_t>(type));
}

absl::StatusOr<DataType> ParseDataType(std::string_view name) {
  for (size_t i = 0; i < kTypeNames.size(); ++i) {
    if (name == kTypeNames[i]) return static_cast<DataType>(i);
  }
  return internal::InvalidArgument("unknown type ", internal::Quoted(name),
                                   "; the types are ",
                                   absl::StrJoin(kTypeNames, ", "));
}

}  // namespace stoker
