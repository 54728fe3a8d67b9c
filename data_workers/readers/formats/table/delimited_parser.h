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

class DelimitedParser : public FileParser {
 public:
  // `options` must outlive it.
  explicit DelimitedParser(const DelimitedOptions& options)
      : options_(options), checks_utf8_(options.encoding != kBinaryEncoding) {}

  absl::Status FindFrame(std::string_view bytes, bool at_end,
                         Frame& frame) const override;
  absl::Status Parse(std::string_view record,
                     RecordBuffers& out) const override;
  std::string_view Trim(std::string_view bytes) const override;

  Dialect dialect;
  NumberStyle style;
  size_t width = 0;  // The fields that a row needs. Empty ones may follow.
  size_t most_filled = 0;  // Those that may have values.
  // With one column, a delimiter at the end may be part of the value.
  bool takes_padding = true;
  std::vector<int> places;  // Each column's field.
  std::vector<std::string> names;
  std::string repeated_header;  // As in files that were joined.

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
