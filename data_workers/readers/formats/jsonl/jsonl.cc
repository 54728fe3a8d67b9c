// The format jsonl: a JSON object on each line, or one list of objects.

#include <utility>

#include <absl/strings/ascii.h>

#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/formats/jsonl/json_fields.h"
#include "data_workers/readers/formats/jsonl/json_layout.h"
#include "data_workers/readers/records/text_file.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

class JsonRecordParser : public JsonFraming {
 public:
  JsonRecordParser(const JsonFields& fields, const FieldPicker& picker)
      : fields_(fields), picker_(picker) {}

  absl::Status Parse(std::string_view record,
                     RecordBuffers& out) const override {
    STOKER_ASSIGN_OR_RETURN(
        const simdjson::dom::object object,
        has_lines() ? ParseJsonLine(record) : ParseJsonObject(record));
    picker_.Begin(out);
    STOKER_RETURN_IF_ERROR(fields_.AddMembers(object, "", picker_, out));
    return picker_.End(out, false);
  }

 private:
  const JsonFields& fields_;
  const FieldPicker& picker_;
};

class JsonLinesFormat : public RecordFormat {
 public:
  using RecordFormat::RecordFormat;

  absl::Status SetUp(KeyValueOptions& options) {
    wanted_ = ParseColumns(options);
    ReadDecimalOption(options, wanted_);
    encoding_ = options.Text(kEncodingOption);
    records_ = options.Text(kRecordsOption);
    const std::optional<std::string> missing =
        options.TextIfSet(kMissingOption);
    STOKER_RETURN_IF_ERROR(FieldPicker::Check(wanted_, options));
    const bool takes_all = wanted_.empty();
    fields_ = JsonFields(wanted_);
    FieldSurvey survey;
    STOKER_RETURN_IF_ERROR(VisitFirstRecords([&](std::string_view record) {
      const absl::StatusOr<simdjson::dom::object> object =
          ParseJsonLine(record);
      if (!object.ok()) return;
      fields_.Survey(*object, "", survey);
      survey.EndRecord();
    }));
    for (Column& column : wanted_) survey.Complete(column);
    SetColumns(takes_all ? survey.Columns(missing.has_value()) : wanted_);
    picker_ = FieldPicker(columns(), takes_all, missing);
    return absl::OkStatus();
  }

  // With records=. the records lie where they do without it.
  std::string FramingKey() const override {
    return Cat("jsonl ", encoding_,
               records_.empty() || records_ == "." ? "" : " under " + records_);
  }

 private:
  absl::StatusOr<std::unique_ptr<FileParser>> MakeParser(
      int file) const override {
    auto parser = std::make_unique<JsonRecordParser>(fields_, picker_);
    STOKER_RETURN_IF_ERROR(
        parser->FindLayout(files(), file, encoding_, records_, wanted_));
    return parser;
  }

  std::vector<Column> wanted_;  // The columns that the user named.
  std::string encoding_;
  std::string records_;
  JsonFields fields_;
  FieldPicker picker_;
};

// Whether it starts with an object, or with a list of them.
Likeness ProbeJsonLines(std::span<const std::string> lines) {
  std::string start;
  for (size_t i = 0; i < lines.size() && start.size() < 3; ++i) {
    start += lines[i].substr(0, 256);
    std::erase_if(start, absl::ascii_isspace);
  }
  return start.starts_with('{') || start.starts_with("[{\"")
             ? Likeness::kCertain
             : Likeness::kNone;
}

}  // namespace

std::vector<Format> JsonlFormats() {
  return {{.name = "jsonl",
           .blobs = "One for each key",
           .extensions = {"jsonl", "ndjson", "json"},
           .probe_text = ProbeJsonLines,
           .holds_only_text = true,
           .options = WithRecordOptions({&kColumnsOption, &kMissingOption,
                                         &kEncodingOption, &kDecimalOption,
                                         &kRecordsOption}),
           .open = OpenRecords<JsonLinesFormat>}};
}

}  // namespace stoker::internal
