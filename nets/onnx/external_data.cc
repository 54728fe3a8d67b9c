#include "nets/onnx/external_data.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <system_error>

#include <absl/strings/numbers.h>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

absl::StatusOr<int64_t> EntryNumber(
    const std::map<std::string, std::string>& entries, const std::string& key,
    int64_t fallback) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return fallback;
  int64_t number = 0;
  if (absl::SimpleAtoi(entry->second, &number) && number >= 0) return number;
  return InvalidArgument("its ", key, " is ", Quoted(entry->second),
                         ", which is no number of bytes");
}

}  // namespace

absl::StatusOr<std::string> ExternalData::Resolve(
    const std::string& location) const {
  namespace fs = std::filesystem;
  const absl::Status outside = absl::PermissionDeniedError(
      Cat("its file ", Quoted(location), " is not in the model's own folder"));
  const fs::path relative = location;
  if (relative.is_absolute() || location.find('\0') != std::string::npos ||
      std::count(relative.begin(), relative.end(), "..") > 0) {
    return outside;
  }
  if (model_.open_external) return relative.lexically_normal().string();
  std::error_code error;
  const fs::path folder =
      fs::canonical((fs::path(".") / model_.path).parent_path(), error);
  const fs::path file =
      error ? fs::path() : fs::canonical(folder / relative, error);
  if (error)
    return SystemError(error.value(), Cat("its file ", Quoted(location)));
  if (std::mismatch(folder.begin(), folder.end(), file.begin(), file.end())
          .first != folder.end()) {
    return outside;
  }
  return file.string();
}

absl::Status ExternalData::Open(const std::string& path,
                                const std::string& what) {
  if (path == open_path_) return absl::OkStatus();
  if (model_.open_external) {
    absl::StatusOr<ByteSource> file = model_.open_external(path);
    if (!file.ok()) return Annotate(file.status(), what);
    open_ = *std::move(file);
  } else {
    STOKER_ASSIGN_OR_RETURN(open_,
                            OpenByteSource(path, O_RDONLY | O_NOFOLLOW, what));
  }
  open_path_ = path;
  return absl::OkStatus();
}

absl::StatusOr<Buffer> ExternalData::Read(
    const std::map<std::string, std::string>& entries, int64_t bytes) {
  const auto location = entries.find("location");
  if (location == entries.end() || location->second.empty()) {
    return InvalidArgument("it is external, but has no location");
  }
  STOKER_ASSIGN_OR_RETURN(const int64_t offset,
                          EntryNumber(entries, "offset", 0));
  STOKER_ASSIGN_OR_RETURN(const int64_t length,
                          EntryNumber(entries, "length", bytes));
  if (length != bytes) {
    return InvalidArgument("its length is ", length, ", but its shape needs ",
                           bytes, " bytes");
  }
  const std::string what = Cat("its file ", Quoted(location->second));
  STOKER_ASSIGN_OR_RETURN(const std::string path, Resolve(location->second));
  File& file = files_[path];
  if (const auto known = file.ranges.find({offset, bytes});
      known != file.ranges.end()) {
    return known->second;
  }
  STOKER_RETURN_IF_ERROR(Open(path, what));
  if (offset > open_.size || bytes > open_.size - offset) {
    return InvalidArgument("it needs ", bytes, " bytes from offset ", offset,
                           ", but ", what, " has ", open_.size);
  }
  // Limit the total to the file's size. With overlapping ranges, a small file
  // could otherwise ask for any amount of memory.
  file.bytes_read += bytes;
  if (file.bytes_read > open_.size) {
    return InvalidArgument("the tensors in ", what, " overlap");
  }
  STOKER_ASSIGN_OR_RETURN(Tensor read,
                          Tensor::Allocate(DataType::kUint8, {bytes}));
  STOKER_RETURN_IF_ERROR(Annotate(
      open_.read(offset,
                 {static_cast<char*>(read.mutable_data()), read.num_bytes()}),
      what));
  return file.ranges[{offset, bytes}] = read.buffer();
}

}  // namespace stoker::internal
