#include "data_workers/readers/formats/columnar/decoded_column.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <type_traits>
#include <utility>

#include <absl/functional/function_ref.h>

#include "data_workers/readers/columns/column_buffer.h"
#include "workspace/base/errors.h"
#include "workspace/tensor/type_kinds.h"

namespace stoker::internal {
namespace {

// Whether a plain cast does what ColumnBuffer would do with the value.
template <typename To, typename From>
bool IsPlainCast(From value) {
  if constexpr (std::is_floating_point_v<To>) {
    return !(std::abs(static_cast<double>(value)) >
             std::numeric_limits<To>::max());
  } else if constexpr (std::is_integral_v<From>) {
    return std::in_range<To>(value);
  } else {
    return std::abs(value) < 0x1p53 && value == std::trunc(value) &&
           std::in_range<To>(static_cast<int64_t>(value));
  }
}

// Casts all values but the unusual ones, whose numbers go to `other`.
template <typename To, typename From>
void CastValues(const StoredValues& stored, char* out,
                absl::FunctionRef<void(int64_t)> other) {
  const auto* from = reinterpret_cast<const From*>(stored.data);
  auto* to = reinterpret_cast<To*>(out);
  for (int64_t i = 0, count = stored.count; i < count; ++i) {
    if (IsPlainCast<To>(from[i])) {
      to[i] = static_cast<To>(from[i]);
    } else {
      other(i);
    }
  }
}

// Returns false for the rarer types, which it leaves to the caller.
template <typename From>
bool CastValuesTo(DataType type, const StoredValues& stored, char* out,
                  absl::FunctionRef<void(int64_t)> other) {
  switch (type) {
    case DataType::kUint8:
      CastValues<uint8_t, From>(stored, out, other);
      return true;
    case DataType::kUint16:
      CastValues<uint16_t, From>(stored, out, other);
      return true;
    case DataType::kInt32:
      CastValues<int32_t, From>(stored, out, other);
      return true;
    case DataType::kInt64:
      CastValues<int64_t, From>(stored, out, other);
      return true;
    case DataType::kFloat32:
      CastValues<float, From>(stored, out, other);
      return true;
    case DataType::kFloat64:
      CastValues<double, From>(stored, out, other);
      return true;
    default:
      return false;
  }
}

class ColumnDecoder {
 public:
  ColumnDecoder(const Column& column, const std::optional<std::string>& missing,
                StoredValues stored, MemoryPool& pool, RowFaults& faults)
      : column_(column),
        one_value_{.type = column.type, .gap_advice = column.gap_advice},
        stored_(std::move(stored)),
        pool_(pool),
        faults_(faults) {
    out_.value_bytes = static_cast<int64_t>(DataTypeSize(column.type));
    converter_.Reset(one_value_);
    gap_error_ = converter_.AddMissingSample(missing);
    filler_ = converter_.numbers();
    has_missing_ = missing.has_value();
  }

  absl::StatusOr<DecodedColumn> Decode() && {
    FindRows();
    STOKER_RETURN_IF_ERROR(TakeValues());
    if (!null_rows_.empty()) STOKER_RETURN_IF_ERROR(FillNullRows());
    return std::move(out_);
  }

 private:
  int64_t rows() const { return std::ssize(out_.row_offsets) - 1; }
  bool IsNullRow(int64_t row) const {
    return !null_rows_.empty() && null_rows_[row] != 0;
  }
  bool IsNullValue(int64_t value) const {
    return !stored_.is_null.empty() && stored_.is_null[value] != 0;
  }
  // The row of an item of the level that `row_offsets` counts.
  int64_t RowOf(int64_t item) const {
    const std::vector<int64_t>& offsets = out_.row_offsets;
    if (offsets.empty()) return item;
    return std::ranges::upper_bound(offsets, item) - offsets.begin() - 1;
  }
  void Blame(int64_t row, const absl::Status& error) {
    if (faults_.contains(row)) return;
    faults_[row] = std::string(InField(error, column_.fields[0]).message());
  }

  // Sets `row_offsets`, and checks each row's shape.
  void FindRows() {
    if (stored_.lists.empty()) {
      if (column_.has_one_value()) return;
      out_.row_offsets.resize(stored_.count + 1);
      std::iota(out_.row_offsets.begin(), out_.row_offsets.end(), 0);
      null_rows_ = stored_.is_null;
    } else {
      out_.row_offsets = std::move(stored_.lists[0].offsets);
      null_rows_ = std::move(stored_.lists[0].is_null);
    }
    for (size_t level = 1; level < stored_.lists.size(); ++level) {
      EnterLevel(level);
    }
    if (column_.is_list && column_.shape.empty()) return;
    const int64_t wanted = column_.count();
    for (int64_t row = 0; row < rows(); ++row) {
      const int64_t count = out_.row_offsets[row + 1] - out_.row_offsets[row];
      if (column_.is_list ? count % wanted == 0 : count == wanted) continue;
      if (IsNullRow(row)) continue;
      Blame(row,
            InvalidArgument("it has ", count, " values, but ",
                            column_.TypeName(), " needs ",
                            column_.is_list ? "a multiple of " : "", wanted));
    }
  }

