// FileSystem's operations in terms of Arrow's. They block, so call them within
// RunCloudRequest.

#ifndef STOKER_DATA_WORKERS_READERS_ARROW_MODULE_CLOUD_OBJECTS_H_
#define STOKER_DATA_WORKERS_READERS_ARROW_MODULE_CLOUD_OBJECTS_H_

#include <arrow/filesystem/filesystem.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/file_system.h"

namespace stoker::internal {

// For an object only, in one request. `inode` is a hash of its ETag.
arrow::Result<FileInfo> StatObject(arrow::fs::FileSystem& client,
                                   const std::string& path);
arrow::Result<FileInfo> StatObjectOrFolder(arrow::fs::FileSystem& client,
                                           const std::string& path);

// It leaves out the empty objects by which some tools mark folders.
arrow::Result<std::vector<FolderEntry>> ListObjects(
    arrow::fs::FileSystem& client, const std::string& folder);

// The range must lie within the object's size as it was listed.
arrow::Result<int64_t> ReadObject(arrow::fs::FileSystem& client,
                                  const std::string& path, int64_t offset,
                                  std::span<char> out);

arrow::Status WriteObject(arrow::fs::FileSystem& client,
                          const std::string& path,
                          std::span<const std::string_view> pieces);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_ARROW_MODULE_CLOUD_OBJECTS_H_
