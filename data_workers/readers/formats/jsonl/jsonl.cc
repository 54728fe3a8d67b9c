// The format jsonl, which has one JSON object on each line.

#include <set>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "data_workers/readers/columns/field_picker.h"
#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/formats/jsonl/json_values.h"
#include "data_workers/readers/records/text_file.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

class JsonLinesFormat : public RecordFormat {
 public:
  using RecordFormat::RecordFormat;

  absl::Status SetUp(KeyValueOptions& options) {
    std::vector<Column> wanted = ParseColumns(options);
    ReadDecimalOption(options, wanted);
    encoding_ = options.Text(kEncodingOption);
    const std::optional<std::string> missing =
        options.TextIfSet(kMissingOption);
    STOKER_RETURN_IF_ERROR(FieldPicker::Check(wanted, options));
    const bool takes_all = wanted.empty();
    for (const Column& column : wanted) {
      for (const std::string& field : column.fields) {
        for (size_t dot = field.find('.'); dot != std::string::npos;
             dot = field.find('.', dot + 1)) {
          parents_.insert(field.substr(0, dot));
        }
      }
    }
    FieldSurvey survey;
    STOKER_RETURN_IF_ERROR(VisitFirstRecords([&](std::string_view line) {
      const absl::StatusOr<simdjson::dom::object> object = ParseJsonLine(line);
      if (!object.ok()) return;
      Survey(*object, "", survey);
      survey.EndRecord();
    }));
    for (Column& column : wanted) survey.Complete(column);
    SetColumns(takes_all ? survey.Columns(missing.has_value()) : wanted);
    picker_ = FieldPicker(columns(), takes_all, missing);
    return absl::OkStatus();
  }

  std::string FramingKey() const override { return "jsonl " + encoding_; }

  absl::Status ParseRecord(std::string_view line, RecordBuffers& out) const {
    STOKER_ASSIGN_OR_RETURN(const simdjson::dom::object object,
                            ParseJsonLine(line));
    picker_.Begin(out);
    STOKER_RETURN_IF_ERROR(AddMembers(object, "", out));
    return picker_.End(out, false);
  }

 private:
  absl::StatusOr<std::unique_ptr<FileParser>> MakeParser(
      int file) const override;

  // Whether a column lies within `value`, as "user.id" does in "user".
  bool IsParent(std::string_view name, JsonElement value) const {
    return value.is_object() && parents_.contains(name);
  }

  void Survey(simdjson::dom::object object, const std::string& prefix,
              FieldSurvey& survey) const {
    for (const simdjson::dom::key_value_pair member : object) {
      const std::string name = Cat(prefix, member.key);
      survey.Add(ColumnForJson(name, member.value));
      if (IsParent(name, member.value)) {
        Survey(member.value.get_object().value_unsafe(), name + ".", survey);
      }
    }
  }

  absl::Status AddMembers(simdjson::dom::object object, std::string_view prefix,
                          RecordBuffers& out) const {
    std::string joined;
    for (const simdjson::dom::key_value_pair member : object) {
      const std::string_view name =
          prefix.empty() ? member.key : joined = Cat(prefix, member.key);
      STOKER_ASSIGN_OR_RETURN(ColumnBuffer * column, picker_.Take(name, out));
      if (column != nullptr) {
        STOKER_RETURN_IF_ERROR(InField(
            AddJsonSample(member.value, *column, out.arena, picker_.missing()),
            name));
      }
      if (IsParent(name, member.value)) {
        STOKER_RETURN_IF_ERROR(AddMembers(
            member.value.get_object().value_unsafe(), Cat(name, "."), out));
      }
    }
    return absl::OkStatus();
  }

  std::string encoding_;
  // The objects that columns reach into, such as "user" for "user.id".
  std::set<std::string, std::less<>> parents_;
  FieldPicker picker_;
};

class JsonLinesParser : public FileParser {
 public:
  explicit JsonLinesParser(const JsonLinesFormat& format) : format_(format) {}

  absl::Status FindFrame(std::string_view bytes, bool at_end,
                         Frame& frame) const override {
    const size_t end = FindLineEnd(bytes, 0, line_end, at_end);
    if (end == std::string_view::npos) return absl::OkStatus();
    EndFrameAt(bytes, end, frame);
    const std::string_view line = bytes.substr(0, frame.length);
    frame.is_record = WithoutUtf8Mark(line).find_first_not_of(" \t") !=
                      std::string_view::npos;
    // A file that ends within a record is a framing error, so that
    // on_error=skip cannot hide it.
    if (frame.is_record && end == bytes.size()) {
      if (absl::Status status = ParseJsonLine(line).status(); !status.ok()) {
        if (absl::IsResourceExhausted(status)) return status;
        return Annotate(absl::DataLossError(status.message()),
                        "the file seems cut short, as no line break ends it");
      }
    }
    return absl::OkStatus();
  }

  absl::Status Parse(std::string_view record,
                     RecordBuffers& out) const override {
    return format_.ParseRecord(record, out);
  }

 private:
  const JsonLinesFormat& format_;
};

absl::StatusOr<std::unique_ptr<FileParser>> JsonLinesFormat::MakeParser(
    int file) const {
  STOKER_ASSIGN_OR_RETURN(const TextHead head,
                          ReadTextHead(files(), file, encoding_));
  auto parser = std::make_unique<JsonLinesParser>(*this);
  parser->line_end = head.line_end;
  parser->start.line = 1;
  parser->encoding = head.encoding;
  return parser;
}

Likeness ProbeJsonLines(std::span<const std::string> lines) {
  const bool fits =
      !lines.empty() &&
      absl::StartsWith(absl::StripLeadingAsciiWhitespace(lines[0]), "{");
  return fits ? Likeness::kCertain : Likeness::kNone;
}

}  // namespace

std::vector<Format> JsonlFormats() {
  return {{.name = "jsonl",
           .blobs = "One for each key",
           .extensions = {"jsonl", "ndjson", "json"},
           .probe_text = ProbeJsonLines,
           .options = WithRecordOptions({&kColumnsOption, &kMissingOption,
                                         &kEncodingOption, &kDecimalOption}),
           .open = OpenRecords<JsonLinesFormat>}};
}

}  // namespace stoker::internal
