#include "stoker/tensor.h"

#include <cstring>
#include <memory>

#include <absl/strings/str_join.h>

#include "workspace/base/errors.h"

namespace stoker {
namespace {

using internal::Cat;
using internal::InvalidArgument;

// Far beyond any memory, yet safe to multiply by the size of a value.
constexpr int64_t kMostElements = int64_t{1} << 56;

// Returns -1 if a dimension is negative, or if those that are not zero multiply
// to more than kMostElements.
int64_t CountElements(const Shape& shape) {
  int64_t product = 1;
  bool empty = false;
  for (const int64_t dim : shape) {
    empty = empty || dim == 0;
    if (dim < 0 ||
        __builtin_mul_overflow(product, std::max<int64_t>(dim, 1), &product) ||
        product > kMostElements) {
      return -1;
    }
  }
  return empty ? 0 : product;
}

// Faster than ==, which calls memcmp for these few numbers.
inline bool SameShape(const Shape& a, const Shape& b) {
  return std::ranges::equal(std::span(a.data(), a.size()),
                            std::span(b.data(), b.size()),
                            [](int64_t x, int64_t y) { return x == y; });
}

// Makes `buffer` hold at least `bytes`. Its memory is reused only if it is not
// far too large, so that a small tensor never pins a large buffer.
absl::Status Provide(Buffer& buffer, size_t bytes, MemoryPool* pool) {
  if (pool != nullptr && buffer.IsReusableIn(*pool) &&
      bytes <= buffer.capacity() &&
      buffer.capacity() <= 2 * bytes + kAlignment) {
    return absl::OkStatus();
  }
  buffer = Buffer();
  STOKER_ASSIGN_OR_RETURN(buffer, pool != nullptr ? pool->Allocate(bytes)
                                                  : Buffer::FromHeap(bytes));
  return absl::OkStatus();
}

absl::Status ProvideOffsets(Buffer& buffer, bool needed, int64_t count,
                            MemoryPool* pool) {
  if (needed) return Provide(buffer, (count + 1) * sizeof(int64_t), pool);
  buffer = Buffer();
  return absl::OkStatus();
}

std::span<int64_t> OffsetsIn(const Buffer& buffer, int64_t count) {
  if (buffer.data() == nullptr) return {};
  return {static_cast<int64_t*>(buffer.data()), static_cast<size_t>(count) + 1};
}

void CheckIndex(int64_t index, int64_t count, const Tensor& tensor) {
  if (index < 0 || index >= count) {
    throw Error(InvalidArgument("index ", index, " is outside a tensor of ",
                                tensor.Describe()));
  }
}

}  // namespace

std::string ShapeToString(const Shape& shape) {
  return Cat("[", absl::StrJoin(shape, ", "), "]");
}

absl::StatusOr<Tensor> Tensor::Allocate(DataType type, const Shape& shape,
                                        MemoryPool* pool) {
  Tensor tensor;
  STOKER_RETURN_IF_ERROR(tensor.Reallocate(type, shape, pool));
  return tensor;
}

Tensor Tensor::Zeros(DataType type, const Shape& shape, MemoryPool* pool) {
  Tensor tensor = ValueOrThrow(Allocate(type, shape, pool));
  if (!tensor.device().is_cpu()) throw Error(tensor.AccessError(type));
  std::memset(tensor.data_, 0, tensor.num_bytes_);
  return tensor;
}

Tensor Tensor::FromStrings(const std::vector<std::string_view>& strings,
                           MemoryPool* pool) {
  TensorLayout layout{DataType::kBytes, {std::ssize(strings)}};
  for (const std::string_view string : strings) {
    layout.string_bytes += std::ssize(string);
  }
  Tensor tensor;
  if (absl::Status status = tensor.Reallocate(layout, pool); !status.ok()) {
    throw Error(std::move(status));
  }
  const std::span<int64_t> offsets = tensor.mutable_string_offsets();
  for (size_t i = 0; i < strings.size(); ++i) {
    std::copy(strings[i].begin(), strings[i].end(),
              static_cast<char*>(tensor.data_) + offsets[i]);
    offsets[i + 1] = offsets[i] + std::ssize(strings[i]);
  }
  return tensor;
}

absl::StatusOr<Tensor> Tensor::FromLists(const Tensor& values,
                                         std::span<const int64_t> lengths,
                                         MemoryPool* pool) {
  if (values.ragged_) {
    return InvalidArgument("lists cannot be made of ", values.Describe());
  }
  Tensor lists = values;
  lists.ragged_ = true;
  lists.num_elements_ = std::ssize(lengths);
  lists.shape_ = {lists.num_elements_};
  STOKER_RETURN_IF_ERROR(
      ProvideOffsets(lists.list_offsets_, true, lists.num_elements_, pool));
  const std::span<int64_t> offsets =
      OffsetsIn(lists.list_offsets_, lists.num_elements_);
  offsets[0] = 0;
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i] < 0 || lengths[i] > values.num_values_ - offsets[i]) {
      return InvalidArgument("list ", i, " has length ", lengths[i], ", but ",
                             values.num_values_ - offsets[i],
                             " values are left");
    }
    offsets[i + 1] = offsets[i] + lengths[i];
  }
  if (offsets.back() != values.num_values_) {
    return InvalidArgument("the lengths add up to ", offsets.back(),
                           ", but there are ", values.num_values_, " values");
  }
  return lists;
}

