// The format safetensors: the header's length, the header, and the tensors.

#include <cstring>

#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/records/arrays.h"
#include "workspace/base/errors.h"
#include "workspace/tensor/safetensors_header.h"

namespace stoker::internal {
namespace {

absl::StatusOr<int64_t> CountRemainingBytes(ByteStream& stream) {
  std::string unwanted(64 << 10, '\0');
  for (int64_t total = 0;;) {
    STOKER_ASSIGN_OR_RETURN(const size_t count, stream.Read(unwanted));
    if (count == 0) return total;
    total += static_cast<int64_t>(count);
  }
}

// A file starts with a 64-bit length below 4 GiB, and then a JSON object. A
// gzip header without a timestamp has the same four zeros, so it is ruled out.
Likeness ProbeSafetensors(std::string_view head) {
  using std::string_view_literals::operator""sv;
  const bool fits = head.size() > 8 && head.substr(4, 5) == "\0\0\0\0{"sv &&
                    !head.starts_with("\x1f\x8b\x08");
  return fits ? Likeness::kStrong : Likeness::kNone;
}

absl::StatusOr<ArrayHeader> ReadSafetensorsHeader(const FileSet& files,
                                                  int file) {
  STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream, OpenBytes(files, file));
  std::string bytes;
  uint64_t length = 0;
  STOKER_RETURN_IF_ERROR(stream->ReadUpTo(sizeof(length), bytes));
  std::memcpy(&length, bytes.data(), bytes.size());
  if (length > kMaxSafetensorsHeaderBytes) {
    return InvalidArgument("not a safetensors file: it starts with ",
                           Quoted(bytes));
  }
  const auto start = static_cast<int64_t>(sizeof(length) + length);
  STOKER_RETURN_IF_ERROR(stream->ReadUpTo(start, bytes));
  if (std::ssize(bytes) < start) {
    return absl::DataLossError("the safetensors header is cut short");
  }
  int64_t data_bytes = files.info(file).size - start;
  if (!stream->is_plain()) {
    STOKER_ASSIGN_OR_RETURN(data_bytes, CountRemainingBytes(*stream));
  }
  STOKER_ASSIGN_OR_RETURN(
      const SafetensorsHeader stored,
      ParseSafetensorsHeader(std::string_view(bytes).substr(sizeof(length)),
                             data_bytes));
  ArrayHeader header{.content_size = start + data_bytes};
  for (const SafetensorsEntry& entry : stored.entries) {
    // This checks the size of a row, which can overflow even in an empty
    // tensor.
    STOKER_ASSIGN_OR_RETURN(
        const ArrayHeader one,
        HeaderOfOneArray(
            {entry.name, entry.type, entry.shape, start + entry.begin}));
    header.arrays.push_back(one.arrays[0]);
  }
  return header;
}

}  // namespace

std::vector<Format> SafetensorsFormats() {
  return {{.name = "safetensors",
           .blobs = "A row of each tensor",
           .extensions = {"safetensors"},
           .probe = ProbeSafetensors,
           .starts_with_length = true,
           .options = ArrayOptions(),
           .open = OpenArrays<ReadSafetensorsHeader>}};
}

}  // namespace stoker::internal
