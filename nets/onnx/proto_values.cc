#include "nets/onnx/proto_values.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Shape rules need the values of constants up to this size.
constexpr int64_t kMostConstantElements = 64;

absl::StatusOr<DataType> NumberType(int number) {
  if (number <= 0) return InvalidArgument("it has no element type");
  try {
    const DataType type = OpDef{.attributes = {{"", number}}}.Type("");
    if (type != DataType::kBytes) return type;
    return absl::UnimplementedError("tensors of strings");
  } catch (const Error&) {
    return absl::UnimplementedError(Cat("tensors of ONNX's type ", number));
  }
}

// Copies a tensor from a typed field. ONNX stores narrow integers in wider
// fields, and 16-bit floats as their bits.
template <typename Element, typename Field>
absl::StatusOr<Tensor> FromField(const Field& field, const StoredTensor& stored,
                                 int64_t count) {
  if (field.size() != count) {
    return InvalidArgument("it has ", field.size(), " values for the shape ",
                           ShapeToString(stored.shape));
  }
  STOKER_ASSIGN_OR_RETURN(Tensor tensor,
                          Tensor::Allocate(stored.type, stored.shape));
  std::copy(field.begin(), field.end(),
            static_cast<Element*>(tensor.mutable_data()));
  return tensor;
}

absl::StatusOr<Tensor> FromTypedField(const onnx::TensorProto& proto,
                                      const StoredTensor& stored,
                                      int64_t count) {
  switch (stored.type) {
    case DataType::kFloat32:
      return FromField<float>(proto.float_data(), stored, count);
    case DataType::kFloat64:
      return FromField<double>(proto.double_data(), stored, count);
    case DataType::kInt64:
      return FromField<int64_t>(proto.int64_data(), stored, count);
    case DataType::kUint64:
      return FromField<uint64_t>(proto.uint64_data(), stored, count);
    case DataType::kUint32:
      return FromField<uint32_t>(proto.uint64_data(), stored, count);
    case DataType::kInt32:
      return FromField<int32_t>(proto.int32_data(), stored, count);
    default:
      return DataTypeSize(stored.type) == 2
                 ? FromField<uint16_t>(proto.int32_data(), stored, count)
                 : FromField<uint8_t>(proto.int32_data(), stored, count);
  }
}

}  // namespace

absl::StatusOr<StoredTensor> TensorReader::Read(const onnx::TensorProto& proto,
                                                bool is_initializer) {
  StoredTensor stored{.shape = {proto.dims().begin(), proto.dims().end()}};
  STOKER_ASSIGN_OR_RETURN(stored.type, NumberType(proto.data_type()));
  int64_t count = 1;
  for (const int64_t size : stored.shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count) ||
        count > int64_t{1} << 56) {
      return InvalidArgument("no tensor has the shape ",
                             ShapeToString(stored.shape));
    }
  }
  if (!read_weights_ && is_initializer && count > kMostConstantElements) {
    return stored;
  }
  STOKER_ASSIGN_OR_RETURN(Tensor values, ReadValues(proto, stored, count));
  if (stored.type == DataType::kBool) {
    // Turn bytes above 1 into valid bools. Do that in a copy, since other
    // tensors may share the buffer.
    STOKER_ASSIGN_OR_RETURN(values, values.Clone());
    auto* bytes = static_cast<uint8_t*>(values.mutable_data());
    std::replace_if(
        bytes, bytes + count, [](uint8_t byte) { return byte > 1; }, 1);
  }
  values.MakeReadOnly();
  stored.values = std::move(values);
  return stored;
}

