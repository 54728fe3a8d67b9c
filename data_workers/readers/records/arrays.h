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

std::vector<std::string> ArrayNames(const std::vector<StoredArray>& arrays);

struct ArrayHeader {
  std::vector<StoredArray> arrays;
  int64_t content_size = 0;  // The size of the decompressed file.

  // Whether the file ends with its only wanted array, in row-major order.
  bool is_streamable() const;
};

// Makes the header of a file that ends with `array`, its only one. It refuses a
// shape too large for any file.
absl::StatusOr<ArrayHeader> HeaderOfOneArray(StoredArray array);
// Fails unless `size` is the size of content that the header promises.
absl::Status CheckContentSize(const ArrayHeader& header, int64_t size);
// Reads all of the content, and checks its size. It refuses more than
// `free_memory` bytes before it takes them.
absl::StatusOr<std::string> LoadContent(const FileSet& files, int file,
                                        const ArrayHeader& header,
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
