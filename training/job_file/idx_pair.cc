#include "training/job_file/idx_pair.h"

#include <span>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

template <typename T>
Tensor AsInt64(const Tensor& labels) {
  const std::span<const T> values = labels.Span<T>();
  return Tensor::FromValues<int64_t>({labels.dim(0)},
                                     {values.begin(), values.end()});
}

}  // namespace

absl::StatusOr<Tensor> WidenLabels(const Tensor& labels) {
  if (labels.num_elements() == labels.dim(0)) {
    const DataType type = labels.type();
    if (type == DataType::kUint8) return AsInt64<uint8_t>(labels);
    if (type == DataType::kInt8) return AsInt64<int8_t>(labels);
    if (type == DataType::kInt16) return AsInt64<int16_t>(labels);
    if (type == DataType::kInt32) return AsInt64<int32_t>(labels);
  }
  return InvalidArgument("it must hold one integer for each sample, but holds ",
                         labels.Describe());
}

absl::Status CheckLabelRange(const Tensor& labels, int64_t classes) {
  const std::span<const int64_t> values = labels.Span<int64_t>();
  for (size_t sample = 0; sample < values.size(); ++sample) {
    if (values[sample] < 0 || values[sample] >= classes) {
      return InvalidArgument("it gives sample ", sample, " the label ",
                             values[sample], ", but the last layer has ",
                             classes, " outputs, for the labels 0 to ",
                             classes - 1);
    }
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
