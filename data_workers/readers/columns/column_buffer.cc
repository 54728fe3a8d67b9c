#include "data_workers/readers/columns/column_buffer.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/columns/string_list.h"
#include "workspace/base/errors.h"
#include "workspace/tensor/type_kinds.h"

namespace stoker::internal {
namespace {

template <typename Integer>
bool ParseWhole(std::string_view text, Integer& value) {
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value);
  return result.ec == std::errc() && result.ptr == end;
}

template <typename Number>
absl::Status DoesNotFit(Number value, DataType type) {
  return InvalidArgument(value, " does not fit ", DataTypeName(type));
}

// Whether a column of this type might hold `text` as a single value.
bool MayBeOneNumber(std::string_view text, DataType type, NumberStyle style) {
  if (!style.stated) return IsFloating(type) && LooksLikeNumber(text);
  std::string scratch;
  const auto plain = PlainNumber(text, style, scratch);
  double value = 0;
  return plain.ok() && ParseReal(*plain, value) &&
         (IsFloating(type) || value == std::trunc(value));
}

// NumPy 2 writes a list's numbers as np.int64(7). Returns the 7, or nothing.
std::string_view NumpyScalarValue(std::string_view text) {
  if (!text.starts_with("np.") || !text.ends_with(')')) return "";
  const size_t open = text.find('(');
  const std::string_view type = text.substr(0, text.find_first_of("13568("));
  const bool is_type =
      type == "np.int" || type == "np.uint" || type == "np.float";
  return is_type ? text.substr(open + 1, text.size() - open - 2) : "";
}

bool EachCommaHasASpace(std::string_view text) {
  for (size_t at = text.find(','); at != std::string_view::npos;
       at = text.find(',', at + 1)) {
    if (!text.substr(at + 1).starts_with(' ')) return false;
  }
  return true;
}

// Takes the brackets off a list of numbers, as Python and JSON write it, and
// decides what its commas mean. It sets `delimiter` to a comma if they separate
// values, leaves it if they lie within numbers, and fails if both are possible.
// The option `list_delimiter` applies to all lists of a table, so a list in
// brackets need not use it.
absl::Status UnwrapNumberList(std::string_view& text, DataType type,
                              NumberStyle style, char& delimiter) {
  text = TrimBlanks(text);
  const bool in_brackets = text.starts_with('[') && text.ends_with(']');
  if (in_brackets) text = TrimBlanks(text.substr(1, text.size() - 2));
  if (delimiter == ',' || text.find(',') == std::string_view::npos)
    return absl::OkStatus();
  if (in_brackets && EachCommaHasASpace(text)) {
    delimiter = ',';
    return absl::OkStatus();
  }
  const auto ambiguous = [&](std::string_view advice) {
    return InvalidArgument(QuotedStart(text),
                           " is ambiguous: a comma may part the list's values, "
                           "or be within a number; ",
                           advice);
  };
  const bool states_comma = style.stated && style.decimal == ',';
  if (delimiter == 0) {
    if (!in_brackets) {
      return states_comma ? absl::OkStatus()
                          : ambiguous(
                                "put the list in [brackets] or, for a table, "
                                "set list_delimiter=comma or decimal=,");
    }
    if (states_comma && IsFloating(type))
      return ambiguous(
          "write the list as in [1, 2] or, for a table, set list_delimiter if "
          "it is a decimal comma");
  } else if (text.find(delimiter) != std::string_view::npos ||
             (states_comma && IsFloating(type))) {
    return absl::OkStatus();
  } else if (!in_brackets) {
    return style.stated || style.decimal == ','
               ? absl::OkStatus()
               : ambiguous(
                     "set decimal if it is one number, or else put the list in "
                     "[brackets]");
  } else if (MayBeOneNumber(text, type, style)) {
    return ambiguous(
        style.stated || MayBeOneNumber(text, type, {.stated = true})
            ? "write the list as in [1, 234], or the number without a comma"
            : "set decimal, or write the list as in [1, 2]");
  }
  delimiter = ',';
  return absl::OkStatus();
}

}  // namespace

std::span<char> ByteArena::Allocate(size_t size) {
  if (blocks_.empty() || blocks_.back().size() - used_ < size) {
    const size_t last = blocks_.empty() ? 0 : blocks_.back().size();
    blocks_.emplace_back(std::max({size, smallest_block_, 2 * last}));
    used_ = 0;
  }
  used_ += size;
  return std::span(blocks_.back()).subspan(used_ - size, size);
}

std::string_view ByteArena::Copy(std::string_view bytes) {
  char* copy = Allocate(bytes.size()).data();
  return {copy, bytes.copy(copy, bytes.size())};
}

