#include "stoker/sample_json.h"

#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include <absl/strings/escaping.h>

#include "workspace/base/errors.h"
#include "workspace/base/json.h"
#include "workspace/base/json_writer.h"
#include "workspace/base/utf8.h"

namespace stoker {
namespace {

using internal::JsonWriter;

template <typename Stored, typename Shown = Stored>
void AppendAs(const Tensor& tensor, int64_t index, JsonWriter& json) {
  json.Number(static_cast<Shown>(tensor.Span<Stored>()[index]));
}

void AppendBytes(std::string_view bytes, JsonWriter& json) {
  if (internal::IsValidUtf8(bytes)) {
    json.String(bytes);
  } else {
    json.BeginObject().Key("base64");
    json.String(absl::Base64Escape(internal::ToAbsl(bytes))).EndObject();
  }
}

void AppendValue(const Tensor& tensor, int64_t index, JsonWriter& json) {
  switch (tensor.type()) {
    case DataType::kBool:
      json.Bool(tensor.Span<bool>()[index]);
      return;
    case DataType::kInt8:
      return AppendAs<int8_t>(tensor, index, json);
    case DataType::kInt16:
      return AppendAs<int16_t>(tensor, index, json);
    case DataType::kInt32:
      return AppendAs<int32_t>(tensor, index, json);
    case DataType::kInt64:
      return AppendAs<int64_t>(tensor, index, json);
    case DataType::kUint8:
      return AppendAs<uint8_t>(tensor, index, json);
    case DataType::kUint16:
      return AppendAs<uint16_t>(tensor, index, json);
    case DataType::kUint32:
      return AppendAs<uint32_t>(tensor, index, json);
    case DataType::kUint64:
      return AppendAs<uint64_t>(tensor, index, json);
    case DataType::kFloat16:
      return AppendAs<Float16, float>(tensor, index, json);
    case DataType::kBfloat16:
      return AppendAs<Bfloat16, float>(tensor, index, json);
    case DataType::kFloat32:
      return AppendAs<float>(tensor, index, json);
    case DataType::kFloat64:
      return AppendAs<double>(tensor, index, json);
    case DataType::kBytes:
      return AppendBytes(tensor.String(index), json);
  }
}

// Writes the sub-tensor that spans the axes from `axis` on. `index` is its
// row-major position over the axes before `axis`.
void AppendPart(const Tensor& tensor, int axis, int64_t index,
                JsonWriter& json) {
  const bool is_element = axis == tensor.rank();
  if (is_element && !tensor.is_ragged())
    return AppendValue(tensor, index, json);
  const auto [begin, end] =
      is_element
          ? tensor.ListRange(index)
          : std::pair(index * tensor.dim(axis), (index + 1) * tensor.dim(axis));
  json.BeginArray();
  for (int64_t i = begin; i < end; ++i) {
    if (is_element) {
      AppendValue(tensor, i, json);
    } else {
      AppendPart(tensor, axis + 1, i, json);
    }
  }
  json.EndArray();
}

// Writes the values from `next` on as nested arrays of `shape`, and moves
// `next` past them.
void AppendShaped(const Tensor& tensor, std::span<const int64_t> shape,
                  int64_t& next, JsonWriter& json) {
  if (shape.empty()) return AppendValue(tensor, next++, json);
  json.BeginArray();
  for (int64_t i = 0; i < shape[0]; ++i) {
    AppendShaped(tensor, shape.subspan(1), next, json);
  }
  json.EndArray();
}

std::span<const int64_t> ShapeInRow(const Tensor& shapes, int64_t sample) {
  return shapes.Span<int64_t>().subspan(sample * shapes.dim(1), shapes.dim(1));
}

// Whether `shapes` gives a shape that fits each of the lists.
bool ShapesFit(const Batch& batch, const Tensor& lists, const Tensor& shapes) {
  if (!lists.is_ragged() || lists.rank() != 1 ||
      shapes.type() != DataType::kInt64 || shapes.is_ragged() ||
      shapes.rank() != 2) {
    return false;
  }
  for (int64_t sample = 0; sample < batch.size(); ++sample) {
    const auto [begin, end] = lists.ListRange(sample);
    int64_t left = end - begin;
    const std::span<const int64_t> shape = ShapeInRow(shapes, sample);
    if (left == 0 && !shape.empty() && shape[0] == 0) continue;
    for (const int64_t side : shape) {
      if (side < 1 || left % side != 0) return false;
      left /= side;
    }
    if (left != 1) return false;
  }
  return true;
}

struct JsonField {
  std::string key;  // The blob's name, in quotes.
  const Tensor* values;
  const Tensor* shapes;  // Null unless its lists have shapes.
};

absl::StatusOr<std::vector<JsonField>> ListJsonFields(const Batch& batch) {
  constexpr std::string_view kShapeSuffix = ":shape";
  const std::span<const std::string> names = batch.names();
  const std::span<const Tensor> tensors = batch.tensors();
  // For each NAME that has one, the blob NAME:shape.
  std::map<std::string_view, const Tensor*> shapes_of;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string_view name = names[i];
    const Tensor& tensor = tensors[i];
    if (name.ends_with(kShapeSuffix)) {
      shapes_of[name.substr(0, name.size() - kShapeSuffix.size())] = &tensor;
    }
    if (!tensor.device().is_cpu() || tensor.rank() == 0 ||
        tensor.dim(0) != batch.size() + batch.padding()) {
      return internal::InvalidArgument("blob ", internal::Quoted(name), " is ",
                                       tensor.Describe(), " on ",
                                       tensor.device().ToString(), ", not ",
                                       batch.size(), " rows on the host");
    }
  }
  std::vector<JsonField> fields;
  std::set<const Tensor*> shown_as_nesting;
  for (size_t i = 0; i < names.size(); ++i) {
    fields.push_back({internal::JsonString(names[i]), &tensors[i], nullptr});
    const auto found = shapes_of.find(names[i]);
    if (found != shapes_of.end() &&
        ShapesFit(batch, tensors[i], *found->second)) {
      fields.back().shapes = found->second;
      shown_as_nesting.insert(found->second);
    }
  }
  std::erase_if(fields, [&](const JsonField& field) {
    return shown_as_nesting.contains(field.values);
  });
  return fields;
}

void AppendJsonSamples(const Batch& batch, const std::vector<JsonField>& fields,
                       JsonWriter& json) {
  for (int64_t sample = 0; sample < batch.size(); ++sample) {
    json.BeginObject();
    for (const JsonField& field : fields) {
      json.RawKey(field.key);
      if (field.shapes == nullptr) {
        AppendPart(*field.values, 1, sample, json);
        continue;
      }
      int64_t next = field.values->ListRange(sample).first;
      AppendShaped(*field.values, ShapeInRow(*field.shapes, sample), next,
                   json);
    }
    json.EndObject().EndLine();
  }
}

}  // namespace

absl::Status AppendJsonLines(const Batch& batch, std::string& out) {
  STOKER_ASSIGN_OR_RETURN(const std::vector<JsonField> fields,
                          ListJsonFields(batch));
  const size_t before = out.size();
  JsonWriter json(std::move(out));
  const absl::Status status = internal::CallCatching([&] {
    AppendJsonSamples(batch, fields, json);
    return absl::OkStatus();
  });
  out = json.Take();
  if (!status.ok()) out.resize(before);  // Half a line is not JSON.
  return internal::Annotate(status, "writing a batch as JSON");
}

}  // namespace stoker
