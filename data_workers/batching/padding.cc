#include "data_workers/batching/padding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <optional>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

using PadBytes = std::array<char, sizeof(uint64_t)>;

template <typename T>
PadBytes PadBytesOf(T value) {
  PadBytes bytes = {};
  std::memcpy(bytes.data(), &value, sizeof(value));
  return bytes;
}

// Returns the bytes of `value` as a `type`, if that can hold it. The host is
// little-endian.
std::optional<PadBytes> PadBytesFor(DataType type, double value) {
  const auto single = static_cast<float>(value);
  if (type == DataType::kFloat64) return PadBytesOf(value);
  if (type == DataType::kFloat32) return PadBytesOf(single);
  if (type == DataType::kFloat16) return PadBytesOf(Float16(single));
  if (type == DataType::kBfloat16) return PadBytesOf(Bfloat16(single));
  const bool is_signed = type >= DataType::kInt8 && type <= DataType::kInt64;
  const int bits =
      type == DataType::kBool ? 1 : 8 * static_cast<int>(DataTypeSize(type));
  const double past = std::ldexp(1, is_signed ? bits - 1 : bits);
  if (value != std::floor(value) || value >= past ||
      value < (is_signed ? -past : 0)) {
    return std::nullopt;
  }
  return is_signed ? PadBytesOf(static_cast<int64_t>(value))
                   : PadBytesOf(static_cast<uint64_t>(value));
}

// Calls `visit(tensor, first value, values)` for each list.
template <typename Visit>
void ForEachList(std::span<const TensorRows> parts, Visit visit) {
  for (const TensorRows& part : parts) {
    const std::span<const int64_t> offsets = part.tensor->list_offsets();
    for (int64_t row = part.begin; row < part.begin + part.count; ++row) {
      visit(*part.tensor, offsets[row], offsets[row + 1] - offsets[row]);
    }
  }
}

template <typename T>
bool HasZeroAmong(const Tensor& lists, int64_t begin, int64_t end) {
  const T* const values = static_cast<const T*>(lists.data());
  return std::find(values + begin, values + end, 0) != values + end;
}

bool HasIntegerZero(const Tensor& lists, int64_t begin, int64_t end) {
  switch (lists.type()) {
    case DataType::kInt8:
    case DataType::kUint8:
      return HasZeroAmong<uint8_t>(lists, begin, end);
    case DataType::kInt16:
    case DataType::kUint16:
      return HasZeroAmong<uint16_t>(lists, begin, end);
    case DataType::kInt32:
    case DataType::kUint32:
      return HasZeroAmong<uint32_t>(lists, begin, end);
    case DataType::kInt64:
    case DataType::kUint64:
      return HasZeroAmong<uint64_t>(lists, begin, end);
    default:
      return false;
  }
}

}  // namespace

absl::Status CheckZeroIsFree(const Tensor& lists, int64_t begin, int64_t end,
                             std::string_view blob) {
  if (!HasIntegerZero(lists, begin, end)) return absl::OkStatus();
  return InvalidArgument(
      "a list of blob ", Quoted(blob),
      " holds a 0, which could not be told from the padding; set option ", blob,
      ".pad_value (PadOptions::value) to a number that no list holds, or to 0 "
      "if 0 stands for padding or you mask by the lengths");
}

absl::Status FillWithPadding(double value, std::string_view blob, Tensor& out) {
  const std::optional<PadBytes> one = PadBytesFor(out.type(), value);
  if (!one.has_value()) {
    return InvalidArgument("cannot pad blob ", Quoted(blob), " with ", value,
                           ", which is no ", DataTypeName(out.type()));
  }
  char* bytes = static_cast<char*>(out.mutable_data());
  const size_t width = DataTypeSize(out.type());
  const size_t size = out.num_bytes();
  if (size > 0) std::memcpy(bytes, one->data(), width);
  for (size_t done = width; done < size; done *= 2) {
    std::memcpy(bytes + done, bytes, std::min(done, size - done));
  }
  return absl::OkStatus();
}

absl::Status PadToLongest(std::span<const TensorRows> parts,
                          int64_t blank_samples, const PadOptions& options,
                          MemoryPool& pool, Tensor& out, Tensor* lengths) {
  const Tensor& first = *parts[0].tensor;
  if (!first.is_ragged() || first.rank() != 1 ||
      first.type() == DataType::kBytes || !first.device().is_cpu()) {
    return InvalidArgument("cannot pad blob ", Quoted(options.blob),
                           ", which is ", first.Describe(),
                           "; that needs one list of numbers a sample");
  }
  for (const TensorRows& part : parts) {
    if (options.value.has_value()) break;
    const std::span<const int64_t> offsets = part.tensor->list_offsets();
    STOKER_RETURN_IF_ERROR(CheckZeroIsFree(*part.tensor, offsets[part.begin],
                                           offsets[part.begin + part.count],
                                           options.blob));
  }
  int64_t samples = blank_samples;
  int64_t steps = 1;
  ForEachList(parts,
              [&](const Tensor& /*from*/, int64_t /*begin*/, int64_t length) {
                ++samples;
                steps = std::max(steps, length);
              });
  steps +=
      (options.multiple_of - steps % options.multiple_of) % options.multiple_of;
  STOKER_RETURN_IF_ERROR(out.Reallocate(
      first.type(),
      options.time_major ? Shape{steps, samples} : Shape{samples, steps},
      &pool));
  std::span<int64_t> each_length;
  if (lengths != nullptr) {
    STOKER_RETURN_IF_ERROR(
        lengths->Reallocate(DataType::kInt64, {samples}, &pool));
    each_length = lengths->MutableSpan<int64_t>();
    std::ranges::fill(each_length, 0);
    lengths->MakeReadOnly();
  }

  const size_t width = DataTypeSize(first.type());
  STOKER_RETURN_IF_ERROR(
      FillWithPadding(options.value.value_or(0), options.blob, out));
  char* to = static_cast<char*>(out.mutable_data());
  int64_t sample = 0;
  ForEachList(parts, [&](const Tensor& from, int64_t begin, int64_t length) {
    const char* values = static_cast<const char*>(from.data()) + begin * width;
    const int64_t start = options.side == Side::kFront ? steps - length : 0;
    if (!options.time_major) {
      std::copy_n(values, length * width,
                  to + (sample * steps + start) * width);
    }
    for (int64_t i = 0; options.time_major && i < length; ++i) {
      std::memcpy(to + ((start + i) * samples + sample) * width,
                  values + i * width, width);
    }
    if (lengths != nullptr) each_length[sample] = length;
    ++sample;
  });
  return absl::OkStatus();
}

}  // namespace stoker::internal