absl::StatusOr<Tensor> Tensor::FromBuffer(DataType type, const Shape& shape,
                                          Buffer buffer, size_t byte_offset) {
  if (type == DataType::kBytes) {
    return InvalidArgument("a buffer alone cannot hold strings; use uint8");
  }
  Tensor tensor;
  STOKER_RETURN_IF_ERROR(tensor.SetLayout(type, shape, false, 0, 0));
  if (byte_offset > buffer.capacity() ||
      tensor.num_bytes_ > buffer.capacity() - byte_offset) {
    return InvalidArgument(tensor.Describe(), " needs ", tensor.num_bytes_,
                           " bytes from offset ", byte_offset,
                           ", but the memory has ", buffer.capacity());
  }
  tensor.data_ = static_cast<char*>(buffer.data()) + byte_offset;
  if (reinterpret_cast<uintptr_t>(tensor.data_) % DataTypeSize(type) != 0) {
    return InvalidArgument("the memory is not aligned for ",
                           DataTypeName(type));
  }
  tensor.values_ = std::move(buffer);
  return tensor;
}

absl::Status Tensor::Reallocate(DataType type, const Shape& shape,
                                MemoryPool* pool) {
  return TakeMemory(SetLayout(type, shape, false, 0, 0), pool);
}

absl::Status Tensor::Reallocate(const TensorLayout& layout, MemoryPool* pool) {
  return TakeMemory(SetLayout(layout.type, layout.shape, layout.ragged,
                              layout.list_values, layout.string_bytes),
                    pool);
}

absl::Status Tensor::SetLayout(DataType type, const Shape& shape, bool ragged,
                               int64_t list_values, int64_t string_bytes) {
  const int64_t elements = CountElements(shape);
  if (elements < 0 || std::min(list_values, string_bytes) < 0 ||
      std::max(list_values, string_bytes) > kMostElements) {
    return InvalidArgument("a tensor of shape ", ShapeToString(shape),
                           " has a size that is negative or too large");
  }
  type_ = type;
  if (!SameShape(shape_, shape)) shape_ = shape;
  ragged_ = ragged;
  read_only_ = false;
  num_elements_ = elements;
  num_values_ = ragged ? list_values : elements;
  num_bytes_ = type == DataType::kBytes ? string_bytes
                                        : num_values_ * DataTypeSize(type);
  return absl::OkStatus();
}

absl::Status Tensor::TakeMemory(absl::Status status, MemoryPool* pool) {
  const bool strings = type_ == DataType::kBytes;
  const bool offsets = ragged_ || strings;
  if (status.ok() && offsets && pool != nullptr && !pool->device().is_cpu()) {
    status = InvalidArgument(Describe(), " can live on the host only");
  }
  if (status.ok()) status = Provide(values_, num_bytes_, pool);
  if (status.ok() && (offsets || list_offsets_.data() != nullptr ||
                      string_offsets_.data() != nullptr)) {
    status = ProvideOffsets(list_offsets_, ragged_, num_elements_, pool);
    status.Update(ProvideOffsets(string_offsets_, strings, num_values_, pool));
  }
  if (!status.ok()) {
    *this = Tensor();
    return status;
  }
  data_ = values_.data();
  if (offsets) {
    // Until the caller fills them in, every list and string is empty.
    for (const std::span<int64_t> zeroed :
         {mutable_list_offsets(), mutable_string_offsets()}) {
      std::fill(zeroed.begin(), zeroed.end(), 0);
    }
  }
  return status;
}