void ByteArena::Clear() {
  if (!blocks_.empty()) blocks_.erase(blocks_.begin(), blocks_.end() - 1);
  used_ = 0;
}

void ColumnBuffer::Reset(const Column& column) {
  column_ = &column;
  one_value_ = column.has_one_value();
  one_string_ = one_value_ && column.type == DataType::kBytes;
  one_real_ = one_value_ && IsFloating(column.type);
  number_bytes_ = 0;
  strings_.clear();
  list_offsets_.assign(1, 0);
  if (!one_value_) arena_.Clear();
}

int64_t ColumnBuffer::values() const {
  return static_cast<int64_t>(strings_.size() +
                              number_bytes_ / DataTypeSize(column_->type));
}

char* ColumnBuffer::AddRaw(size_t bytes) {
  if (numbers_.size() - number_bytes_ < bytes) {
    numbers_.resize(2 * numbers_.size() + bytes);
  }
  number_bytes_ += bytes;
  return numbers_.data() + number_bytes_ - bytes;
}

template <typename T>
void ColumnBuffer::Push(T value) {
  std::memcpy(AddRaw(sizeof(T)), &value, sizeof(T));
}

template <typename Integer>
absl::Status ColumnBuffer::AddWhole(Integer value) {
  const auto add = [&](auto narrow) {
    if (std::cmp_not_equal(narrow, value)) {
      return DoesNotFit(value, column_->type);
    }
    Push(narrow);
    return absl::OkStatus();
  };
  switch (column_->type) {
    case DataType::kBool:
      return add(static_cast<uint8_t>(value & 1));
    case DataType::kInt8:
      return add(static_cast<int8_t>(value));
    case DataType::kInt16:
      return add(static_cast<int16_t>(value));
    case DataType::kInt32:
      return add(static_cast<int32_t>(value));
    case DataType::kInt64:
      return add(static_cast<int64_t>(value));
    case DataType::kUint8:
      return add(static_cast<uint8_t>(value));
    case DataType::kUint16:
      return add(static_cast<uint16_t>(value));
    case DataType::kUint32:
      return add(static_cast<uint32_t>(value));
    case DataType::kUint64:
      return add(static_cast<uint64_t>(value));
    default:
      return AddReal(static_cast<double>(value));
  }
}

absl::Status ColumnBuffer::AddInteger(int64_t value) { return AddWhole(value); }

absl::Status ColumnBuffer::AddUnsigned(uint64_t value) {
  return AddWhole(value);
}

absl::Status ColumnBuffer::AddReal(double value) {
  const auto add = [&](auto narrow) {
    if (std::isinf(static_cast<float>(narrow)) && !std::isinf(value)) {
      return DoesNotFit(value, column_->type);
    }
    Push(narrow);
    return absl::OkStatus();
  };
  switch (column_->type) {
    case DataType::kFloat64:
      Push(value);
      return absl::OkStatus();
    case DataType::kFloat32:
      return add(static_cast<float>(value));
    case DataType::kFloat16:
      return add(Float16(static_cast<float>(value)));
    case DataType::kBfloat16:
      return add(Bfloat16(static_cast<float>(value)));
    default:
      // Beyond 2^53 the last digits may be lost already.
      if (!(std::abs(value) < 0x1p53) || value != std::floor(value)) {
        return DoesNotFit(value, column_->type);
      }
      return AddWhole(static_cast<int64_t>(value));
  }
}

bool ColumnBuffer::AddPlainNumber(std::string_view text) {
  if (column_->type == DataType::kFloat32) {
    float value = 0;
    if (!ParseReal(text, value)) return false;
    Push(value);
    return true;
  }
  if (IsFloating(column_->type)) {
    double value = 0;
    return ParseReal(text, value) && AddReal(value).ok();
  }
  if (int64_t value = 0; ParseWhole(text, value)) return AddWhole(value).ok();
  uint64_t value = 0;
  return ParseWhole(text, value) && AddWhole(value).ok();
}

