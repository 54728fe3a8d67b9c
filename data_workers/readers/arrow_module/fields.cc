#include "data_workers/readers/arrow_module/fields.h"

#include <arrow/array.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/extension/fixed_shape_tensor.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

namespace stoker::internal {
namespace {

using ArrayPtr = std::shared_ptr<arrow::Array>;

// The type of an extension's storage, or of a dictionary's values.
const arrow::DataType& PlainType(const arrow::DataType& type) {
  if (type.id() == arrow::Type::EXTENSION) {
    return PlainType(
        *static_cast<const arrow::ExtensionType&>(type).storage_type());
  }
  if (type.id() == arrow::Type::DICTIONARY) {
    return PlainType(
        *static_cast<const arrow::DictionaryType&>(type).value_type());
  }
  return type;
}

// Whether its values are stored in another order than that of its axes.
bool IsPermutedTensor(const arrow::DataType& type) {
  const auto* tensor =
      dynamic_cast<const arrow::extension::FixedShapeTensorType*>(&type);
  return tensor != nullptr && !std::ranges::is_sorted(tensor->permutation());
}

// pandas stores an index without a name so, unless it is a plain range.
bool IsUnnamedIndex(const std::string& name) {
  return name.starts_with("__index_level_") && name.ends_with("__");
}

// A map is a list of structs.
bool IsAnyList(arrow::Type::type id) {
  return arrow::is_list_like(id) || arrow::is_list_view(id);
}

bool CountsTime(arrow::Type::type id) {
  return arrow::is_temporal(id) || id == arrow::Type::DURATION;
}

// A bool is a byte, and a string has 64-bit offsets.
std::shared_ptr<arrow::DataType> ArrowTypeOf(DataType type) {
  switch (type) {
    case DataType::kInt8:
      return arrow::int8();
    case DataType::kInt16:
      return arrow::int16();
    case DataType::kInt32:
      return arrow::int32();
    case DataType::kInt64:
      return arrow::int64();
    case DataType::kBool:
    case DataType::kUint8:
      return arrow::uint8();
    case DataType::kUint16:
      return arrow::uint16();
    case DataType::kUint32:
      return arrow::uint32();
    case DataType::kUint64:
      return arrow::uint64();
    case DataType::kFloat16:
      return arrow::float16();
    case DataType::kFloat32:
      return arrow::float32();
    case DataType::kFloat64:
      return arrow::float64();
    default:
      return arrow::large_utf8();
  }
}

bool IsAnyString(arrow::Type::type id) {
  return arrow::is_base_binary_like(id) || arrow::is_binary_view_like(id) ||
         id == arrow::Type::FIXED_SIZE_BINARY;
}

std::optional<DataType> TensorTypeOf(const arrow::DataType& type) {
  const arrow::Type::type id = type.id();
  if (id == arrow::Type::BOOL) return DataType::kBool;
  if (id == arrow::Type::NA || IsAnyString(id)) return DataType::kBytes;
  if (CountsTime(id)) {
    return type.byte_width() == 4 ? DataType::kInt32 : DataType::kInt64;
  }
  if (arrow::is_decimal(id)) {
    return static_cast<const arrow::DecimalType&>(type).scale() == 0
               ? DataType::kInt64
               : DataType::kFloat64;
  }
  for (int i = static_cast<int>(DataType::kInt8);
       i <= static_cast<int>(DataType::kFloat64); ++i) {
    const auto candidate = static_cast<DataType>(i);
    if (candidate != DataType::kBfloat16 &&
        ArrowTypeOf(candidate)->id() == id) {
      return candidate;
    }
  }
  return std::nullopt;
}

// Hugging Face stores an image or a sound so: the file's bytes, and its name.
bool IsEmbeddedFile(const arrow::DataType& type) {
  if (type.num_fields() != 2) return false;
  const auto& fields = static_cast<const arrow::StructType&>(type);
  return fields.GetFieldIndex("path") >= 0 &&
         fields.GetFieldIndex("bytes") >= 0 &&
         IsAnyString(fields.GetFieldByName("bytes")->type()->id());
}

class LeafCollector {
 public:
  void AddFields(const arrow::FieldVector& fields, const StoredField& parent) {
    std::map<std::string, int> uses;
    for (const auto& field : fields) ++uses[field->name()];
    for (size_t i = 0; i < fields.size(); ++i) {
      const std::string& name = fields[i]->name();
      StoredField child = parent;
      if (parent.path.empty()) child.column = static_cast<int>(i);
      child.name = parent.path.empty() ? name : parent.name + "." + name;
      child.path.push_back(name);
      if (uses[name] > 1) child.obstacle = "several fields have its name";
      if (IsUnnamedIndex(child.name)) child.is_default = false;
      AddType(*fields[i]->type(), std::move(child));
    }
  }

