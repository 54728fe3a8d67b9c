// Lets storage that always lists with sizes answer List too. It is inline for
// the Arrow module, which does not link the readers.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_ENTRY_NAMES_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_ENTRY_NAMES_H_

#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/file_system.h"

namespace stoker::internal {

inline absl::StatusOr<std::vector<std::string>> NamesOfEntries(
    absl::StatusOr<std::vector<FolderEntry>> entries) {
  if (!entries.ok()) return entries.status();
  std::vector<std::string> names;
  names.reserve(entries->size());
  for (FolderEntry& entry : *entries) names.push_back(std::move(entry.name));
  return names;
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_ENTRY_NAMES_H_
