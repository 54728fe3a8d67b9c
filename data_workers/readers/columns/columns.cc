#include "data_workers/readers/columns/columns.h"

#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/cord.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "data_workers/readers/storage/paths.h"
#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"

namespace stoker::internal {
namespace {

constexpr char kFaultOfFilePayload[] = "stoker/fault_of_file";

absl::Status ParseColumnType(absl::string_view text, Column& column) {
  constexpr int64_t kMostValues = int64_t{1} << 28;
  column.typed = true;
  while (absl::ConsumeSuffix(&text, "]")) {
    if (!column.is_list && absl::ConsumeSuffix(&text, "[")) {
      column.is_list = true;
      continue;
    }
    const size_t open = text.rfind('[');
    int32_t dim = 0;
    if (column.is_list || open == absl::string_view::npos ||
        !absl::SimpleAtoi(text.substr(open + 1), &dim) || dim < 1 ||
        column.count() * dim > kMostValues) {
      return InvalidArgument(
          "a type ends in [] for a list, or in sizes such as [2][3], or in "
          "[][4] for a list of rows");
    }
    column.shape.insert(column.shape.begin(), dim);
    text = text.substr(0, open);
  }
  const std::string name = absl::AsciiStrToLower(text);
  if (name == "string" || name == "text") return absl::OkStatus();
  column.is_raw = name == "bytes";
  const absl::StatusOr<DataType> type = ParseDataType(name);
  if (type.ok()) {
    column.type = *type;
    return absl::OkStatus();
  }
  std::vector<std::string> names = {"string", "int64", "float32"};
  for (int i = 0; i <= static_cast<int>(DataType::kBytes); ++i) {
    names.emplace_back(DataTypeName(static_cast<DataType>(i)));
  }
  return InvalidArgument(
      "there is no type ", Quoted(name),
      SuggestionOrStop(name == "int" ? "int64" : name, names),
      " The types are ", QuotedList(names));
}

absl::StatusOr<Column> ParseColumn(absl::string_view text) {
  Column column;
  if (const size_t colon = text.rfind(':'); colon != absl::string_view::npos) {
    STOKER_RETURN_IF_ERROR(ParseColumnType(
        absl::StripAsciiWhitespace(text.substr(colon + 1)), column));
    text = text.substr(0, colon);
  }
  if (const size_t equals = text.find('='); equals != absl::string_view::npos) {
    column.name =
        std::string(absl::StripAsciiWhitespace(text.substr(0, equals)));
    text.remove_prefix(equals + 1);
  }
  column.fields = absl::StrSplit(text, '|');
  for (std::string& field : column.fields) {
    absl::StripAsciiWhitespace(&field);
    if (field.empty()) return InvalidArgument("a column has no name");
  }
  if (column.name.empty()) column.name = column.fields[0];
  return column;
}

std::vector<std::string> ColumnItems(KeyValueOptions& options) {
  std::vector<std::string> items;
  for (const std::string& item : options.List(kColumnsOption)) {
    const absl::StatusOr<std::vector<std::string>> expanded =
        ExpandBraces(item);
    if (!expanded.ok()) {
      options.Refuse(kColumnsOption, FromAbsl(expanded.status().message()));
      return {};
    }
    items.insert(items.end(), expanded->begin(), expanded->end());
  }
  return items;
}

}  // namespace

int64_t Column::count() const {
  int64_t values = 1;
  for (const int64_t dim : shape) values *= dim;
  return values;
}

std::string Column::TypeName() const {
  std::string text(type == DataType::kBytes ? "string" : DataTypeName(type));
  if (is_list) text += "[]";
  for (const int64_t dim : shape) text += Cat("[", dim, "]");
  return text;
}

std::vector<Column> ParseColumns(KeyValueOptions& options) {
  std::vector<Column> columns;
  std::set<std::string> names;
  for (const std::string& item : ColumnItems(options)) {
    absl::StatusOr<Column> column = ParseColumn(item);
    if (!column.ok()) {
      options.Refuse(kColumnsOption, FromAbsl(column.status().message()));
      return {};
    }
    if (column->name != kUnwantedColumn && !names.insert(column->name).second) {
      options.Refuse(kColumnsOption, Cat("it names ", Quoted(column->name),
                                         " twice; rename one, as in new=old"));
      return {};
    }
    columns.push_back(*std::move(column));
  }
  return columns;
}

char ReadDecimalOption(KeyValueOptions& options, std::span<Column> columns) {
  const std::optional<std::string> text = options.TextIfSet(kDecimalOption);
  if (!text) return 0;
  const std::string word = absl::AsciiStrToLower(*text);
  const char mark = word == "," || word == "comma" ? ',' : '.';
  if (mark == '.' && word != "." && word != "point") {
    options.Refuse(kDecimalOption, "must be . or ,");
  }
  for (Column& column : columns)
    column.style = {.decimal = mark, .stated = true};
  return mark;
}

absl::Status FaultOfFile(absl::Status error) {
  error.SetPayload(kFaultOfFilePayload, absl::Cord());
  return error;
}

bool IsFaultOfFile(const absl::Status& error) {
  return error.GetPayload(kFaultOfFilePayload).has_value();
}

std::vector<std::string> BlobNames(const std::vector<Column>& columns) {
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const Column& column : columns) {
    names.push_back(column.name);
    if (column.has_rows()) names.push_back(column.shape_blob());
  }
  return names;
}

absl::Status InField(const absl::Status& status, std::string_view field) {
  return status.ok() ? status : Annotate(status, "field " + Quoted(field));
}

std::string QuotedStart(std::string_view value) {
  constexpr size_t kShown = 60;
  return Quoted(value.substr(0, kShown)) + (value.size() > kShown ? "..." : "");
}

}  // namespace stoker::internal
