// What the folders of a table say about its files: the values of partitions,
// and whether a log decides which files count.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_TABLE_FOLDERS_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_TABLE_FOLDERS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data_workers/readers/options/option.h"
#include "data_workers/readers/storage/file_set.h"

namespace stoker::internal {

inline constexpr Option kIgnoreTableLogOption = {
    .key = "ignore_table_log",
    .type = OptionType::kFlag,
    .default_value = "false",
    .help =
        "Reads the files of a Delta, Iceberg, Hudi or Spark streaming table as "
        "they lie, with "
        "any rows that its log has deleted, replaced or never committed.",
    .effect = OptionEffect::kNone};

// A folder KEY=VALUE, as Hive and Spark write it.
struct Partition {
  std::string key;
  std::optional<std::string> value;  // It may be null.
};

// The partitions of all folders in a file's path. Of two with one key, the
// inner one counts.
std::vector<Partition> PartitionsOf(std::string_view path);

// Fails if a file belongs to a Delta, Iceberg, Hudi or Spark streaming table.
absl::Status CheckNoTableLog(const FileSet& files);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_TABLE_FOLDERS_H_
