// Formats whose files are arrays after a header. A record is
// a row of the first axis.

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

struct StoredArray {
  std::string name = "data";
  DataType type = DataType::kUint8;
  Shape shape;
  int64_t offset = 0;  // In the file's content.
  bool big_endian = false;
  bool column_major = false;
  // If set, the blob is float32.
  std::optional<ByteScaling> normalization;

  int64_t row_bytes() const;
  DataType blob_type() const {
    return normalization ? DataType::kFloat32 : type;
  }
  int64_t blob_row_bytes() const;
  std::string Describe() const;
  // Writes values as they were stored to `out`, as the blob has them. Without
  // `normalization`, they may be there already. `later`, if set, is where
  // values start that are soon to come.
  void Deliver(std::span<const char> values, char* out,
               const char* later = nullptr) const;
};

std::vector<std::string> ArrayNames(const std::vector<StoredArray>& arrays);

struct ArrayHeader {
  std::vector<StoredArray> arrays;
  int64_t content_size = 0;  // The size of the decompressed file.
};

// For a file that is its header and `array`. Refuses a size that no file has.
absl::StatusOr<ArrayHeader> HeaderOfOneArray(StoredArray array);
// An error unless the file's content has the size that its header says.
absl::Status CheckContentSize(const ArrayHeader& header, int64_t size);
// Reads all of the content, and checks its size.
absl::StatusOr<std::string> LoadContent(const FileSet& files, int file,
                                        const ArrayHeader& header);

// Files whose arrays differ only in their number of rows.
struct ArrayFiles {
  FileSetPtr files;
  // By file, with the wanted arrays alone, in the blobs' order and under their
  // names.
  std::vector<ArrayHeader> headers;
  std::vector<StoredArray> blobs;  // Those of the first file.

  // Differs when the options make other values of the same bytes. Saved states
  // depend on it, so its spelling must not change.
  std::string ValuesKey() const;
};

// Errors leave it to the caller to name the file.
using ArrayHeaderReader = absl::StatusOr<ArrayHeader> (*)(const FileSet& files,
                                                          int file);

// A format of arrays needs only to read its header. These two are its
// Format::options and Format::open.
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
enum class ArrayAccess { kMap, kRead, kHold };
absl::StatusOr<DatasetPtr> IndexArrays(ArrayFiles arrays, ArrayAccess access);
// Null unless each row's bytes lie together in its file.
absl::StatusOr<StreamPtr> StreamArrays(ArrayFiles arrays);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_ARRAYS_H_
