// The format safetensors: the header's length, the header, and the tensors.

#include <algorithm>
#include <cstring>

#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/records/arrays.h"
#include "workspace/base/errors.h"
#include "workspace/base/json.h"
#include "workspace/tensor/safetensors_header.h"

namespace stoker::internal {
namespace {

// Where the header says that its last tensor ends. ParseSafetensorsHeader finds
// any fault in it.
int64_t DeclaredDataBytes(std::string_view json) {
  constexpr int64_t kMostBytes = int64_t{1} << 60;
  int64_t end = 0;
  const auto visit_offset = [&](const std::string& /*key*/, JsonView offset) {
    end = std::max(end, offset.AsCount().value_or(0));
    return absl::OkStatus();
  };
  const auto visit_tensor = [&](const std::string& /*name*/, JsonView tensor) {
    return tensor.Member("data_offsets").ForEach(visit_offset);
  };
  const absl::StatusOr<JsonView> root = JsonView::Parse(json);
  if (root.ok()) root->ForEach(visit_tensor).IgnoreError();
  return std::min(end, kMostBytes);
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
  const std::string_view json = std::string_view(bytes).substr(sizeof(length));
  // The size of compressed content is checked when it is read.
  const int64_t data_bytes = stream->is_plain() ? files.info(file).size - start
                                                : DeclaredDataBytes(json);
  STOKER_ASSIGN_OR_RETURN(const SafetensorsHeader stored,
                          ParseSafetensorsHeader(json, data_bytes));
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
