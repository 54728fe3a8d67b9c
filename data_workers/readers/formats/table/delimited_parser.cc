#include "data_workers/readers/formats/table/delimited_parser.h"

#include <algorithm>

#include "data_workers/readers/formats/table/ambiguity.h"
#include "data_workers/readers/formats/table/doubtful_rows.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

absl::Status EscapeError(std::string_view what) {
  return InvalidArgument("a backslash may escape ", what,
                         " here, as Spark writes it; set escape=backslash, or "
                         "escape=double if backslashes are text");
}

}  // namespace

std::string DefaultColumnName(size_t field) {
  return Cat("column_", field + 1);
}

inline absl::Status DelimitedParser::AddTyped(std::string_view text,
                                              ColumnBuffer& column,
                                              const RecordBuffers& out) const {
  const Column& spec = column.column();
  if (spec.type != DataType::kBytes && !spec.is_list &&
      (text.empty() || text[0] < '-' || text[0] > '9') && IsGap(text)) {
    return column.AddMissingSample(options_.missing);
  }
  if (!marks || !column.takes_one_real()) {
    return column.AddSampleFromText(text, style, options_.list_delimiter);
  }
  if (marks->IsPlain(&column - out.columns.data(), text) &&
      column.AddPlainNumber(text)) {
    return absl::OkStatus();
  }
  return AddUnusualReal(text, column, out);
}

absl::Status DelimitedParser::AddUnusualReal(std::string_view text,
                                             ColumnBuffer& column,
                                             const RecordBuffers& out) const {
  STOKER_ASSIGN_OR_RETURN(
      const NumberStyle own,
      marks->StyleFor(&column - out.columns.data(), text, out.call));
  return column.AddText(text, own);
}

absl::Status DelimitedParser::FindFrame(std::string_view bytes, bool at_end,
                                        Frame& frame) const {
  bool may_escape = false;
  absl::Status status = dialect.FindRow(bytes, at_end, frame, &may_escape);
  if (may_escape && doubts_escapes) {
    const Verdict escaped =
        IsEscapedRow({dialect, width, bytes, at_end, frame});
    if (escaped == Verdict::kYes) return EscapeError("a quote");
    if (escaped == Verdict::kNeedsMore) frame = {};
  }
  if (!status.ok() || !frame.is_record) return status;
  const std::string_view row(bytes.data(), frame.length);
  if (doubts_backslashes && MayEscapeBackslash(dialect, row))
    return EscapeError("a backslash");
  if (doubtful_starts.MayHave(row) || frame.length == bytes.size() ||
      (doubts_quotes && row.find('"') != std::string_view::npos)) {
    return FrameDoubtfulRow(bytes, at_end, frame);
  }
  return absl::OkStatus();
}

// A data frame writes a sample of gaps as a row of empty cells, and so does a
// spreadsheet the unused rows below a table.
absl::Status DelimitedParser::FrameBlankRow(std::string_view bytes, bool at_end,
                                            Frame& frame) const {
  constexpr int64_t kMostRowsOfGaps = 100;
  const std::string_view row = bytes.substr(0, frame.length);
  frame.is_record =
      width < 2
          ? options_.keep_blank
          : options_.rows_of_gaps != RowChoice::kSkip &&
                std::ranges::count(row, dialect.delimiter) + size_t{1} >= width;
  const bool has_return = bytes.substr(frame.length).starts_with('\r');
  const bool may_be_spreadsheet = has_byte_order_mark || has_return;
  if (!frame.is_record || width < 2 ||
      options_.rows_of_gaps == RowChoice::kKeep || !may_be_spreadsheet) {
    return absl::OkStatus();
  }
  const char blanks[] = {
      dialect.delimiter, dialect.quote, ' ', '\t', '\r', '\n', '\x1a'};
  const std::string_view run = bytes.substr(
      0, bytes.find_first_not_of(blanks, frame.size, sizeof(blanks)));
  const bool is_last = run.size() == bytes.size();
  const int64_t lines = std::ranges::count(run, line_end);
  if (is_last && !at_end) {
    frame = {};
  } else if (is_last && has_byte_order_mark && has_return) {
    frame = {.size = run.size(), .lines = lines};
  } else if (is_last || lines > kMostRowsOfGaps) {
    return InvalidArgument(
        "the rows of empty cells from here on may be samples whose gaps the "
        "option missing fills, or a spreadsheet's unused rows; set "
        "blank_lines=keep or blank_lines=skip");
  }
  return absl::OkStatus();
}

absl::Status DelimitedParser::FrameDoubtfulRow(std::string_view bytes,
                                               bool at_end,
                                               Frame& frame) const {
  const std::string_view text = bytes.substr(0, frame.length);
  const bool may_be_special = doubtful_starts.MayHave(text);
  if (may_be_special && dialect.IsBlank(text)) {
    return FrameBlankRow(bytes, at_end, frame);
  }
  if (may_be_special && later_header.MayBe(text)) {
    STOKER_ASSIGN_OR_RETURN(const bool is_header, later_header.Is(text));
    frame.is_record = !is_header;
    if (is_header) return absl::OkStatus();
  }
  const RowInTable row{dialect, width, bytes, at_end, frame};
  const Verdict quoted = doubts_quotes ? IsQuotedRow(row) : Verdict::kNo;
  if (quoted == Verdict::kYes) return QuotedFieldError();
  const Verdict totals =
      may_be_special && width > 1 && options_.totals_row != RowChoice::kKeep
          ? IsTotalsRow(row, later_header)
          : Verdict::kNo;
  if (quoted == Verdict::kNeedsMore || totals == Verdict::kNeedsMore) {
    frame = {};
  } else if (totals == Verdict::kYes) {
    frame.is_record = false;
    if (options_.totals_row == RowChoice::kSkip) return absl::OkStatus();
    return InvalidArgument(QuotedStart(text),
                           " may be a row of totals or a sample; set "
                           "totals_row=skip or totals_row=keep");
  } else if (frame.length == bytes.size()) {
    return CheckLastRow(text);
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
    return fields.size() == kMostFields
               ? status
               : InField(status, FieldName(fields.size()));
  }
  if (!is_ascii && checks_utf8_) STOKER_RETURN_IF_ERROR(CheckUtf8(row));
  if (fields.size() != width) {
    if (const absl::Status status = CheckWidth(fields); !status.ok()) {
      return BadRow(fields, status);
    }
  }
  ColumnBuffer* next = out.columns.data();
  for (const int field : field_of_column) {
    ColumnBuffer& column = *next++;
    const std::string_view text = fields[field];
    if (column.takes_one_string()) {
      column.AddString(text);
    } else if (const absl::Status status = AddTyped(text, column, out);
               !status.ok()) {
      return BadRow(fields, InField(status, FieldName(field)));
    }
  }
  return absl::OkStatus();
}

// The first row is a record, so only its end is wanted. If the bytes are one
// line, that needs no look at quotes.
std::string_view DelimitedParser::Trim(std::string_view bytes) const {
  Frame frame;
  if (line_end == '\n' && bytes.find('\n') == bytes.size() - 1) {
    EndFrameAt(bytes, bytes.size() - 1, frame);
  } else if (!dialect.FindRow(bytes, true, frame).ok()) {
    return bytes;
  }
  return bytes.substr(0, frame.length);
}

absl::Status DelimitedParser::BadRow(
    const std::vector<std::string_view>& fields,
    const absl::Status& error) const {
  STOKER_RETURN_IF_ERROR(later_header.CheckBadRecord(fields));
  return error;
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
