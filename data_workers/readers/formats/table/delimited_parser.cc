#include "data_workers/readers/formats/table/delimited_parser.h"

#include <absl/strings/ascii.h>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Whether `text` is what spreadsheets, R or databases write for a missing
// number.
bool IsGap(std::string_view text) {
  text = TrimBlanks(text);
  return text.empty() || text == "NA" || text == "N/A" || text == "n/a" ||
         text == "#N/A" || text == "NULL" || text == "null" || text == "None" ||
         text == "\\N";
}

}  // namespace

std::string DefaultColumnName(size_t field) {
  return Cat("column_", field + 1);
}

inline absl::Status DelimitedParser::AddTyped(std::string_view text,
                                              ColumnBuffer& column) const {
  const Column& spec = column.column();
  if (spec.type != DataType::kBytes && !spec.is_list &&
      (text.empty() || text[0] < '-' || text[0] > '9') && IsGap(text)) {
    return column.AddMissingSample(options_.missing);
  }
  return column.AddSampleFromText(text, style, options_.list_delimiter);
}

absl::Status DelimitedParser::FindFrame(std::string_view bytes, bool at_end,
                                        Frame& frame) const {
  STOKER_RETURN_IF_ERROR(dialect.FindRow(bytes, at_end, frame));
  if (!frame.is_record) return absl::OkStatus();
  const std::string_view row(bytes.data(), frame.length);
  if ((!options_.keep_blank && dialect.IsBlank(row)) ||
      (!repeated_header.empty() && WithoutUtf8Mark(row) == repeated_header)) {
    frame.is_record = false;
  } else if (frame.size == bytes.size() && frame.length == frame.size) {
    return CheckLastRow(row);
  }
  return absl::OkStatus();
}

absl::Status DelimitedParser::Parse(std::string_view record,
                                    RecordBuffers& out) const {
  std::vector<std::string_view>& fields = out.fields;
  const std::string_view row = WithoutUtf8Mark(record);
  bool is_ascii = false;
  if (const absl::Status status =
          dialect.Split(row, out.arena, fields, &is_ascii);
      !status.ok()) {
    return InField(status, FieldName(fields.size()));
  }
  if (!is_ascii && checks_utf8_) STOKER_RETURN_IF_ERROR(CheckUtf8(row));
  if (fields.size() != width) STOKER_RETURN_IF_ERROR(CheckWidth(fields));
  ColumnBuffer* next = out.columns.data();
  for (const int field : field_of_column) {
    ColumnBuffer& column = *next++;
    const std::string_view text = fields[field];
    if (column.takes_one_string()) {
      column.AddString(text);
    } else if (const absl::Status status = AddTyped(text, column);
               !status.ok()) {
      return InField(status, FieldName(field));
    }
  }
  return absl::OkStatus();
}

// Only blank rows and repeated headers lie between records. So if the last
// line is plainly neither, the record ends there and needs no scan.
std::string_view DelimitedParser::Trim(std::string_view bytes) const {
  if (dialect.line_end == '\n' && bytes.ends_with('\n')) {
    Frame frame;
    EndFrameAt(bytes, bytes.size() - 1, frame);
    const std::string_view row = bytes.substr(0, frame.length);
    if (!row.empty() && absl::ascii_isgraph(row.back()) &&
        row.back() != dialect.delimiter && row.back() != dialect.quote &&
        (repeated_header.empty() || !row.ends_with(repeated_header))) {
      return row;
    }
  }
  return FileParser::Trim(bytes);
}

std::string DelimitedParser::FieldName(size_t field) const {
  return field < names.size() ? names[field] : DefaultColumnName(field);
}

absl::Status DelimitedParser::CheckWidth(
    const std::vector<std::string_view>& fields) const {
  size_t filled = fields.size();
  while (allows_empty_tail && filled > 0 &&
         TrimBlanks(fields[filled - 1]).empty()) {
    --filled;
  }
  if (fields.size() >= width && filled <= max_filled) return absl::OkStatus();
  const std::string counts = Cat(
      "the row has ", fields.size(), fields.size() == 1 ? " field" : " fields",
      ", parted by ", DelimiterName(dialect.delimiter), ", but ",
      options_.table.header ? "the header names " : "there should be ", width);
  if (fields.size() < width) {
    return InvalidArgument(counts, ": field ", Quoted(FieldName(fields.size())),
                           " is missing");
  }
  return InvalidArgument(
      counts,
      ". Quote a field that holds the delimiter, or check the options "
      "delimiter, quote and skip_rows");
}

// Checks a last row that has no line break. If it lacks fields, that is a
// framing error, so that on_error=skip cannot hide a truncated file.
absl::Status DelimitedParser::CheckLastRow(std::string_view row) const {
  ByteArena arena;
  std::vector<std::string_view> fields;
  if (!dialect.Split(row, arena, fields).ok() || fields.size() >= width) {
    return absl::OkStatus();
  }
  return absl::DataLossError(
      Cat("the file is cut short: it ends without a line break, and before "
          "field ",
          Quoted(FieldName(fields.size()))));
}

}  // namespace stoker::internal
