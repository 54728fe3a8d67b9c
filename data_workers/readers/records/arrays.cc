#include "data_workers/readers/records/arrays.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "workspace/base/errors.h"
#include "workspace/base/process_limits.h"
#include "workspace/tensor/host_memory.h"

namespace stoker::internal {
namespace {

static_assert(std::endian::native == std::endian::little);

std::string PromiseOf(const ArrayHeader& header) {
  return Cat("the header promises ", header.arrays[0].Describe(),
             header.arrays.size() > 1 ? " and more" : "");
}

absl::Status TooLargeToHold(const ArrayHeader& header, int64_t size,
                            bool is_plain) {
  return absl::ResourceExhaustedError(
      Cat(PromiseOf(header), ", and there is no memory to hold its ",
          FormatBytes(static_cast<double>(size)), MemoryLimitNote(),
          is_plain ? "; without in_memory, a local file is not held"
                   : "; decompress it",
          header.is_streamable() ? ", or stream it with index=false" : ""));
}

absl::StatusOr<std::string> LoadMembers(const FileSet& files, int file,
                                        ArrayHeader& header,
                                        int64_t free_memory) {
  constexpr int64_t kMostBytes = int64_t{1} << 61;
  int64_t size = 0;
  for (const StoredArray& array : header.arrays) {
    size = std::min(size + array.member_size, kMostBytes);
  }
  if (size > free_memory || !MemoryLimitAllows(size)) {
    return TooLargeToHold(header, size, !header.is_compressed);
  }
  std::string content;
  content.reserve(size + 1);
  AdviseHugePages(content.data(), content.capacity());
  STOKER_RETURN_IF_ERROR(header.unpack(files, file, header, content));
  return content;
}

}  // namespace

bool ArrayHeader::is_streamable() const {
  const StoredArray& array = arrays[0];
  return unpack == nullptr && arrays.size() == 1 && !array.column_major &&
         array.offset + array.row_bytes() * array.shape[0] == content_size;
}

int64_t StoredArray::row_bytes() const {
  auto bytes = static_cast<int64_t>(DataTypeSize(type));
  for (size_t axis = 1; axis < shape.size(); ++axis) bytes *= shape[axis];
  return bytes;
}

int64_t StoredArray::blob_row_bytes() const {
  return row_bytes() * (normalization ? int64_t{sizeof(float)} : 1);
}

std::string StoredArray::Describe() const {
  return TensorLayout{type, shape}.Describe();
}

void StoredArray::CopyToBlob(std::span<const char> values, char* out,
                             const char* prefetch) const {
  if (normalization) {
    return NormalizeBytes(*normalization, values, out,
                          prefetch != nullptr ? prefetch : values.data());
  }
  if (prefetch != nullptr) PrefetchRow(prefetch, values.size());
  if (values.data() != out) std::memcpy(out, values.data(), values.size());
  const size_t width = DataTypeSize(type);
  for (size_t i = 0; big_endian && width > 1 && i < values.size(); i += width) {
    std::reverse(out + i, out + i + width);
  }
  if (type != DataType::kBool) return;
  for (char& value : std::span(out, values.size())) value = value != 0 ? 1 : 0;
}

std::vector<std::string> ArrayNames(const std::vector<StoredArray>& arrays) {
  std::vector<std::string> names;
  names.reserve(arrays.size());
  for (const StoredArray& array : arrays) names.push_back(array.name);
  return names;
}

std::string ArrayFiles::ValuesKey() const {
  std::string key = "rows";
  for (const StoredArray& blob : blobs) {
    if (!blob.normalization) continue;
    key += Cat(" ", HashBytes(blob.name), "=",
               std::bit_cast<uint32_t>(blob.normalization->center), ",",
               std::bit_cast<uint32_t>(blob.normalization->scale));
  }
  return key;
}

absl::StatusOr<ArrayHeader> HeaderOfOneArray(StoredArray array) {
  ArrayHeader header{{std::move(array)}};
  const StoredArray& only = header.arrays[0];
  auto most = static_cast<double>(DataTypeSize(only.type));
  for (const int64_t dim : only.shape) {
    most *= static_cast<double>(std::max<int64_t>(dim, 1));
  }
  if (most > 0x1p60) {
    return absl::DataLossError(
        Cat("the file is cut short or damaged: ", PromiseOf(header)));
  }
  header.content_size =
      only.offset + only.row_bytes() * (only.shape.empty() ? 1 : only.shape[0]);
  return header;
}

absl::Status CheckContentSize(const ArrayHeader& header, int64_t size) {
  if (size == header.content_size) return absl::OkStatus();
  return absl::DataLossError(
      size > header.content_size
          ? Cat(PromiseOf(header), ", but more bytes follow")
          : Cat("the file is cut short: ", PromiseOf(header), ", but ",
                header.content_size - size, " bytes are missing"));
}

absl::StatusOr<std::string> LoadContent(const FileSet& files, int file,
                                        ArrayHeader& header,
                                        int64_t free_memory) {
  if (header.unpack != nullptr)
    return LoadMembers(files, file, header, free_memory);
  // A damaged header may promise any size, so this much is read before it is
  // believed.
  constexpr int64_t kTrialBytes = 1 << 20;
  STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream, OpenBytes(files, file));
  std::string content;
  if (header.content_size >= kTrialBytes) {
    STOKER_RETURN_IF_ERROR(stream->ReadUpTo(kTrialBytes, content));
    if (std::ssize(content) < kTrialBytes) {
      return CheckContentSize(header, std::ssize(content));
    }
    if (header.content_size > free_memory ||
        !MemoryLimitAllows(header.content_size)) {
      return TooLargeToHold(header, header.content_size, stream->is_plain());
    }
  }
  content.reserve(header.content_size + 1);
  AdviseHugePages(content.data(), content.capacity());
  // Reading on to the end also checks the compression's checksum.
  STOKER_RETURN_IF_ERROR(stream->ReadUpTo(header.content_size + 1, content));
  STOKER_RETURN_IF_ERROR(CheckContentSize(header, std::ssize(content)));
  return content;
}

}  // namespace stoker::internal