absl::StatusOr<Tensor> TensorReader::ReadValues(const onnx::TensorProto& proto,
                                                const StoredTensor& stored,
                                                int64_t count) {
  const int64_t bytes = count * static_cast<int64_t>(DataTypeSize(stored.type));
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    std::map<std::string, std::string> entries;
    for (const auto& entry : proto.external_data()) {
      entries[entry.key()] = entry.value();
    }
    STOKER_ASSIGN_OR_RETURN(Buffer buffer, external_.Read(entries, bytes));
    return Tensor::FromBuffer(stored.type, stored.shape, std::move(buffer));
  }
  if (!proto.has_raw_data()) return FromTypedField(proto, stored, count);
  if (std::ssize(proto.raw_data()) != bytes) {
    return InvalidArgument("it has ", proto.raw_data().size(), " bytes, but ",
                           TensorLayout{stored.type, stored.shape}.Describe(),
                           " needs ", bytes);
  }
  STOKER_ASSIGN_OR_RETURN(Tensor tensor,
                          Tensor::Allocate(stored.type, stored.shape));
  std::ranges::copy(proto.raw_data(),
                    static_cast<char*>(tensor.mutable_data()));
  return tensor;
}

absl::StatusOr<Attribute> TensorReader::ReadAttribute(
    const onnx::AttributeProto& proto) {
  using Kind = onnx::AttributeProto;
  switch (proto.type()) {
    case Kind::INT:
      return Attribute(int64_t{proto.i()});
    case Kind::FLOAT:
      return Attribute(double{proto.f()});
    case Kind::STRING:
      return Attribute(proto.s());
    case Kind::INTS:
      return Attribute(
          std::vector<int64_t>(proto.ints().begin(), proto.ints().end()));
    case Kind::FLOATS:
      return Attribute(
          std::vector<double>(proto.floats().begin(), proto.floats().end()));
    case Kind::STRINGS:
      return Attribute(std::vector<std::string>(proto.strings().begin(),
                                                proto.strings().end()));
    case Kind::TENSOR:
      if (!attributes_.contains(&proto)) {
        STOKER_ASSIGN_OR_RETURN(const StoredTensor stored,
                                Read(proto.t(), /*is_initializer=*/false));
        attributes_[&proto] = stored.values.value();
      }
      return Attribute(attributes_[&proto]);
    case Kind::UNDEFINED:
      return InvalidArgument("it has no type");
    default:
      return absl::UnimplementedError(
          Cat("values of kind ", Kind::AttributeType_Name(proto.type())));
  }
}

absl::StatusOr<std::optional<TensorSpec>> ReadSpec(const onnx::TypeProto& type,
                                                   const std::string& blob) {
  if (type.value_case() == onnx::TypeProto::VALUE_NOT_SET) return std::nullopt;
  if (!type.has_tensor_type()) {
    return absl::UnimplementedError(
        "sequences, maps, optionals and sparse tensors");
  }
  TensorSpec spec;
  STOKER_ASSIGN_OR_RETURN(spec.type,
                          NumberType(type.tensor_type().elem_type()));
  if (!type.tensor_type().has_shape()) return std::nullopt;
  for (const auto& size : type.tensor_type().shape().dim()) {
    if (size.has_dim_value() && size.dim_value() >= 0) {
      spec.shape.emplace_back(size.dim_value());
    } else if (size.dim_param().empty() || size.dim_param() == "?") {
      spec.shape.push_back(Expr::Symbol(Cat(blob, "_dim", spec.rank())));
    } else {
      spec.shape.push_back(Expr::Symbol(size.dim_param()));
    }
  }
  return spec;
}

std::vector<std::string> FieldsByNumber(
    const google::protobuf::MessageLite& message, int number) {
  std::vector<std::string> found;
  google::protobuf::UnknownFieldSet fields;
  if (!fields.ParseFromString(message.SerializeAsString())) return found;
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number &&
        field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      found.push_back(field.length_delimited());
    }
  }
  return found;
}

OnnxMetadata MetadataIn(const google::protobuf::MessageLite& message,
                        int number) {
  OnnxMetadata metadata;
  for (const std::string& bytes : FieldsByNumber(message, number)) {
    onnx::StringStringEntryProto entry;
    if (entry.ParseFromString(bytes)) metadata[entry.key()] = entry.value();
  }
  return metadata;
}

}  // namespace stoker::internal
