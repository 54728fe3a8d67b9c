// Splits delimited text into rows and fields.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DIALECT_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DIALECT_H_

#include <string>
#include <string_view>
#include <vector>

#include <absl/base/attributes.h>
#include <absl/status/status.h>

#include "data_workers/readers/formats/table/simd/plain_row.h"
#include "data_workers/readers/records/record_format.h"

namespace stoker::internal {

inline constexpr size_t kMostFields = 1 << 20;

struct Dialect {
  char delimiter = 0;  // If it is 0, a line is one field.
  char quote = 0;      // If it is 0, quotes are text.
  char line_end = '\n';
  bool padded = false;  // Spaces around fields are no part of them.
  // Within quotes, a backslash escapes a quote or a backslash, as Spark writes
  // it. Otherwise a quote is doubled.
  bool backslash = false;

  // Finds the end of the first row, by the rules of FileParser::FindFrame. A
  // quoted field may span lines, and a quote opens one only at a field's start.
  // It sets `may_escape` if a backslash within quotes may be meant to escape
  // one.
  absl::Status FindRow(std::string_view bytes, bool at_end, Frame& frame,
                       bool* may_escape = nullptr) const;
  // Splits a row. The fields point into `row` or, where quotes were escaped,
  // into `arena`. After an error, `fields` has those before the bad one. It
  // also sets `is_ascii` where that costs no second pass.
  ABSL_ATTRIBUTE_ALWAYS_INLINE absl::Status Split(
      std::string_view row, ByteArena& arena,
      std::vector<std::string_view>& fields, bool* is_ascii = nullptr) const {
    if (row.size() >= kMostFields) return SplitLongRow(row, arena, fields);
    const RowTraits traits = SplitPlainRow(row, delimiter, quote, fields);
    if (is_ascii != nullptr) *is_ascii = traits.is_ascii;
    if (!traits.has_quote && !padded && delimiter != 0) return absl::OkStatus();
    return FieldsFromPieces(row, arena, fields);
  }
  // Whether `row` has only spaces and empty fields. A lone "" is a value.
  bool IsBlank(std::string_view row) const;
  // The bytes that two spellings of one header may differ in, besides case.
  std::string Fillers() const {
    return {' ', '\t', '_', '-', '"', quote, delimiter};
  }

 private:
  // Keeps no piece for a delimiter within quotes, and stops at kMostFields.
  absl::Status SplitLongRow(std::string_view row, ByteArena& arena,
                            std::vector<std::string_view>& fields) const;
  // Trims, joins and unquotes the pieces between delimiters, in place.
  absl::Status FieldsFromPieces(std::string_view row, ByteArena& arena,
                                std::vector<std::string_view>& fields) const;
};

inline bool IsInQuotes(std::string_view cell) {
  return cell.size() > 1 && cell.front() == '"' && cell.back() == '"';
}

// Names a delimiter for a message: "commas", "tabs" and so on.
std::string DelimiterName(char delimiter);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DIALECT_H_
