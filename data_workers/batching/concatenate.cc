#include "data_workers/batching/concatenate.h"

#include <algorithm>
#include <cstring>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// A half-open run of elements, values or bytes.
struct Run {
  int64_t begin;
  int64_t end;
  int64_t size() const { return end - begin; }
};

Run ValuesOf(const Tensor& tensor, Run elements) {
  if (!tensor.is_ragged()) return elements;
  const std::span<const int64_t> offsets = tensor.list_offsets();
  return {offsets[elements.begin], offsets[elements.end]};
}

Run BytesOf(const Tensor& tensor, Run values) {
  if (tensor.type() == DataType::kBytes) {
    const std::span<const int64_t> offsets = tensor.string_offsets();
    return {offsets[values.begin], offsets[values.end]};
  }
  const auto width = static_cast<int64_t>(DataTypeSize(tensor.type()));
  return {values.begin * width, values.end * width};
}

// Writes a tensor from its first element to its last.
class Appender {
 public:
  explicit Appender(Tensor& out)
      : bytes_(static_cast<char*>(out.mutable_data())),
        list_ends_(out.is_ragged() ? out.mutable_list_offsets().data()
                                   : nullptr),
        string_ends_(out.type() == DataType::kBytes
                         ? out.mutable_string_offsets().data()
                         : nullptr),
        width_(DataTypeSize(out.type())) {}

  void Copy(const Tensor& from, Run elements) {
    const Run values = ValuesOf(from, elements);
    const Run bytes = BytesOf(from, values);
    if (list_ends_ != nullptr) {
      CopyOffsets(from.list_offsets(), elements, list_ends_);
    }
    if (string_ends_ != nullptr) {
      CopyOffsets(from.string_offsets(), values, string_ends_);
    }
    bytes_ = std::copy_n(static_cast<const char*>(from.data()) + bytes.begin,
                         bytes.size(), bytes_);
  }

  void Pad(int64_t elements) {
    int64_t*& ends = list_ends_ != nullptr ? list_ends_ : string_ends_;
    if (ends != nullptr) {
      std::fill_n(ends + 1, elements, *ends);
      ends += elements;
    } else {
      bytes_ = std::fill_n(bytes_, elements * width_, 0);
    }
  }

 private:
  static void CopyOffsets(std::span<const int64_t> from, Run run,
                          int64_t*& last) {
    const int64_t shift = *last - from[run.begin];
    for (int64_t i = run.begin + 1; i <= run.end; ++i)
      *++last = from[i] + shift;
  }

  char* bytes_;
  // The last offsets written.
  int64_t* list_ends_;
  int64_t* string_ends_;
  const size_t width_;
};

// A tensor seen as slabs, one for each index of the axes before the batch axis,
// in each of which a sample is a run of elements.
struct Slabs {
  Slabs(const Tensor& tensor, int batch_axis) : axis(batch_axis) {
    for (int i = 0; i < axis; ++i) count *= tensor.dim(i);
    for (int i = axis + 1; i < tensor.rank(); ++i) per_sample *= tensor.dim(i);
  }

  Run ElementsOf(const TensorRows& part, int64_t slab) const {
    const int64_t row = slab * part.tensor->shape()[axis] + part.begin;
    return {row * per_sample, (row + part.count) * per_sample};
  }

  int axis;
  int64_t count = 1;
  int64_t per_sample = 1;
};

}  // namespace

absl::Status CheckJoinable(std::span<const TensorRows> parts, int axis,
                           std::string_view name) {
  const Tensor& first = *parts[0].tensor;
  for (const TensorRows& part : parts) {
    const Tensor& other = *part.tensor;
    if (&other == &first ||
        (other.type() == first.type() && other.rank() == first.rank() &&
         other.is_ragged() == first.is_ragged() &&
         SameButForAxis(other.shape(), first.shape(), axis))) {
      continue;
    }
    return InvalidArgument("blob ", Quoted(name), " cannot have samples of ",
                           first.Describe(), " and of ", other.Describe(),
                           " in one batch");
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorLayout> ConcatenatedLayout(
    std::span<const TensorRows> parts, int axis, int64_t padding) {
  const Tensor& first = *parts[0].tensor;
  const Slabs slabs(first, axis);
  TensorLayout layout{first.type(), first.shape(), first.is_ragged()};
  const bool uneven = layout.ragged || layout.type == DataType::kBytes;
  layout.shape[axis] = padding;
  for (const TensorRows& part : parts) {
    if (!part.tensor->device().is_cpu()) {
      return FailedPrecondition("a tensor on ",
                                part.tensor->device().ToString(),
                                " cannot be rebatched");
    }
    layout.shape[axis] += part.count;
    for (int64_t slab = 0; uneven && slab < slabs.count; ++slab) {
      const Run values = ValuesOf(*part.tensor, slabs.ElementsOf(part, slab));
      layout.list_values += values.size();
      layout.string_bytes += BytesOf(*part.tensor, values).size();
    }
  }
  return layout;
}

void Concatenate(std::span<const TensorRows> parts, int axis, int64_t padding,
                 Tensor& out) {
  const Slabs slabs(out, axis);
  Appender appender(out);
  for (int64_t slab = 0; slab < slabs.count; ++slab) {
    for (const TensorRows& part : parts) {
      appender.Copy(*part.tensor, slabs.ElementsOf(part, slab));
    }
    appender.Pad(padding * slabs.per_sample);
  }
}

}  // namespace stoker::internal
