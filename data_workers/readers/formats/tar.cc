// The format tar, as WebDataset uses it: a record is a run of members whose
// paths agree up to the first dot of the file name, and what follows that dot
// names the field.

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>

#include "data_workers/readers/columns/field_picker.h"
#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/records/record_format.h"
#include "data_workers/readers/records/scattered_members.h"
#include "data_workers/readers/records/tar_walker.h"
#include "data_workers/readers/storage/stand_ins.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr std::string_view kTarKey = "__key__";

// Calls `visit` for each member of a complete record that is a field.
absl::Status VisitTarFields(
    std::string_view record, std::string_view root,
    absl::FunctionRef<absl::Status(const TarWalker&)> visit) {
  TarWalker walker(record, root);
  while (true) {
    STOKER_ASSIGN_OR_RETURN(const TarWalker::Step step, walker.Next());
    if (step != TarWalker::Step::kMember) return absl::OkStatus();
    if (!walker.key().empty()) STOKER_RETURN_IF_ERROR(visit(walker));
  }
}

// The root under which the first member of a record is a field.
std::string RootOfRecord(std::string_view record) {
  TarWalker walker(record, "");
  return walker.Next().ok() ? std::string(walker.hidden_folder()) : "";
}

absl::Status AddTarMember(const TarWalker& member, RecordBuffers& out,
                          ColumnBuffer& column) {
  if (member.is_link()) {
    return InvalidArgument(
        "it is a link; pack the archive with --dereference and "
        "--hard-dereference");
  }
  std::string_view data = member.data();
  STOKER_RETURN_IF_ERROR(CheckNotStandIn(data));
  if (!column.takes_one_string()) {
    // Any white space may separate the values, and a line break usually ends
    // them.
    const std::span<char> text = out.arena.Allocate(data.size());
    std::replace_copy_if(data.begin(), data.end(), text.begin(),
                         absl::ascii_isspace, ' ');
    data = {text.data(), text.size()};
  }
  return column.AddSampleFromText(data, column.column().style);
}

class TarParser : public FileParser {
 public:
  TarParser(const FieldPicker& picker, const ScatteredMembers& scattered,
            int file, std::string root)
      : picker_(picker),
        scattered_(scattered),
        file_(file),
        root_(std::move(root)) {}

  // A record ends only where another key or the end mark shows, so an archive
  // that is cut between members is noticed.
  absl::Status FindFrame(std::string_view bytes, bool at_end,
                         Frame& frame) const override {
    const size_t zeros = std::min(bytes.find_first_not_of('\0'), bytes.size());
    if (zeros >= kTarBlock || (zeros == bytes.size() && at_end)) {
      // Skips the end mark and its padding, since another archive may follow.
      frame.size = zeros >= kTarBlock ? zeros - zeros % kTarBlock : zeros;
      return absl::OkStatus();
    }
    TarWalker walker(bytes, root_);
    std::string key;
    while (true) {
      STOKER_ASSIGN_OR_RETURN(const TarWalker::Step step, walker.Next());
      if (step == TarWalker::Step::kNeedsMore) {
        frame.needs = walker.end();
        return absl::OkStatus();
      }
      const bool is_field =
          step == TarWalker::Step::kMember && !walker.key().empty();
      if (is_field && walker.begin() == 0) key = walker.key();
      // Members that precede a record and are no fields are skipped one by one.
      if (step == TarWalker::Step::kEndMark ||
          (key.empty() ? walker.begin() > 0
                       : is_field && walker.key() != key)) {
        frame = {walker.begin(), !key.empty(), walker.begin()};
        return absl::OkStatus();
      }
    }
  }

  std::string_view Trim(std::string_view bytes) const override { return bytes; }

