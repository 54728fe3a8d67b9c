// Reads the rows of one table, once its layout is known.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DELIMITED_PARSER_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DELIMITED_PARSER_H_

#include <string>
#include <string_view>
#include <vector>

#include "data_workers/readers/formats/table/delimited_options.h"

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
  // The header's text. Rows that repeat it, as in joined files, are skipped.
  std::string repeated_header;

 private:
  std::string FieldName(size_t field) const;
  absl::Status AddTyped(std::string_view text, ColumnBuffer& column) const;
  absl::Status CheckWidth(const std::vector<std::string_view>& fields) const;
  absl::Status CheckLastRow(std::string_view row) const;

  const DelimitedOptions& options_;
  const bool checks_utf8_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DELIMITED_PARSER_H_
