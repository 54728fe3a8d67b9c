// Finds out how a JSON file holds its records, and frames them.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_JSONL_JSON_LAYOUT_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_JSONL_JSON_LAYOUT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/records/record_format.h"

namespace stoker::internal {

inline constexpr Option kRecordsOption = {
    .key = "records",
    .help =
        "The key under which a file of one object has its list of records, "
        "such as `data` "
        "or `result.items`. With `.`, the object itself is a record."};

// Frames the records of a JSON file. A subclass parses them.
class JsonFraming : public FileParser {
 public:
  // Reads the start of the file. `stated_encoding` and `records` are the
  // options' values, and `wanted` the columns that the user named.
  absl::Status FindLayout(const FileSet& files, int file,
                          const std::string& stated_encoding,
                          const std::string& records,
                          const std::vector<Column>& wanted);

  absl::Status FindFrame(std::string_view bytes, bool at_end,
                         Frame& frame) const override;
  std::string_view Trim(std::string_view bytes) const override;
  absl::Status CheckTrailer(std::string_view buffered, ByteStream& rest,
                            absl::FunctionRef<bool()> cancelled) const override;

  bool has_lines() const { return layout_ == Layout::kLines; }

 private:
  enum class Layout {
    kLines,
    kObjects,  // Objects that span lines, one after another.
    kList,
  };

  absl::Status FindLine(std::string_view bytes, bool at_end,
                        Frame& frame) const;
  static void FindObject(std::string_view bytes, Frame& frame);
  static absl::Status FindItem(std::string_view bytes, Frame& frame);

  Layout layout_ = Layout::kLines;
  int64_t depth_ = 0;  // How many objects enclose the list.
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_JSONL_JSON_LAYOUT_H_