  std::vector<StoredField> leaves;

 private:
  void AddType(const arrow::DataType& stated, StoredField field) {
    if (IsPermutedTensor(stated)) {
      field.obstacle = "its tensors are stored with their axes permuted";
    }
    const arrow::DataType& type = PlainType(stated);
    if (type.id() == arrow::Type::STRUCT) return AddStruct(type, field);
    if (IsAnyList(type.id())) {
      const int size =
          type.id() == arrow::Type::FIXED_SIZE_LIST
              ? static_cast<const arrow::FixedSizeListType&>(type).list_size()
              : 0;
      field.lists.push_back(size > 0 ? size : StoredField::kAnySize);
      return AddType(*type.field(0)->type(), std::move(field));
    }
    field.leaf = next_leaf_++;
    field.arrow_type = type.ToString();
    field.is_all_null = type.id() == arrow::Type::NA;
    if (type.id() == arrow::Type::TIMESTAMP) {
      // The time zone does not change the count.
      const auto unit = static_cast<const arrow::TimestampType&>(type).unit();
      field.unit = arrow::timestamp(unit)->ToString();
    } else if (CountsTime(type.id())) {
      field.unit = field.arrow_type;
    }
    const std::optional<DataType> tensor_type = TensorTypeOf(type);
    field.type = tensor_type.value_or(DataType::kBytes);
    if (!tensor_type) field.obstacle = "no blob can hold a " + field.arrow_type;
    leaves.push_back(std::move(field));
  }

  void AddStruct(const arrow::DataType& type, const StoredField& field) {
    if (!IsEmbeddedFile(type)) return AddFields(type.fields(), field);
    // By default the bytes alone are read, under the struct's name.
    StoredField hidden = field;
    hidden.is_default = false;
    const size_t first = leaves.size();
    AddFields(type.fields(), hidden);
    StoredField bytes =
        type.field(0)->name() == "bytes" ? leaves[first] : leaves.back();
    bytes.name = field.name;
    bytes.is_default = field.is_default;
    leaves.push_back(std::move(bytes));
  }

