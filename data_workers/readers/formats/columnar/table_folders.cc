#include "data_workers/readers/formats/columnar/table_folders.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <utility>

#include <absl/strings/str_split.h>

#include "data_workers/readers/storage/in_parallel.h"
#include "data_workers/readers/storage/paths.h"
#include "data_workers/readers/storage/scheme.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

std::string WithoutHiveEscapes(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t code = 0;
    const char* digits = text.data() + i + 1;
    if (text[i] == '%' && i + 2 < text.size() &&
        std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2) {
      plain += static_cast<char>(code);
      i += 2;
    } else {
      plain += text[i];
    }
  }
  return plain;
}

// A file's folder without the partitions at its end, and without a last slash.
std::string TableFolderOf(const std::string& path) {
  std::error_code ignored;
  const std::string whole =
      SchemeOf(path).empty()
          ? std::filesystem::absolute(path, ignored).lexically_normal().string()
          : path;
  std::string_view folder = whole;
  do {
    folder = FolderOf(folder);
    if (!folder.empty()) folder.remove_suffix(1);
  } while (BaseName(folder).find('=') != std::string_view::npos);
  return std::string(folder);
}

bool HoldsIcebergMetadata(const FileSystem& storage,
                          const std::string& folder) {
  return std::ranges::any_of(
      storage.List(folder).value_or(std::vector<std::string>()),
      [](const std::string& name) {
        return name.find(".metadata.json") != std::string::npos;
      });
}

}  // namespace

std::vector<Partition> PartitionsOf(std::string_view path) {
  std::vector<Partition> partitions;
  for (const absl::string_view folder :
       absl::StrSplit(ToAbsl(FolderOf(path)), '/')) {
    const size_t equals = folder.find('=');
    if (equals == 0 || equals == absl::string_view::npos) continue;
    Partition partition{
        WithoutHiveEscapes(FromAbsl(folder.substr(0, equals))),
        WithoutHiveEscapes(FromAbsl(folder.substr(equals + 1)))};
    if (partition.value == "__HIVE_DEFAULT_PARTITION__")
      partition.value.reset();
    std::erase_if(partitions, [&](const Partition& outer) {
      return outer.key == partition.key;
    });
    partitions.push_back(std::move(partition));
  }
  return partitions;
}

absl::Status CheckNoTableLog(const FileSet& files) {
  // The folders in which a log may lie, each with its kind of table.
  std::map<std::string, std::string_view> places;
  for (int file = 0; file < files.count(); ++file) {
    // A web server has no folders, and may answer for any path.
    if (SchemeOf(files.path(file)).starts_with("http")) continue;
    const std::string folder = TableFolderOf(files.path(file));
    const std::string_view name = BaseName(folder);
    places[folder + "/_delta_log"] = "Delta";
    places[folder + "/.hoodie"] = "Hudi";
    places[folder + "/_spark_metadata"] = "Spark Structured Streaming";
    if (FolderOf(folder).ends_with("://")) continue;  // It is a bucket.
    // Delta may spread its files over folders with random names of two letters.
    if (name.size() == 2) places[Cat(FolderOf(folder), "_delta_log")] = "Delta";
    if (const size_t data = (folder + "/").rfind("/data/");
        data != std::string::npos && !folder.substr(0, data).ends_with(":/")) {
      places[folder.substr(0, data) + "/metadata"] = "Iceberg";
    }
  }
  const std::vector logs(places.begin(), places.end());
  const FileSystem& storage = *files.environment().file_system;
  return ForEachFile(
      files.environment(), static_cast<int>(logs.size()), [&](int i) {
        const std::string& log = logs[i].first;
        const std::string_view kind = logs[i].second;
        const bool is_there =
            kind == "Iceberg"
                ? HoldsIcebergMetadata(storage, log)
                : storage.Stat(log).value_or(FileInfo()).is_folder;
        if (!is_there) return absl::OkStatus();
        return FailedPrecondition(
            log, ": it shows that the files are a table of ", kind,
            ", whose log says which of their rows count. Export the table as "
            "plain Parquet or, if you know that all their rows count, set ",
            kIgnoreTableLogOption.key, "=true");
      });
}

}  // namespace stoker::internal
