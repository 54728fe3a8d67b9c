#include "training/job_file/data.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "data_workers/readers/formats/idx.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

JobInput ReadInput(JobTable& table, std::string_view key) {
  JobInput input = {.place = table.Locate(key)};
  table.Require(key);
  table.ReadPath(key, input.path);
  return input;
}

absl::StatusOr<Tensor> LoadInput(const JobInput& input) {
  absl::StatusOr<Tensor> tensor = ReadIdx(input.path);
  if (!tensor.ok()) return Annotate(tensor.status(), input.place);
  if (tensor->rank() == 0 || tensor->num_elements() == 0) {
    return InvalidArgument(input.Describe(), " has no samples: it holds ",
                           tensor->Describe());
  }
  return tensor;
}

template <typename T>
Tensor WidenLabels(const Tensor& labels) {
  const std::span<const T> values = labels.Span<T>();
  return Tensor::FromValues<int64_t>({labels.dim(0)},
                                     {values.begin(), values.end()});
}

absl::StatusOr<Tensor> LoadLabels(const JobInput& input) {
  STOKER_ASSIGN_OR_RETURN(const Tensor labels, LoadInput(input));
  if (labels.num_elements() == labels.dim(0)) {
    const DataType type = labels.type();
    if (type == DataType::kUint8) return WidenLabels<uint8_t>(labels);
    if (type == DataType::kInt8) return WidenLabels<int8_t>(labels);
    if (type == DataType::kInt16) return WidenLabels<int16_t>(labels);
    if (type == DataType::kInt32) return WidenLabels<int32_t>(labels);
  }
  return InvalidArgument(input.Describe(),
                         " must hold one integer for each sample, but holds ",
                         labels.Describe());
}

}  // namespace

std::string JobInput::Describe() const {
  return Cat(place, ": ", Quoted(path));
}

LabelledFiles ReadLabelledFiles(JobTable& table) {
  return {.data = ReadInput(table, "data"),
          .labels = ReadInput(table, "labels")};
}

absl::StatusOr<LabelledSamples> LabelledSamples::Load(
    const LabelledFiles& files) {
  LabelledSamples samples = {.files = files};
  STOKER_ASSIGN_OR_RETURN(samples.data, LoadInput(files.data));
  STOKER_ASSIGN_OR_RETURN(samples.labels, LoadLabels(files.labels));
  if (samples.labels.dim(0) != samples.data.dim(0)) {
    return InvalidArgument(files.labels.Describe(), " has ",
                           samples.labels.dim(0), " labels, but ",
                           Quoted(files.data.path), " has ",
                           samples.data.dim(0), " samples");
  }
  return samples;
}

absl::Status LabelledSamples::CheckSameLayoutAs(
    const LabelledSamples& train) const {
  const Shape& shape = train.data.shape();
  if (data.type() == train.data.type() &&
      std::equal(shape.begin() + 1, shape.end(), data.shape().begin() + 1,
                 data.shape().end())) {
    return absl::OkStatus();
  }
  return InvalidArgument(
      files.data.Describe(), " holds ", data.Describe(),
      ", whose samples differ in type or shape from the training data's, ",
      train.data.Describe());
}

absl::Status LabelledSamples::CheckLabels(int64_t classes) const {
  const std::span<const int64_t> values = labels.Span<int64_t>();
  for (size_t sample = 0; sample < values.size(); ++sample) {
    if (values[sample] < 0 || values[sample] >= classes) {
      return InvalidArgument(files.labels.Describe(), " gives sample ", sample,
                             " the label ", values[sample],
                             ", but the last layer has ", classes,
                             " outputs, for the labels 0 to ", classes - 1);
    }
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
