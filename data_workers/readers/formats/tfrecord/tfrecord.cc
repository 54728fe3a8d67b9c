// The format tfrecord. A record is its length, that length's checksum, its data
// and the data's checksum.

#include <isa-l/crc.h>

#include <algorithm>
#include <utility>

#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/formats/tfrecord/tf_example.h"
#include "data_workers/readers/records/record_format.h"
#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"

namespace stoker::internal {
namespace {

constexpr Option kRawOption = {.key = "raw",
                               .type = OptionType::kFlag,
                               .default_value = "false",
                               .help =
                                   "Gives each record's bytes as `data`, for "
                                   "messages other than `tf.train.Example`.",
                               .effect = OptionEffect::kResumable};

constexpr size_t kTfHeaderBytes = 12;
constexpr size_t kTfFooterBytes = 4;

// Whether the four bytes after `data` are its masked CRC-32C.
bool ChecksumFollows(std::string_view data) {
  const uint32_t crc = ~crc32_iscsi(
      reinterpret_cast<unsigned char*>(const_cast<char*>(data.data())),
      static_cast<int>(data.size()), ~0U);
  return ((crc >> 15 | crc << 17) + 0xa282ead8U) ==
         LoadLittleEndian<uint32_t>(data.data() + data.size());
}

bool StartsWithTfHeader(std::string_view bytes) {
  return bytes.size() >= kTfHeaderBytes &&
         ChecksumFollows(bytes.substr(0, sizeof(uint64_t)));
}

std::string_view TfRecordData(std::string_view record) {
  return record.substr(kTfHeaderBytes,
                       record.size() - kTfHeaderBytes - kTfFooterBytes);
}

class TfRecordParser : public FileParser {
 public:
  // Without a picker, a record's data is its one field.
  explicit TfRecordParser(const FieldPicker* picker) : picker_(picker) {}

  absl::Status FindFrame(std::string_view bytes, bool /*at_end*/,
                         Frame& frame) const override {
    if (bytes.size() < kTfHeaderBytes) return absl::OkStatus();
    if (!StartsWithTfHeader(bytes)) {
      return absl::DataLossError(
          "the checksum of the record's length is wrong: the file is damaged, "
          "or is no TFRecord file");
    }
    const uint64_t size =
        std::min(LoadLittleEndian<uint64_t>(bytes.data()), uint64_t{1} << 62) +
        kTfHeaderBytes + kTfFooterBytes;
    frame =
        size > bytes.size() ? Frame{.needs = size} : Frame{size, true, size};
    return absl::OkStatus();
  }

  absl::Status Parse(std::string_view record,
                     RecordBuffers& out) const override {
    if (record.size() < kTfHeaderBytes + kTfFooterBytes ||
        !ChecksumFollows(TfRecordData(record))) {
      return absl::DataLossError("the record's checksum is wrong");
    }
    if (picker_ == nullptr) {
      out.columns[0].AddString(TfRecordData(record));
      return absl::OkStatus();
    }
    return ParseExample(TfRecordData(record), *picker_, out);
  }

 private:
  const FieldPicker* const picker_;
};

class TfRecordFormat : public RecordFormat {
 public:
  using RecordFormat::RecordFormat;

  absl::Status SetUp(KeyValueOptions& options) {
    raw_ = options.Flag(kRawOption);
    if (raw_) {
      options.Inapplicable(kColumnsOption, "needs raw=false");
      options.Inapplicable(kMissingOption, "needs raw=false");
      SetColumns({Column::Named("data")});
      return absl::OkStatus();
    }
    std::vector<Column> wanted = ParseColumns(options);
    const std::optional<std::string> missing =
        options.TextIfSet(kMissingOption);
    STOKER_RETURN_IF_ERROR(FieldPicker::Check(wanted, options));
    FieldSurvey survey;
    STOKER_RETURN_IF_ERROR(VisitFirstRecords([&](std::string_view record) {
      const std::string_view data = TfRecordData(record);
      if (ChecksumFollows(data)) SurveyExample(data, survey);
    }));
    const std::vector<Column> found = survey.Columns(true);
    const bool takes_all = wanted.empty();
    for (Column& column : wanted) {
      if (!column.typed && !found.empty() && !survey.Has(column)) {
        return InvalidArgument(
            files().path(0), ": the first records have no feature ",
            Quoted(column.fields[0]),
            SuggestionOrStop(column.fields[0], BlobNames(found)),
            " If later records have it, give its type");
      }
      survey.Complete(column);
    }
    if (takes_all) {
      // Writers put features in any order.
      wanted = found;
      std::sort(
          wanted.begin(), wanted.end(),
          [](const Column& a, const Column& b) { return a.name < b.name; });
    }
    SetColumns(std::move(wanted));
    picker_ = FieldPicker(columns(), takes_all, missing);
    return absl::OkStatus();
  }

  std::string FramingKey() const override { return "tfrecord"; }

 private:
  absl::StatusOr<std::unique_ptr<FileParser>> MakeParser(
      int /*file*/) const override {
    return std::make_unique<TfRecordParser>(raw_ ? nullptr : &picker_);
  }

  bool raw_ = false;
  FieldPicker picker_;
};

Likeness ProbeTfRecord(std::string_view head) {
  return StartsWithTfHeader(head) ? Likeness::kCertain : Likeness::kNone;
}

}  // namespace

std::vector<Format> TfrecordFormats() {
  return {{.name = "tfrecord",
           .blobs = "One for each feature",
           .extensions = {"tfrecord", "tfrecords", "tfrec"},
           .probe = ProbeTfRecord,
           .starts_with_length = true,
           .options = WithRecordOptions(
               {&kColumnsOption, &kMissingOption, &kRawOption}),
           .open = OpenRecords<TfRecordFormat>}};
}

}  // namespace stoker::internal
