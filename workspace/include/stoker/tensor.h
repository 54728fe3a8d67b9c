// An array of values of one type, in row-major order, on a device.

#ifndef STOKER_TENSOR_H_
#define STOKER_TENSOR_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/data_type.h"
#include "stoker/memory.h"
#include "stoker/status.h"

namespace stoker {
#pragma GCC visibility push(default)

using Shape = absl::InlinedVector<int64_t, 6>;

std::string ShapeToString(const Shape& shape);  // "[32, 16]".

// How much a tensor holds. Dense numbers need only `type` and `shape`.
struct TensorLayout {
  DataType type = DataType::kFloat32;
  Shape shape;
  bool ragged = false;       // Each element is a list of values.
  int64_t list_values = 0;   // If ragged: the values in all lists together.
  int64_t string_bytes = 0;  // For kBytes: the bytes in all strings together.

  // "float32 [32, 16]", "lists of int64 [8]".
  std::string Describe() const;
};

// A shared handle: copies see the same memory, and Clone makes a real copy.
// Handles may be used from different threads, but writing the values needs the
// caller's own ordering. Spans and views of the values are valid while a handle
// lives, so do not take one from a temporary.
//
// `shape` counts elements. An element is one value or, in a ragged tensor, a
// list of values. A value is a number or, for kBytes, a byte string. Lists and
// strings lie end to end, and are found through offsets.
//
// Calls that return no Status throw Error on a wrong type, index or device,
// and on lack of memory.
class Tensor {
 public:
  // float32 [0].
  Tensor() = default;

  // Uninitialised memory from `pool`, or from the heap if that is null.
  static absl::StatusOr<Tensor> Allocate(DataType type, const Shape& shape,
                                         MemoryPool* pool = nullptr);
  static Tensor Zeros(DataType type, const Shape& shape,
                      MemoryPool* pool = nullptr);

  // Copies of the given values.
  template <typename T>
  static Tensor FromValues(const Shape& shape, const std::vector<T>& values);
  static Tensor FromStrings(const std::vector<std::string_view>& strings,
                            MemoryPool* pool = nullptr);
  // A ragged tensor of `lengths.size()` lists, which share the dense `values`
  // (numbers or strings) in order.
  static absl::StatusOr<Tensor> FromLists(const Tensor& values,
                                          std::span<const int64_t> lengths,
                                          MemoryPool* pool = nullptr);

  // Dense numbers in `buffer`, from `byte_offset` on, without a copy.
  static absl::StatusOr<Tensor> FromBuffer(DataType type, const Shape& shape,
                                           Buffer buffer,
                                           size_t byte_offset = 0);
  // The caller's host memory, without a copy; read-only if T is const. See
  // Buffer::Wrap for `release`.
  template <typename T>
  static absl::StatusOr<Tensor> Wrap(std::span<T> values, const Shape& shape,
                                     std::function<void()> release = nullptr);

  // Makes this handle a writable, uninitialised tensor. It keeps its memory if
  // that is from `pool`, fits, and has no other handle. On failure it is empty.
  absl::Status Reallocate(DataType type, const Shape& shape, MemoryPool* pool);
  // The same for lists and strings, whose offsets the caller then fills in.
  absl::Status Reallocate(const TensorLayout& layout, MemoryPool* pool);

  absl::StatusOr<Tensor> Clone(MemoryPool* pool = nullptr) const;
  // The same memory under another shape with as many elements.
  absl::StatusOr<Tensor> Reshaped(const Shape& shape) const;
  // Forbids writing through this handle and copies made from it.
  void MakeReadOnly() { read_only_ = true; }

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t dim(int axis) const {
    if (axis < 0 || axis >= rank()) ThrowNoAxis(axis);
    return shape_[axis];
  }
  int64_t num_elements() const { return num_elements_; }
  int64_t num_values() const { return num_values_; }
  bool is_ragged() const { return ragged_; }
  bool is_read_only() const { return read_only_; }
  Device device() const { return values_.device(); }
  const Buffer& buffer() const { return values_; }
  TensorLayout layout() const;
  // The size of the values, without offsets.
  size_t num_bytes() const { return num_bytes_; }
  std::string Describe() const { return layout().Describe(); }