  int next_leaf_ = 0;
};

std::vector<uint8_t> NullFlags(const arrow::Array& array) {
  std::vector<uint8_t> flags(array.null_count() > 0 ? array.length() : 0);
  for (size_t i = 0; i < flags.size(); ++i) {
    flags[i] = array.IsNull(static_cast<int64_t>(i)) ? 1 : 0;
  }
  return flags;
}

// Adds a level of lists to `out`, and returns their values.
template <typename ListArray>
arrow::Result<ArrayPtr> UnwrapLists(const arrow::Array& array,
                                    arrow::MemoryPool* pool,
                                    StoredValues& out) {
  const auto& lists = static_cast<const ListArray&>(array);
  StoredValues::Lists& level = out.lists.emplace_back();
  level.is_null = NullFlags(array);
  level.offsets.resize(array.length() + 1);
  for (int64_t i = 0; i < array.length(); ++i) {
    const bool is_null = !level.is_null.empty() && level.is_null[i] != 0;
    level.offsets[i + 1] =
        level.offsets[i] + (is_null ? 0 : lists.value_length(i));
  }
  return lists.Flatten(pool);
}

arrow::Result<ArrayPtr> LookUpCodes(const arrow::DictionaryArray& coded,
                                    arrow::compute::ExecContext& context) {
  ArrayPtr values = coded.dictionary();
  // Take knows no views, which Polars writes.
  if (arrow::is_binary_view_like(values->type_id())) {
    ARROW_ASSIGN_OR_RAISE(
        values,
        arrow::compute::Cast(*values, arrow::large_binary(),
                             arrow::compute::CastOptions::Safe(), &context));
  }
  return arrow::compute::Take(*values, *coded.indices(),
                              arrow::compute::TakeOptions::BoundsCheck(),
                              &context);
}

// Follows `path` through the structs, and returns the leaf's values.
arrow::Result<ArrayPtr> Descend(ArrayPtr array,
                                std::span<const std::string> path,
                                arrow::compute::ExecContext& context,
                                StoredValues& out) {
  arrow::MemoryPool* pool = context.memory_pool();
  for (;;) {
    arrow::Result<ArrayPtr> inner;
    switch (array->type_id()) {
      case arrow::Type::EXTENSION:
        inner = static_cast<const arrow::ExtensionArray&>(*array).storage();
        break;
      case arrow::Type::DICTIONARY:
        inner = LookUpCodes(static_cast<const arrow::DictionaryArray&>(*array),
                            context);
        break;
      case arrow::Type::STRUCT: {
        const auto& fields = static_cast<const arrow::StructArray&>(*array);
        const int index =
            path.empty() ? -1 : fields.struct_type()->GetFieldIndex(path[0]);
        if (index < 0) return arrow::Status::Invalid("its struct lacks it");
        inner = fields.GetFlattenedField(index, pool);
        path = path.subspan(1);
        break;
      }
      case arrow::Type::LIST:
      case arrow::Type::MAP:
        inner = UnwrapLists<arrow::ListArray>(*array, pool, out);
        break;
      case arrow::Type::LARGE_LIST:
        inner = UnwrapLists<arrow::LargeListArray>(*array, pool, out);
        break;
      case arrow::Type::FIXED_SIZE_LIST:
        inner = UnwrapLists<arrow::FixedSizeListArray>(*array, pool, out);
        break;
      case arrow::Type::LIST_VIEW:
        inner = UnwrapLists<arrow::ListViewArray>(*array, pool, out);
        break;
      case arrow::Type::LARGE_LIST_VIEW:
        inner = UnwrapLists<arrow::LargeListViewArray>(*array, pool, out);
        break;
      default:
        return array;
    }
    ARROW_ASSIGN_OR_RAISE(array, std::move(inner));
  }
}

// Returns false if a null string has bytes, which Arrow allows.
template <typename Offset>
bool TakeStringOffsets(const arrow::ArrayData& strings, StoredValues& out) {
  out.string_offsets.assign(1, 0);
  if (strings.length == 0) return true;
  const auto* offsets = strings.GetValues<Offset>(1);
  out.string_offsets.assign(offsets, offsets + strings.length + 1);
  out.data = strings.GetValues<char>(2, 0);
  for (size_t i = 0; i < out.is_null.size(); ++i) {
    if (out.is_null[i] != 0 && offsets[i] != offsets[i + 1]) return false;
  }
  return true;
}

arrow::Status TakeLeaf(ArrayPtr leaf, arrow::compute::ExecContext& context,
                       StoredValues& out) {
  const auto cast = [&](const std::shared_ptr<arrow::DataType>& type) {
    if (leaf->type_id() == type->id()) return arrow::Status::OK();
    return arrow::compute::Cast(*leaf, type,
                                arrow::compute::CastOptions::Safe(), &context)
        .Value(&leaf);
  };
  out.count = leaf->length();
  out.is_null = NullFlags(*leaf);
  // Decimals beyond int64 go as text, so that each row is judged by itself.
  if (out.type == DataType::kInt64 && arrow::is_decimal(leaf->type_id()) &&
      cast(arrow::int64()).IsInvalid()) {
    out.type = DataType::kBytes;
  }
  if (out.type != DataType::kBytes) {
    if (CountsTime(leaf->type_id())) {
      ARROW_ASSIGN_OR_RAISE(
          leaf, leaf->View(ArrowTypeOf(*TensorTypeOf(*leaf->type()))));
    }
    ARROW_RETURN_NOT_OK(cast(ArrowTypeOf(out.type)));
    out.data = leaf->data()->GetValues<char>(
        1, leaf->offset() * leaf->type()->byte_width());
  } else {
    if (!arrow::is_base_binary_like(leaf->type_id())) {
      ARROW_RETURN_NOT_OK(cast(IsAnyString(leaf->type_id())
                                   ? arrow::large_binary()
                                   : arrow::large_utf8()));
    }
    if (!(arrow::is_binary_like(leaf->type_id())
              ? TakeStringOffsets<int32_t>(*leaf->data(), out)
              : TakeStringOffsets<int64_t>(*leaf->data(), out))) {
      // The way through views drops the bytes of null strings.
      ARROW_RETURN_NOT_OK(cast(arrow::binary_view()));
      ARROW_RETURN_NOT_OK(cast(arrow::large_binary()));
      TakeStringOffsets<int64_t>(*leaf->data(), out);
    }
  }
  out.memory = std::move(leaf);
  return arrow::Status::OK();
}

}  // namespace

std::vector<StoredField> LeavesOf(const arrow::Schema& schema) {
  LeafCollector collector;
  collector.AddFields(schema.fields(), {});
  return std::move(collector.leaves);
}

arrow::Result<StoredValues> ValuesOfField(const arrow::RecordBatch& batch,
                                          const FieldRequest& request,
                                          arrow::MemoryPool* pool) {
  const std::span<const std::string> path = request.field->path;
  ArrayPtr column = batch.GetColumnByName(path[0]);
  if (column == nullptr) return arrow::Status::Invalid("a batch lacks it");
  arrow::compute::ExecContext context(pool);
  context.set_use_threads(false);
  StoredValues out{.type = request.type};
  ARROW_ASSIGN_OR_RAISE(
      ArrayPtr leaf, Descend(std::move(column), path.subspan(1), context, out));
  ARROW_RETURN_NOT_OK(TakeLeaf(std::move(leaf), context, out));
  return out;
}

}  // namespace stoker::internal