absl::Status ColumnBuffer::AddText(std::string_view text, NumberStyle style) {
  const DataType type = column_->type;
  if (type == DataType::kBytes) {
    AddString(text);
    return absl::OkStatus();
  }
  if ((style.decimal == '.' || text.find('.') == std::string_view::npos) &&
      AddPlainNumber(text)) {
    return absl::OkStatus();
  }
  if (bool flag = false; type == DataType::kBool &&
                         absl::SimpleAtob(ToAbsl(TrimBlanks(text)), &flag)) {
    return AddWhole(flag ? 1 : 0);
  }
  if (AddPlainNumber(NumpyScalarValue(TrimBlanks(text))))
    return absl::OkStatus();
  // In whole numbers, "1.000" may be a thousand whatever marks the decimals.
  if (!IsFloating(type) && !style.stated) style.decimal = 0;
  std::string scratch;
  STOKER_ASSIGN_OR_RETURN(std::string_view plain,
                          PlainNumber(text, style, scratch));
  // Data frames write "3.0" for 3.
  if (const size_t last = plain.find_last_not_of('0');
      !IsFloating(type) && last != std::string_view::npos &&
      plain[last] == '.') {
    plain = plain.substr(0, last);
  }
  if (AddPlainNumber(plain)) return absl::OkStatus();
  if (int64_t whole = 0;
      !IsFloating(type) && ParseWholeWithExponent(plain, whole)) {
    return AddWhole(whole);
  }
  return InvalidArgument(
      QuotedStart(text),
      LooksLikeNumber(text) ? " does not fit " : " is not a value of type ",
      DataTypeName(type));
}

absl::Status ColumnBuffer::EndSample() {
  if (one_value_) return absl::OkStatus();
  const int64_t count = values() - list_offsets_.back();
  if (!column_->is_list && count != column_->count()) {
    return InvalidArgument("it has ", count, " values, but ",
                           column_->TypeName(), " needs ", column_->count());
  }
  if (column_->has_rows() && count % column_->count() != 0) {
    return InvalidArgument("it has ", count, " values, but ",
                           column_->TypeName(), " needs a multiple of ",
                           column_->count());
  }
  list_offsets_.push_back(values());
  return absl::OkStatus();
}

