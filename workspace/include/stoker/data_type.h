// The types of a tensor's values.

#ifndef STOKER_DATA_TYPE_H_
#define STOKER_DATA_TYPE_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include <absl/status/statusor.h>

namespace stoker {
#pragma GCC visibility push(default)

enum class DataType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kBytes,  // Each value is a byte string of any length.
};

// IEEE 754 half precision. Conversion from float rounds to nearest even.
struct Float16 {
  Float16() = default;
  explicit Float16(float value);
  explicit operator float() const;
  uint16_t bits;
};

// The upper half of a float. Conversion from float rounds to nearest even.
struct Bfloat16 {
  Bfloat16() = default;
  explicit Bfloat16(float value);
  explicit operator float() const;
  uint16_t bits;
};

// "float32", "uint8", "bytes" and so on.
std::string_view DataTypeName(DataType type);
absl::StatusOr<DataType> ParseDataType(std::string_view name);

// Bytes in one value; 1 for kBytes.
constexpr size_t DataTypeSize(DataType type) {
  constexpr uint8_t kSizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 1};
  return kSizes[static_cast<size_t>(type)];
}

template <typename T>
constexpr DataType DataTypeOf() {
  using Value = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<Value, bool>) {
    return DataType::kBool;
  } else if constexpr (std::is_integral_v<Value>) {
    static_assert(sizeof(Value) <= 8, "not a type that tensors hold");
    constexpr DataType kSmallest =
        std::is_signed_v<Value> ? DataType::kInt8 : DataType::kUint8;
    constexpr int kDoublings = sizeof(Value) == 8 ? 3 : sizeof(Value) / 2;
    return static_cast<DataType>(static_cast<int>(kSmallest) + kDoublings);
  } else if constexpr (std::is_same_v<Value, Float16>) {
    return DataType::kFloat16;
  } else if constexpr (std::is_same_v<Value, Bfloat16>) {
    return DataType::kBfloat16;
  } else if constexpr (std::is_same_v<Value, float>) {
    return DataType::kFloat32;
  } else {
    static_assert(std::is_same_v<Value, double>,
                  "not a type that tensors hold");
    return DataType::kFloat64;
  }
}

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_DATA_TYPE_H_