absl::StatusOr<Tensor> Tensor::Clone(MemoryPool* pool) const {
  Tensor copy;
  STOKER_RETURN_IF_ERROR(copy.Reallocate(layout(), pool));
  if (!device().is_cpu()) return AccessError(type_);
  if (!copy.device().is_cpu()) return copy.AccessError(type_);
  if (num_bytes_ > 0) std::memcpy(copy.data_, data_, num_bytes_);
  std::copy_n(list_offsets().begin(), list_offsets().size(),
              copy.mutable_list_offsets().begin());
  std::copy_n(string_offsets().begin(), string_offsets().size(),
              copy.mutable_string_offsets().begin());
  return copy;
}

absl::StatusOr<Tensor> Tensor::Reshaped(const Shape& shape) const {
  if (CountElements(shape) != num_elements_) {
    return InvalidArgument(Describe(), " cannot take the shape ",
                           ShapeToString(shape));
  }
  Tensor view = *this;
  view.shape_ = shape;
  return view;
}

TensorLayout Tensor::layout() const {
  return {type_, shape_, ragged_, ragged_ ? num_values_ : 0,
          type_ == DataType::kBytes ? static_cast<int64_t>(num_bytes_) : 0};
}

std::string TensorLayout::Describe() const {
  return Cat(ragged ? "lists of " : "", DataTypeName(type), " ",
             ShapeToString(shape));
}

std::string_view Tensor::String(int64_t index) const {
  if (type_ != DataType::kBytes) throw Error(AccessError(DataType::kBytes));
  CheckIndex(index, num_values_, *this);
  const std::span<const int64_t> offsets = string_offsets();
  return {static_cast<const char*>(data_) + offsets[index],
          static_cast<size_t>(offsets[index + 1] - offsets[index])};
}

std::pair<int64_t, int64_t> Tensor::ListRange(int64_t index) const {
  if (!ragged_) {
    throw Error(
        InvalidArgument("the tensor holds ", Describe(), ", not lists"));
  }
  CheckIndex(index, num_elements_, *this);
  return {list_offsets()[index], list_offsets()[index + 1]};
}

std::span<const int64_t> Tensor::list_offsets() const {
  return OffsetsIn(list_offsets_, num_elements_);
}

std::span<const int64_t> Tensor::string_offsets() const {
  return OffsetsIn(string_offsets_, num_values_);
}

std::span<int64_t> Tensor::mutable_list_offsets() {
  if (read_only_) throw Error(ReadOnlyError());
  return OffsetsIn(list_offsets_, num_elements_);
}

std::span<int64_t> Tensor::mutable_string_offsets() {
  if (read_only_) throw Error(ReadOnlyError());
  return OffsetsIn(string_offsets_, num_values_);
}

absl::Status Tensor::AccessError(DataType wanted) const {
  if (wanted != type_) {
    return InvalidArgument("the tensor holds ", Describe(), ", not ",
                           DataTypeName(wanted));
  }
  return internal::FailedPrecondition("the tensor of ", Describe(), " is on ",
                                      device().ToString(), ", not the host");
}

void Tensor::ThrowNoAxis(int axis) const {
  throw Error(
      InvalidArgument("the tensor of ", Describe(), " has no axis ", axis));
}

absl::Status Tensor::ReadOnlyError() const {
  return internal::FailedPrecondition("the tensor of ", Describe(),
                                      " is read-only; write to a Clone()");
}

absl::Status Tensor::CheckCount(size_t given) const {
  if (given == static_cast<size_t>(num_values_)) return absl::OkStatus();
  return InvalidArgument(Describe(), " needs ", num_values_, " values, not ",
                         given);
}

}  // namespace stoker