  void EnterLevel(size_t level) {
    const std::vector<int64_t>& offsets = stored_.lists[level].offsets;
    const size_t axis = level - (column_.is_list ? 1 : 0);
    const int64_t wanted = column_.shape[axis];
    for (int64_t i = 0; i + 1 < std::ssize(offsets); ++i) {
      const int64_t size = offsets[i + 1] - offsets[i];
      if (size == wanted) continue;
      Blame(RowOf(i),
            InvalidArgument("an inner list has ", size, " items, but ",
                            column_.TypeName(), " needs ", wanted));
    }
    for (int64_t& offset : out_.row_offsets) offset = offsets[offset];
  }

  absl::Status TakeValues() {
    const bool is_text = column_.type == DataType::kBytes;
    char* numbers = nullptr;
    if (stored_.type == column_.type && (is_text || stored_.is_null.empty())) {
      out_.data = stored_.data;
      out_.encoded = stored_.encoded;
      out_.string_offsets = std::move(stored_.string_offsets);
      out_.stored_memory = std::move(stored_.memory);
    } else {
      STOKER_ASSIGN_OR_RETURN(out_.own_memory,
                              pool_.Allocate(stored_.count * out_.value_bytes));
      out_.data = numbers = static_cast<char*>(out_.own_memory.data());
      ConvertAll(numbers);
    }
    // A null row of single values is filled as a whole.
    if (stored_.lists.empty() && !column_.has_one_value()) {
      return absl::OkStatus();
    }
    for (int64_t i = 0; i < std::ssize(stored_.is_null); ++i) {
      if (stored_.is_null[i] == 0) continue;
      if (!gap_error_.ok()) {
        Blame(RowOf(i), gap_error_);
      } else if (numbers != nullptr) {
        std::ranges::copy(filler_, numbers + i * out_.value_bytes);
      }
    }
    return absl::OkStatus();
  }

  void ConvertAll(char* out) {
    if (stored_.type == column_.type) {
      std::copy_n(stored_.data, stored_.count * out_.value_bytes, out);
      return;
    }
    const auto convert = [&](int64_t i) {
      if (IsNullValue(i)) return;
      converter_.Truncate(0);
      if (const absl::Status status = ConvertOne(i); !status.ok()) {
        return Blame(RowOf(i), status);
      }
      std::ranges::copy(converter_.numbers(), out + i * out_.value_bytes);
    };
    const DataType type = column_.type;
    if (stored_.type == DataType::kInt64
            ? CastValuesTo<int64_t>(type, stored_, out, convert)
            : stored_.type == DataType::kFloat64 &&
                  CastValuesTo<double>(type, stored_, out, convert)) {
      return;
    }
    for (int64_t i = 0; i < stored_.count; ++i) convert(i);
  }

  absl::Status ConvertOne(int64_t i) {
    switch (stored_.type) {
      case DataType::kInt64:
        return converter_.AddInteger(
            reinterpret_cast<const int64_t*>(stored_.data)[i]);
      case DataType::kUint64:
        return converter_.AddUnsigned(
            reinterpret_cast<const uint64_t*>(stored_.data)[i]);
      case DataType::kFloat64:
        return converter_.AddReal(
            reinterpret_cast<const double*>(stored_.data)[i]);
      default:
        return converter_.AddText(
            {stored_.data + stored_.string_offsets[i],
             stored_.data + stored_.string_offsets[i + 1]},
            column_.style);
    }
  }

