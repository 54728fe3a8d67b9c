// The code shared by formats whose files are a header and arrays, such as npy.
// A record is a row of the first axis.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_ARRAYS_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_ARRAYS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/records/opened_files.h"
#include "data_workers/readers/records/simd/normalize.h"
#include "data_workers/readers/storage/byte_stream.h"
#include "stoker/tensor.h"

namespace stoker::internal {

// Files are held in memory until they have this size together. They count whole
// in the content digest, however they are read, so it must not change.
inline constexpr int64_t kSmallArrayBytes = 256 << 20;

// Describes an array as a file stores it.
struct StoredArray {
  std::string name = "data";
  DataType type = DataType::kUint8;
  Shape shape;
  int64_t offset = 0;  // Where the values start in the decompressed file.
  bool big_endian = false;
  bool column_major = false;
  // If it is set, the array's bytes are scaled into a float32 blob.
  std::optional<ByteScaling> normalization;
  // In an archive, the number of the array's member and its unpacked size.
  int member = 0;
  int64_t member_size = 0;
  // Why it cannot be read, which is an error only if it is wanted.
  absl::Status unreadable;

  int64_t row_bytes() const;
  DataType blob_type() const {
    return normalization ? DataType::kFloat32 : type;
  }
  int64_t blob_row_bytes() const;
  std::string Describe() const;
  // Converts stored values to the blob's type and byte order, and writes them
  // to `out`. Without `normalization`, it may work in place. `prefetch`, if
  // set, points to stored values that will be needed soon.
  void CopyToBlob(std::span<const char> values, char* out,
                  const char* prefetch = nullptr) const;
};

// Calls `visit` with the offset of each value in a row of an array whose first
// axis varies fastest.
template <typename Visit>
void VisitColumnMajor(const StoredArray& array, int64_t row, Visit visit) {
  const auto width = static_cast<int64_t>(DataTypeSize(array.type));
  const size_t rank = array.shape.size();
  Shape strides(rank, width);
  for (size_t axis = 1; axis < rank; ++axis) {
    strides[axis] = strides[axis - 1] * array.shape[axis - 1];
  }
  Shape place(rank, 0);
  int64_t from = array.offset + row * width;
  for (int64_t left = array.row_bytes(); left > 0; left -= width) {
    visit(from);
    for (size_t axis = rank - 1; axis > 0; --axis) {
      from += strides[axis];
      if (++place[axis] < array.shape[axis]) break;
      from -= strides[axis] * std::exchange(place[axis], 0);
    }
  }
}

std::vector<std::string> ArrayNames(const std::vector<StoredArray>& arrays);

struct ArrayHeader {
  std::vector<StoredArray> arrays;
  int64_t content_size = 0;  // The size of the decompressed file.
  // An archive has this function. It appends the members of the header's arrays
  // to `content`, and makes their offsets point there.
  absl::Status (*unpack)(const FileSet& files, int file, ArrayHeader& header,
                         std::string& content) = nullptr;
  // The archive has compressed members, so offsets hold only after `unpack`.
  bool is_compressed = false;

  // Whether the file ends with its only wanted array, in row-major order.
  bool is_streamable() const;
};

// Makes the header of a file that ends with `array`, its only one. It refuses a
// shape too large for any file.
absl::StatusOr<ArrayHeader> HeaderOfOneArray(StoredArray array);
// Fails unless `size` is the size of content that the header promises.
absl::Status CheckContentSize(const ArrayHeader& header, int64_t size);
// Reads all of the content, or an archive's wanted members, and checks the
// size. It refuses more than `free_memory` bytes before it takes them.
absl::StatusOr<std::string> LoadContent(const FileSet& files, int file,
                                        ArrayHeader& header,
                                        int64_t free_memory);

// Files whose arrays differ only in their number of rows.
struct ArrayFiles {
  FileSetPtr files;
  // Each file's header. It has only the wanted arrays, in the blobs' order and
  // under the blobs' names.
  std::vector<ArrayHeader> headers;
  // The first file's arrays, which describe the blobs.
  std::vector<StoredArray> blobs;

  // A key that changes when the options turn the same bytes into other values.
  // Saved states depend on it, so its spelling must not change.
  std::string ValuesKey() const;
};

// Reads one file's header. The caller adds the file's name to an error.
using ArrayHeaderReader = absl::StatusOr<ArrayHeader> (*)(const FileSet& files,
                                                          int file);

// A format of arrays needs only an ArrayHeaderReader. It uses ArrayOptions for
// Format::options, and OpenArrays for Format::open.
OptionList ArrayOptions();
absl::StatusOr<OpenedFilesPtr> OpenArraysWith(ArrayHeaderReader read_header,
                                              FormatInput input,
                                              KeyValueOptions& options);
template <ArrayHeaderReader kReadHeader>
absl::StatusOr<OpenedFilesPtr> OpenArrays(FormatInput input,
                                          KeyValueOptions& options) {
  return OpenArraysWith(kReadHeader, std::move(input), options);
}

// How a data set reads a file that is not compressed. A compressed file is
// always held in memory.
enum class ArrayAccess {
  // Small files are held. The kernel copies from a mapping of the others.
  kAutomatic,
  kMap,  // A file that shrinks may end the process.
  kRead,
  kHold,
};
absl::StatusOr<DatasetPtr> IndexArrays(ArrayFiles arrays, ArrayAccess access);
// Returns null unless each file is a header and then one row-major array.
absl::StatusOr<StreamPtr> StreamArrays(ArrayFiles arrays);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_ARRAYS_H_
