// The format idx. Its header is two zero bytes, the type, the rank, and a
// 32-bit size for each axis. Sizes and values are big-endian.

#include <optional>
#include <utility>

#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/records/arrays.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr size_t kIdxWord = 4;

std::optional<DataType> IdxType(char code) {
  switch (code) {
    case 0x08:
      return DataType::kUint8;
    case 0x09:
      return DataType::kInt8;
    case 0x0B:
      return DataType::kInt16;
    case 0x0C:
      return DataType::kInt32;
    case 0x0D:
      return DataType::kFloat32;
    case 0x0E:
      return DataType::kFloat64;
    default:
      return std::nullopt;
  }
}

Likeness ProbeIdx(std::string_view head) {
  const bool fits = head.size() >= kIdxWord && head[0] == 0 && head[1] == 0 &&
                    IdxType(head[2]).has_value();
  return fits ? Likeness::kWeak : Likeness::kNone;
}

absl::StatusOr<ArrayHeader> ReadIdxHeader(const FileSet& files, int file) {
  STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream, OpenBytes(files, file));
  std::string bytes;
  STOKER_RETURN_IF_ERROR(stream->ReadUpTo(kIdxWord, bytes));
  if (bytes.empty()) return absl::DataLossError("the file is empty");
  if (ProbeIdx(bytes) == Likeness::kNone) {
    return InvalidArgument("not an IDX file: it starts with ", Quoted(bytes));
  }
  StoredArray array{.type = *IdxType(bytes[2]),
                    .shape = Shape(static_cast<uint8_t>(bytes[3])),
                    .big_endian = true};
  array.offset = static_cast<int64_t>(kIdxWord * (1 + array.shape.size()));
  STOKER_RETURN_IF_ERROR(stream->ReadUpTo(array.offset, bytes));
  if (std::ssize(bytes) < array.offset) {
    return absl::DataLossError("the IDX header is cut short");
  }
  for (size_t i = kIdxWord; i < bytes.size(); ++i) {
    int64_t& dim = array.shape[i / kIdxWord - 1];
    dim = dim * 256 + static_cast<uint8_t>(bytes[i]);
  }
  return HeaderOfOneArray(std::move(array));
}

}  // namespace

std::vector<Format> IdxFormats() {
  return {{.name = "idx",
           .blobs = "`data`, a row",
           .extensions = {"idx"},
           .name_patterns = {"*idx*-ubyte*", "*-ubyte*idx*"},
           .probe = ProbeIdx,
           .options = ArrayOptions(),
           .open = OpenArrays<ReadIdxHeader>}};
}

}  // namespace stoker::internal
