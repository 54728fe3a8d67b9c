// A file is the header's size in 8 bytes, the header, and the tensors' values.

#include "stoker/safetensors.h"

#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <span>
#include <string_view>
#include <utility>

#include "workspace/base/errors.h"
#include "workspace/base/text.h"
#include "workspace/tensor/safetensors_bytes.h"
#include "workspace/tensor/safetensors_header.h"

namespace stoker {
namespace {

using internal::ByteSource;
using internal::Cat;
using internal::Quoted;
using internal::SafetensorsEntry;
using internal::SafetensorsHeader;

static_assert(std::endian::native == std::endian::little,
              "safetensors files are little-endian");

constexpr int64_t kHeaderSizeBytes = sizeof(uint64_t);

absl::StatusOr<std::string> ReadHeaderText(const ByteSource& file) {
  const int64_t file_bytes = file.size;
  if (file_bytes < kHeaderSizeBytes) {
    return absl::DataLossError(
        Cat("the file is cut short: it has only ", file_bytes, " bytes"));
  }
  uint64_t size = 0;
  STOKER_RETURN_IF_ERROR(
      file.read(0, {reinterpret_cast<char*>(&size), sizeof(size)}));
  if (size > internal::kMaxSafetensorsHeaderBytes) {
    return absl::DataLossError(
        Cat("it is not a safetensors file: its header would have ", size,
            " bytes"));
  }
  if (std::cmp_greater(size, file_bytes - kHeaderSizeBytes)) {
    return absl::DataLossError(Cat("the file is cut short: its header needs ",
                                   size, " bytes, but it has ",
                                   file_bytes - kHeaderSizeBytes));
  }
  std::string text(size, '\0');
  STOKER_RETURN_IF_ERROR(file.read(kHeaderSizeBytes, text));
  return text;
}

// A byte other than 0 or 1 is undefined behaviour once it is read as a bool.
absl::Status CheckBools(const Tensor& tensor) {
  const std::span bytes(static_cast<const uint8_t*>(tensor.data()),
                        tensor.num_bytes());
  if (tensor.type() != DataType::kBool ||
      std::all_of(bytes.begin(), bytes.end(),
                  [](uint8_t byte) { return byte <= 1; })) {
    return absl::OkStatus();
  }
  return absl::DataLossError("it has a bool that is neither 0 nor 1");
}

absl::StatusOr<Tensor> ReadEntry(const ByteSource& file, int64_t data_start,
                                 const SafetensorsEntry& entry,
                                 MemoryPool* pool) {
  STOKER_ASSIGN_OR_RETURN(Tensor tensor,
                          Tensor::Allocate(entry.type, entry.shape, pool));
  STOKER_RETURN_IF_ERROR(file.read(
      data_start + entry.begin,
      {static_cast<char*>(tensor.mutable_data()), tensor.num_bytes()}));
  STOKER_RETURN_IF_ERROR(CheckBools(tensor));
  return tensor;
}

absl::Status ReadContents(const ByteSource& file, MemoryPool* pool,
                          bool with_tensors, Safetensors& contents) {
  if (pool != nullptr && !pool->device().is_cpu()) {
    return internal::InvalidArgument(
        "the pool is on ", pool->device().ToString(), ", not on the host");
  }
  STOKER_ASSIGN_OR_RETURN(const std::string text, ReadHeaderText(file));
  const int64_t data_start = kHeaderSizeBytes + std::ssize(text);
  STOKER_ASSIGN_OR_RETURN(
      SafetensorsHeader header,
      internal::ParseSafetensorsHeader(text, file.size - data_start));
  contents.metadata = std::move(header.metadata);
  if (!with_tensors) return absl::OkStatus();
  for (const SafetensorsEntry& entry : header.entries) {
    absl::StatusOr<Tensor> tensor = ReadEntry(file, data_start, entry, pool);
    if (!tensor.ok()) {
      return internal::Annotate(tensor.status(),
                                Cat("tensor ", Quoted(entry.name)));
    }
    contents.tensors.emplace(entry.name, *std::move(tensor));
  }
  return absl::OkStatus();
}

// Assigns each tensor its place in the file. Wide types come first, so that
// every tensor is aligned if the file is mapped.
absl::StatusOr<SafetensorsHeader> LayOut(const Safetensors& contents) {
  SafetensorsHeader header = {.metadata = contents.metadata};
  for (const auto& [name, tensor] : contents.tensors) {
    if (tensor.is_ragged() || tensor.type() == DataType::kBytes ||
        !tensor.device().is_cpu()) {
      return internal::InvalidArgument(
          "tensor ", Quoted(name), " is ", tensor.Describe(), " on ",
          tensor.device().ToString(),
          ", but only dense numbers on the host can be saved");
    }
    if (const absl::Status status = CheckBools(tensor); !status.ok()) {
      return internal::Annotate(status, Cat("tensor ", Quoted(name)));
    }
    header.entries.push_back({name, tensor.type(), tensor.shape()});
  }
  std::stable_sort(header.entries.begin(), header.entries.end(),
                   [](const auto& a, const auto& b) {
                     return DataTypeSize(a.type) > DataTypeSize(b.type);
                   });
  int64_t offset = 0;
  for (SafetensorsEntry& entry : header.entries) {
    entry.begin = offset;
    offset += static_cast<int64_t>(contents.tensors.at(entry.name).num_bytes());
    entry.end = offset;
  }
  return header;
}

}  // namespace

absl::StatusOr<Safetensors> internal::ParseSafetensors(const ByteSource& file,
                                                       MemoryPool* pool,
                                                       bool with_tensors) {
  Safetensors contents;
  STOKER_RETURN_IF_ERROR(CallCatching(
      [&] { return ReadContents(file, pool, with_tensors, contents); }));
  return contents;
}

absl::StatusOr<std::vector<std::string_view>> internal::SafetensorsPieces(
    const Safetensors& contents, std::string& header) {
  STOKER_ASSIGN_OR_RETURN(const SafetensorsHeader layout, LayOut(contents));
  STOKER_ASSIGN_OR_RETURN(header, FormatSafetensorsHeader(layout));
  const uint64_t size = header.size();
  header.insert(0, reinterpret_cast<const char*>(&size), sizeof(size));
  std::vector<std::string_view> pieces = {header};
  for (const SafetensorsEntry& entry : layout.entries) {
    const Tensor& tensor = contents.tensors.at(entry.name);
    pieces.emplace_back(static_cast<const char*>(tensor.data()),
                        tensor.num_bytes());
  }
  return pieces;
}

absl::StatusOr<Safetensors> ReadSafetensors(const std::string& path,
                                            MemoryPool* pool) {
  const std::string what = Cat("cannot read ", Quoted(path));
  STOKER_ASSIGN_OR_RETURN(const ByteSource file,
                          internal::OpenByteSource(path, O_RDONLY, what));
  auto contents = internal::ParseSafetensors(file, pool, /*with_tensors=*/true);
  if (!contents.ok()) return internal::Annotate(contents.status(), what);
  return contents;
}

absl::Status WriteSafetensors(const std::string& path,
                              const Safetensors& contents) {
  std::string header;
  const auto pieces = internal::SafetensorsPieces(contents, header);
  if (pieces.ok()) return internal::WritePiecesAtomically(path, *pieces);
  return internal::Annotate(pieces.status(),
                            Cat("cannot write ", Quoted(path)));
}

}  // namespace stoker
