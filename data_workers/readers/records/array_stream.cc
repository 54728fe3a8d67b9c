// Reads the rows of array files as a stream.

#include <memory>
#include <string>
#include <utility>

#include "data_workers/readers/records/arrays.h"
#include "data_workers/readers/records/record_format.h"

namespace stoker::internal {
namespace {

class ArrayRowParser : public FileParser {
 public:
  explicit ArrayRowParser(const StoredArray& array)
      : array_(array), size_(array.row_bytes()) {}

  absl::Status FindFrame(std::string_view bytes, bool /*at_end*/,
                         Frame& frame) const override {
    frame = bytes.size() < size_ ? Frame{.needs = size_}
                                 : Frame{size_, true, size_};
    return absl::OkStatus();
  }

  absl::Status Parse(std::string_view record,
                     RecordBuffers& out) const override {
    array_.CopyToBlob(record.substr(0, size_),
                      out.columns[0].AddRaw(array_.blob_row_bytes()));
    return out.columns[0].EndSample();
  }

 private:
  const StoredArray& array_;
  const size_t size_;
};

class ArrayRowFormat : public RecordFormat {
 public:
  explicit ArrayRowFormat(ArrayFiles arrays)
      : RecordFormat(arrays.files), arrays_(std::move(arrays)) {
    const StoredArray& blob = arrays_.blobs[0];
    Column column = Column::Named(blob.name);
    column.type = blob.blob_type();
    column.shape.assign(blob.shape.begin() + 1, blob.shape.end());
    SetColumns({column});
  }

  std::string FramingKey() const override { return arrays_.ValuesKey(); }

 private:
  absl::StatusOr<std::unique_ptr<FileParser>> MakeParser(
      int file) const override {
    const ArrayHeader& header = arrays_.headers[file];
    auto parser = std::make_unique<ArrayRowParser>(header.arrays[0]);
    parser->start.offset = header.arrays[0].offset;
    parser->promised_size = header.content_size;
    return parser;
  }

  const ArrayFiles arrays_;
};

}  // namespace

absl::StatusOr<StreamPtr> StreamArrays(ArrayFiles arrays) {
  for (const ArrayHeader& header : arrays.headers) {
    if (!header.is_streamable()) return nullptr;
  }
  return StreamRecords(std::make_shared<ArrayRowFormat>(std::move(arrays)));
}

}  // namespace stoker::internal