  // A list becomes empty, and an array is filled. The values are copied only if
  // that changes their count.
  absl::Status FillNullRows() {
    const bool needs_filler = !column_.is_list;
    if (!has_missing_ || (needs_filler && !gap_error_.ok())) {
      for (int64_t row = 0; row < rows(); ++row) {
        if (IsNullRow(row)) Blame(row, gap_error_);
      }
      return absl::OkStatus();
    }
    if (!needs_filler && !stored_.lists.empty()) return absl::OkStatus();
    const int64_t count = needs_filler ? column_.count() : 0;
    DecodedColumn filled{.value_bytes = out_.value_bytes, .row_offsets = {0}};
    const bool is_text = column_.type == DataType::kBytes;
    if (is_text) filled.string_offsets = {0};
    STOKER_ASSIGN_OR_RETURN(
        filled.own_memory,
        pool_.Allocate(out_.FirstByteOf(stored_.count) - out_.FirstByteOf(0) +
                       std::ranges::count(null_rows_, 1) * count *
                           std::ssize(filler_)));
    char* next = static_cast<char*>(filled.own_memory.data());
    filled.data = next;
    for (int64_t row = 0; row < rows(); ++row) {
      const int64_t first = out_.row_offsets[row];
      const int64_t values =
          IsNullRow(row) ? count : out_.row_offsets[row + 1] - first;
      for (int64_t i = first; i < first + values; ++i) {
        next = IsNullRow(row)
                   ? std::ranges::copy(filler_, next).out
                   : std::copy(out_.data + out_.FirstByteOf(i),
                               out_.data + out_.FirstByteOf(i + 1), next);
        if (is_text) filled.string_offsets.push_back(next - filled.data);
      }
      filled.row_offsets.push_back(filled.row_offsets.back() + values);
    }
    out_ = std::move(filled);
    return absl::OkStatus();
  }

  const Column& column_;
  const Column one_value_;
  StoredValues stored_;
  MemoryPool& pool_;
  RowFaults& faults_;
  // It converts the unusual values, by the rules that all formats share.
  ColumnBuffer converter_;
  bool has_missing_ = false;
  absl::Status gap_error_;  // Why a gap cannot be filled.
  std::string filler_;      // The bytes of the value that fills a gap.
  std::vector<uint8_t> null_rows_;
  DecodedColumn out_;
};

absl::Status DecodeAll(MemoryPool& pool, StoredValues& stored) {
  const auto value_bytes = static_cast<int64_t>(DataTypeSize(stored.type));
  STOKER_ASSIGN_OR_RETURN(Buffer memory,
                          pool.Allocate(stored.count * value_bytes));
  char* const numbers = static_cast<char*>(memory.data());
  STOKER_RETURN_IF_ERROR(stored.encoded->Decode(0, stored.count, numbers));
  stored.data = numbers;
  stored.encoded = nullptr;
  stored.memory = std::make_shared<Buffer>(std::move(memory));
  return absl::OkStatus();
}

}  // namespace

DataType TypeToRequest(const StoredField& field, const Column& column) {
  if (column.type == DataType::kBytes || column.type == field.type) {
    return column.type;
  }
  if (field.is_all_null) return DataType::kInt64;
  if (field.type == DataType::kBytes || field.type == DataType::kUint64) {
    return field.type;
  }
  return IsFloating(field.type) ? DataType::kFloat64 : DataType::kInt64;
}

StoredValues RepeatedValue(const std::optional<std::string>& text, int64_t rows,
                           const Column& column) {
  StoredValues values{.count = rows};
  std::string one = text.value_or("");
  if (!text) values.is_null.assign(rows, 1);
  // A number is parsed once. If it is bad, each row gets the error.
  const Column one_value{.type = column.type};
  ColumnBuffer number;
  number.Reset(one_value);
  if (column.type != DataType::kBytes &&
      number.AddText(text.value_or("0"), column.style).ok()) {
    values.type = column.type;
    one = number.numbers();
  }
  auto bytes = std::make_shared<std::string>();
  bytes->reserve(one.size() * rows);
  for (int64_t row = 0; row < rows; ++row) *bytes += one;
  for (int64_t row = 0; row <= rows && values.type == DataType::kBytes; ++row) {
    values.string_offsets.push_back(row * std::ssize(one));
  }
  values.data = bytes->data();
  values.memory = std::move(bytes);
  return values;
}

absl::StatusOr<DecodedColumn> DecodeColumn(
    const Column& column, const std::optional<std::string>& missing,
    StoredValues stored, bool may_stay_encoded, MemoryPool& pool,
    RowFaults& faults) {
  const bool is_as_wanted = stored.type == column.type &&
                            stored.is_null.empty() && column.has_one_value();
  if (stored.encoded != nullptr && !(may_stay_encoded && is_as_wanted)) {
    STOKER_RETURN_IF_ERROR(InField(DecodeAll(pool, stored), column.fields[0]));
  }
  // Each file's depth fits, unless the files differ in it.
  if (stored.lists.size() > 1 &&
      stored.lists.size() != column.shape.size() + (column.is_list ? 1 : 0)) {
    return InField(
        InvalidArgument("it is not nested as ", column.TypeName(), " is"),
        column.fields[0]);
  }
  return ColumnDecoder(column, missing, std::move(stored), pool, faults)
      .Decode();
}

}  // namespace stoker::internal
