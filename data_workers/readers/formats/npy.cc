// The format npy, which is one NumPy array.

#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/records/npy_header.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

Likeness ProbeNpy(std::string_view head) {
  return head.starts_with(kNpyMagic) ? Likeness::kCertain : Likeness::kNone;
}

absl::StatusOr<ArrayHeader> ReadHeaderOfNpyFile(const FileSet& files,
                                                int file) {
  STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream, OpenBytes(files, file));
  return ReadNpyHeader(*stream);
}

}  // namespace

std::vector<Format> NpyFormats() {
  return {{.name = "npy",
           .blobs = "`data`, a row",
           .extensions = {"npy"},
           .probe = ProbeNpy,
           .options = ArrayOptions(),
           .open = OpenArrays<ReadHeaderOfNpyFile>}};
}

}  // namespace stoker::internal