  absl::Status Parse(std::string_view record,
                     RecordBuffers& out) const override {
    std::string_view key;
    size_t filled = 1;  // The key has a column.
    picker_.Begin(out);
    absl::Status status = VisitTarFields(
        record, root_, [&](const TarWalker& member) -> absl::Status {
          if (key.empty()) {
            key = out.arena.Copy(member.key());
            STOKER_ASSIGN_OR_RETURN(ColumnBuffer * keys,
                                    picker_.Take(kTarKey, out));
            STOKER_RETURN_IF_ERROR(
                InField(keys->AddSampleFromText(key, {}), kTarKey));
          }
          STOKER_ASSIGN_OR_RETURN(ColumnBuffer * column,
                                  picker_.Take(member.field(), out));
          if (column == nullptr) return absl::OkStatus();
          ++filled;
          return InField(AddTarMember(member, out, *column), member.field());
        });
    if (status.ok() && key.empty()) {
      return InvalidArgument(
          "the index has a record here, where no member is data; delete "
          "index_cache");
    }
    if (status.ok() && filled < scattered_.columns()) {
      STOKER_RETURN_IF_ERROR(scattered_.Check(file_, root_, [&] {
        return out.call != nullptr && out.call->cancelled();
      }));
    }
    if (status.ok()) status = picker_.End(out, false);
    return status.ok() ? status : Annotate(status, "key " + QuotedStart(key));
  }

 private:
  const FieldPicker& picker_;
  const ScatteredMembers& scattered_;
  const int file_;
  const std::string root_;  // As FindHiddenRoot gives it.
};

class TarFormat : public RecordFormat {
 public:
  using RecordFormat::RecordFormat;

  absl::Status SetUp(KeyValueOptions& options) {
    std::vector<Column> wanted = ParseColumns(options);
    ReadDecimalOption(options, wanted);
    const std::optional<std::string> missing =
        options.TextIfSet(kMissingOption);
    STOKER_RETURN_IF_ERROR(options.status());
    const bool takes_all = wanted.empty();
    if (takes_all) {
      FieldSurvey survey;
      STOKER_RETURN_IF_ERROR(VisitFirstRecords([&](std::string_view record) {
        VisitTarFields(record, RootOfRecord(record),
                       [&](const TarWalker& member) {
                         survey.Add(Column::Named(member.field()));
                         return absl::OkStatus();
                       })
            .IgnoreError();
        survey.EndRecord();
      }));
      wanted = survey.Columns(missing.has_value());
    }
    bool has_key = false;
    for (Column& column : wanted) {
      for (std::string& field : column.fields) {
        absl::AsciiStrToLower(&field);
        has_key = has_key || field == kTarKey;
      }
    }
    if (!has_key) {
      wanted.insert(wanted.begin(), Column::Named(std::string(kTarKey)));
    }
    STOKER_RETURN_IF_ERROR(FieldPicker::Check(wanted, options));
    SetColumns(std::move(wanted));
    picker_ = FieldPicker(columns(), takes_all, missing);
    scattered_.SetColumns(columns());
    return absl::OkStatus();
  }

  std::string FramingKey() const override { return "tar"; }

 private:
  absl::StatusOr<std::unique_ptr<FileParser>> MakeParser(
      int file) const override {
    STOKER_ASSIGN_OR_RETURN(std::string root, FindHiddenRoot(files(), file));
    return std::make_unique<TarParser>(picker_, scattered_, file,
                                       std::move(root));
  }

  FieldPicker picker_;
  ScatteredMembers scattered_{files()};
};

Likeness ProbeTar(std::string_view head) {
  constexpr size_t kMagicOffset = 257;
  const bool fits =
      head.size() >= kTarBlock && head.substr(kMagicOffset, 5) == "ustar" &&
      head.substr(0, kMagicOffset).find('\0') != std::string_view::npos;
  return fits ? Likeness::kStrong : Likeness::kNone;
}

}  // namespace

std::vector<Format> TarFormats() {
  return {{.name = "tar",
           .blobs = "`__key__`, and one for each extension",
           .extensions = {"tar", "tgz", "tzst"},
           .probe = ProbeTar,
           .options = WithRecordOptions(
               {&kColumnsOption, &kMissingOption, &kDecimalOption}),
           .open = OpenRecords<TarFormat>}};
}

}  // namespace stoker::internal