absl::Status ColumnBuffer::AddListFromText(std::string_view text,
                                           NumberStyle style,
                                           char list_delimiter) {
  if (std::ssize(text) > kMostValuesInText &&
      std::ranges::count_if(text, [list_delimiter](char letter) {
        return letter == list_delimiter || letter == ',' || letter == '\'' ||
               letter == '"' || absl::ascii_isspace(letter);
      }) > kMostValuesInText) {
    return InvalidArgument("the list has more than ", kMostValuesInText,
                           " delimiters");
  }
  if (column_->type == DataType::kBytes) {
    STOKER_ASSIGN_OR_RETURN(
        const bool was_in_brackets,
        ParseStringList(text, list_delimiter, arena_, strings_));
    if (was_in_brackets) return EndSample();
  } else if (text.starts_with('[')) {
    // NumPy wraps a long array.
    if (text.find('\n') != std::string_view::npos) {
      const std::span<char> line = arena_.Allocate(text.size());
      std::ranges::replace_copy_if(
          text, line.begin(),
          [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
      text = {line.data(), line.size()};
    }
    Shape shape = column_->shape;
    if (column_->is_list) shape.insert(shape.begin(), -1);
    const absl::Status status =
        shape.size() > 1 && TrimBlanks(text.substr(1)).starts_with('[')
            ? AddNestedValues(text, shape, style, list_delimiter)
            : AddListValues(text, style, list_delimiter);
    if (status.ok()) return EndSample();
    return text.find(" ...") == std::string_view::npos ? status
                                                       : ShortenedListError();
  }
  STOKER_RETURN_IF_ERROR(AddListValues(text, style, list_delimiter));
  return EndSample();
}

absl::Status ColumnBuffer::AddNestedValues(std::string_view text,
                                           std::span<const int64_t> shape,
                                           NumberStyle style,
                                           char list_delimiter) {
  int64_t count = 0;
  text = TrimBlanks(text);
  const auto misfit = [&, whole = text] {
    return InvalidArgument(QuotedStart(whole), " does not fit ",
                           column_->TypeName());
  };
  if (!text.starts_with('[') || !text.ends_with(']')) return misfit();
  if (shape.size() == 1) {
    const int64_t before = values();
    STOKER_RETURN_IF_ERROR(AddListValues(text, style, list_delimiter));
    return values() - before == shape[0] ? absl::OkStatus() : misfit();
  }
  for (text = text.substr(1, text.size() - 2); !text.empty(); ++count) {
    size_t end = 0;
    for (int64_t depth = 0; end < text.size();) {
      const char letter = text[end++];
      if (letter == '[') ++depth;
      if (letter == ']' && --depth == 0) break;
    }
    STOKER_RETURN_IF_ERROR(AddNestedValues(
        text.substr(0, end), shape.subspan(1), style, list_delimiter));
    text = TrimBlanks(text.substr(end));
    if (text.starts_with(',')) text.remove_prefix(1);
  }
  return count == shape[0] || shape[0] < 0 ? absl::OkStatus() : misfit();
}

absl::Status ColumnBuffer::AddListValues(std::string_view text,
                                         NumberStyle style,
                                         char list_delimiter) {
  const bool has_numbers = column_->type != DataType::kBytes;
  if (has_numbers) {
    STOKER_RETURN_IF_ERROR(
        UnwrapNumberList(text, column_->type, style, list_delimiter));
  }
  if (list_delimiter == 0 || list_delimiter == ' ') {
    while (!text.empty()) {
      const size_t end = std::min(text.find(' '), text.size());
      if (end > 0 && has_numbers) {
        STOKER_RETURN_IF_ERROR(AddText(text.substr(0, end), style));
      } else if (end > 0) {
        AddString(text.substr(0, end));
      }
      text.remove_prefix(std::min(end + 1, text.size()));
    }
  } else if (!TrimBlanks(text).empty()) {
    for (const absl::string_view value :
         absl::StrSplit(ToAbsl(text), list_delimiter)) {
      const std::string_view one = TrimBlanks(FromAbsl(value));
      if (has_numbers && one.find(' ') != std::string_view::npos) {
        return InvalidArgument(
            QuotedStart(one),
            " is ambiguous: a space may part the list's values, or group a "
            "number's digits; a list has one delimiter, here ",
            Quoted({&list_delimiter, 1}));
      }
      STOKER_RETURN_IF_ERROR(AddText(one, style));
    }
  }
  return absl::OkStatus();
}

absl::Status ColumnBuffer::AddMissingSample(
    const std::optional<std::string>& filler) {
  if (!filler && !column_->gap_advice.empty()) {
    return InvalidArgument("it has no value; ", column_->gap_advice);
  }
  if (!filler) {
    return InvalidArgument(
        "it has no value; set missing=0, or another number, to fill such gaps");
  }
  const int64_t count = column_->is_list ? 0 : column_->count();
  const bool is_text = column_->type == DataType::kBytes;
  for (int64_t i = 0; i < count; ++i) {
    STOKER_RETURN_IF_ERROR(Annotate(
        AddText(is_text ? std::string_view() : *filler, {}), "option missing"));
  }
  return EndSample();
}

void ColumnBuffer::Truncate(int64_t samples) {
  const int64_t kept = one_value_ ? samples : list_offsets_[samples];
  if (!one_value_) list_offsets_.resize(samples + 1);
  if (column_->type == DataType::kBytes) return strings_.resize(kept);
  number_bytes_ = kept * DataTypeSize(column_->type);
}

absl::Status AddShapeBlob(const Column& column,
                          std::span<const int64_t> list_offsets, Chunk& out) {
  if (!column.has_rows()) return absl::OkStatus();
  const int64_t samples = std::ssize(list_offsets) - 1;
  STOKER_ASSIGN_OR_RETURN(
      Tensor * shapes,
      out.TryAllocate(column.shape_blob(), DataType::kInt64,
                      {samples, 1 + std::ssize(column.shape)}));
  auto next = shapes->MutableSpan<int64_t>().begin();
  for (int64_t i = 0; i < samples; ++i) {
    *next++ = (list_offsets[i + 1] - list_offsets[i]) / column.count();
    next = std::ranges::copy(column.shape, next).out;
  }
  return absl::OkStatus();
}

absl::Status ColumnBuffer::Emit(int64_t samples, Chunk& out) const {
  STOKER_RETURN_IF_ERROR(EmitValues(samples, out));
  return AddShapeBlob(*column_, list_offsets_, out);
}

absl::Status ColumnBuffer::EmitValues(int64_t samples, Chunk& out) const {
  TensorLayout layout{column_->type,
                      column_->is_list ? Shape() : column_->shape,
                      column_->is_list};
  layout.shape.insert(layout.shape.begin(), samples);
  if (layout.ragged) layout.list_values = values();
  for (const std::string_view text : strings_) {
    layout.string_bytes += std::ssize(text);
  }
  STOKER_ASSIGN_OR_RETURN(Tensor * tensor,
                          out.TryAllocate(column_->name, layout));
  if (layout.ragged) {
    std::copy(list_offsets_.begin(), list_offsets_.end(),
              tensor->mutable_list_offsets().begin());
  }
  char* const data = static_cast<char*>(tensor->mutable_data());
  if (layout.type != DataType::kBytes) {
    std::copy_n(numbers_.begin(), number_bytes_, data);
    return absl::OkStatus();
  }
  int64_t* offset = tensor->mutable_string_offsets().data();
  int64_t end = *offset = 0;
  for (const std::string_view text : strings_) {
    if (!text.empty()) std::memcpy(data + end, text.data(), text.size());
    *++offset = end += std::ssize(text);
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