  // All numbers, on the host; those of a ragged tensor lie end to end.
  template <typename T>
  std::span<const T> Span() const {
    if (!Holds(DataTypeOf<T>())) throw Error(AccessError(DataTypeOf<T>()));
    return {static_cast<const T*>(data_), static_cast<size_t>(num_values_)};
  }
  template <typename T>
  absl::StatusOr<std::span<const T>> TrySpan() const {
    if (!Holds(DataTypeOf<T>())) return AccessError(DataTypeOf<T>());
    return Span<T>();
  }
  template <typename T>
  std::span<T> MutableSpan() {
    const size_t size = Span<T>().size();
    return {static_cast<T*>(mutable_data()), size};
  }
  template <typename T>
  absl::StatusOr<std::span<T>> TryMutableSpan() {
    if (!Holds(DataTypeOf<T>())) return AccessError(DataTypeOf<T>());
    if (read_only_) return ReadOnlyError();
    return MutableSpan<T>();
  }

  // Value `index` of a kBytes tensor.
  std::string_view String(int64_t index) const;
  // Element `index` of a ragged tensor of numbers.
  template <typename T>
  std::span<const T> List(int64_t index) const {
    const auto [begin, end] = ListRange(index);
    return Span<T>().subspan(begin, end - begin);
  }
  // The values that element `index` of a ragged tensor spans: [first, second).
  std::pair<int64_t, int64_t> ListRange(int64_t index) const;

  // Where each list starts among the values, and each string among the bytes,
  // with the total at the end. Empty if the tensor has no lists, or no strings.
  std::span<const int64_t> list_offsets() const;
  std::span<const int64_t> string_offsets() const;
  std::span<int64_t> mutable_list_offsets();
  std::span<int64_t> mutable_string_offsets();

  // The values' address on device(), whatever their type.
  const void* data() const { return data_; }
  void* mutable_data() {
    if (read_only_) throw Error(ReadOnlyError());
    return data_;
  }

 private:
  bool Holds(DataType type) const {
    return type == type_ && values_.device().is_cpu();
  }
  absl::Status AccessError(DataType wanted) const;
  absl::Status ReadOnlyError() const;
  [[noreturn]] void ThrowNoAxis(int axis) const;
  absl::Status CheckCount(size_t given) const;
  absl::Status SetLayout(DataType type, const Shape& shape, bool ragged,
                         int64_t list_values, int64_t string_bytes);
  // Finishes Reallocate, given the result of SetLayout.
  absl::Status TakeMemory(absl::Status status, MemoryPool* pool);

  void* data_ = nullptr;
  int64_t num_elements_ = 0;
  int64_t num_values_ = 0;
  size_t num_bytes_ = 0;
  DataType type_ = DataType::kFloat32;
  bool ragged_ = false;
  bool read_only_ = false;
  Buffer values_;
  Buffer list_offsets_;
  Buffer string_offsets_;
  Shape shape_ = {0};
};

using NamedTensors = std::map<std::string, Tensor, std::less<>>;

template <typename T>
Tensor Tensor::FromValues(const Shape& shape, const std::vector<T>& values) {
  Tensor tensor = ValueOrThrow(Allocate(DataTypeOf<T>(), shape));
  if (absl::Status status = tensor.CheckCount(values.size()); !status.ok()) {
    throw Error(std::move(status));
  }
  std::copy(values.begin(), values.end(), tensor.MutableSpan<T>().begin());
  return tensor;
}

template <typename T>
absl::StatusOr<Tensor> Tensor::Wrap(std::span<T> values, const Shape& shape,
                                    std::function<void()> release) {
  absl::StatusOr<Tensor> tensor = FromBuffer(
      DataTypeOf<T>(), shape,
      Buffer::Wrap(const_cast<std::remove_const_t<T>*>(values.data()),
                   values.size_bytes(), Device(), std::move(release)));
  if (!tensor.ok()) return tensor;
  if (absl::Status status = tensor->CheckCount(values.size()); !status.ok()) {
    return status;
  }
  if (std::is_const_v<T>) tensor->MakeReadOnly();
  return tensor;
}

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_TENSOR_H_
