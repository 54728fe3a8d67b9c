#include "workspace/base/byte_source.h"

#include <sys/stat.h>

#include <cerrno>
#include <memory>

#include "workspace/base/errors.h"
#include "workspace/base/files.h"

namespace stoker::internal {

absl::StatusOr<ByteSource> OpenByteSource(const std::string& path, int flags,
                                          std::string_view what) {
  const auto file = std::make_shared<FileDescriptor>();
  STOKER_ASSIGN_OR_RETURN(*file, OpenRegularFile(path, flags, what));
  struct stat info = {};
  if (fstat(file->get(), &info) != 0) return SystemError(errno, what);
  return ByteSource{info.st_size, [file](int64_t offset, std::span<char> out) {
                      return ReadFully(file->get(), offset, out);
                    }};
}

absl::Status WritePiecesAtomically(const std::string& path,
                                   std::span<const std::string_view> pieces) {
  STOKER_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  for (const std::string_view piece : pieces) {
    STOKER_RETURN_IF_ERROR(file.Append(piece));
  }
  return file.Commit();
}

}  // namespace stoker::internal
