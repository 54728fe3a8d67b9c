// The format idx. Its header is two zero bytes, the type, the rank, and a
// 32-bit size for each axis. All is big-endian.

#include "data_workers/readers/formats/idx.h"

#include <algorithm>
#include <optional>
#include <utility>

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

absl::StatusOr<Tensor> ReadIdxTensor(const std::string& path) {
  const ReaderEnvironment environment{LocalFileSystem()};
  STOKER_ASSIGN_OR_RETURN(const FileInfo info,
                          environment.file_system->Stat(path));
  if (info.is_folder) return InvalidArgument("it is a folder");
  const FileSet files(environment, {{path, info}});
  STOKER_ASSIGN_OR_RETURN(const ArrayHeader header, ReadIdxHeader(files, 0));
  STOKER_ASSIGN_OR_RETURN(const std::string content,
                          LoadContent(files, 0, header));
  const StoredArray& array = header.arrays[0];
  STOKER_ASSIGN_OR_RETURN(Tensor tensor,
                          Tensor::Allocate(array.type, array.shape));
  char* const values = static_cast<char*>(tensor.mutable_data());
  std::copy(content.begin() + array.offset, content.end(), values);
  array.Deliver({values, tensor.num_bytes()}, values);
  return tensor;
}

}  // namespace

bool StartsLikeIdx(std::string_view head) {
  return head.size() >= kIdxWord && head[0] == 0 && head[1] == 0 &&
         IdxType(head[2]).has_value();
}

absl::StatusOr<ArrayHeader> ReadIdxHeader(const FileSet& files, int file) {
  STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream, OpenBytes(files, file));
  std::string bytes;
  STOKER_RETURN_IF_ERROR(stream->ReadUpTo(kIdxWord, bytes));
  if (bytes.empty()) return absl::DataLossError("the file is empty");
  if (!StartsLikeIdx(bytes)) {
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

absl::StatusOr<Tensor> ReadIdx(std::string_view path) {
  absl::StatusOr<Tensor> tensor = ReadIdxTensor(std::string(path));
  if (!tensor.ok()) return Annotate(tensor.status(), path);
  return tensor;
}

}  // namespace stoker::internal
