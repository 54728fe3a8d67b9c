// Reads the rows of one table, once its layout is known.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DELIMITED_PARSER_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DELIMITED_PARSER_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data_workers/readers/formats/table/decimal_marks.h"
#include "data_workers/readers/formats/table/delimited_options.h"
#include "data_workers/readers/formats/table/later_header.h"
#include "data_workers/readers/formats/table/row_starts.h"

namespace stoker::internal {

// The name of a field that no header names: "column_1" for field 0.
std::string DefaultColumnName(size_t field);

// DelimitedFormat fills in the public fields from one file's layout.
class DelimitedParser : public FileParser {
 public:
  // `options` must outlive the parser.
  explicit DelimitedParser(const DelimitedOptions& options)
      : options_(options), checks_utf8_(options.encoding != kBinaryEncoding) {}

  absl::Status FindFrame(std::string_view bytes, bool at_end,
                         Frame& frame) const override;
  absl::Status Parse(std::string_view record,
                     RecordBuffers& out) const override;
  std::string_view Trim(std::string_view bytes) const override;

  Dialect dialect;
  NumberStyle style;
  // Without the option `decimal`, it gives single real numbers their style.
  std::optional<DecimalMarks> marks;
  // Whether a row that is plainly quoted is an error.
  bool doubts_quotes = false;
  // Whether a row that plainly escapes quotes with a backslash is an error, if
  // the dialect doubles them.
  bool doubts_escapes = false;
  // The same for two backslashes within quotes.
  bool doubts_backslashes = false;
  bool has_byte_order_mark = false;
  // The number of fields that a row needs. Empty ones may follow.
  size_t width = 0;
  // How many of a row's fields may have values. It exceeds `width` where the
  // header ends in unnamed columns that the user's `columns` leave out.
  size_t max_filled = 0;
  // Whether extra empty fields may end a row. With one column they may not,
  // since a delimiter at the end could be part of the value.
  bool allows_empty_tail = true;
  std::vector<int> field_of_column;  // For each column, the index of its field.
  // The fields' names, for errors.
  std::vector<std::string> names;
  LaterHeader later_header;
  // How a row starts that may be blank, another header or a row of totals.
  RowStarts doubtful_starts;

 private:
  std::string FieldName(size_t field) const;
  absl::Status FrameBlankRow(std::string_view bytes, bool at_end,
                             Frame& frame) const;
  absl::Status FrameDoubtfulRow(std::string_view bytes, bool at_end,
                                Frame& frame) const;
  absl::Status AddTyped(std::string_view text, ColumnBuffer& column,
                        const RecordBuffers& out) const;
  absl::Status AddUnusualReal(std::string_view text, ColumnBuffer& column,
                              const RecordBuffers& out) const;
  // Returns `error`, unless the row's fields show a worse fault.
  absl::Status BadRow(const std::vector<std::string_view>& fields,
                      const absl::Status& error) const;
  absl::Status CheckWidth(const std::vector<std::string_view>& fields) const;
  absl::Status CheckLastRow(std::string_view row) const;

  const DelimitedOptions& options_;
  const bool checks_utf8_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DELIMITED_PARSER_H_
