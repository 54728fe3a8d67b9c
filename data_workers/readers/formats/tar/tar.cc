// The format tar, as WebDataset uses it: a record is a run of members whose
// paths agree up to the first dot of the file name, and what follows that dot
// names the field.

#include <algorithm>
#include <set>
#include <utility>

#include "data_workers/readers/columns/field_picker.h"
#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/formats/tar/tar_members.h"
#include "data_workers/readers/records/record_format.h"
#include "data_workers/readers/records/scattered_members.h"
#include "data_workers/readers/records/tar_walker.h"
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

// The columns with the members in which their fields lie, each member once.
std::vector<Column> MemberColumns(const std::vector<Column>& columns) {
  std::vector<Column> members;
  std::set<std::vector<std::string>> seen;
  for (Column column : columns) {
    for (std::string& field : column.fields) field = MemberOfField(field);
    if (seen.insert(column.fields).second) members.push_back(std::move(column));
  }
  return members;
}

class TarParser : public FileParser {
 public:
  TarParser(const FieldPicker& picker, const TarMembers& members,
            const ScatteredMembers& scattered, int file, std::string root)
      : picker_(picker),
        members_(members),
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
          STOKER_ASSIGN_OR_RETURN(const bool is_wanted,
                                  members_.Add(member, picker_, out));
          if (is_wanted) ++filled;
          return absl::OkStatus();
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
  const TarMembers& members_;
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
      STOKER_ASSIGN_OR_RETURN(
          const FieldSurvey survey,
          Survey([](const TarWalker& member, FieldSurvey& found) {
            found.Add(Column::Named(member.field()));
          }));
      wanted = survey.Columns(missing.has_value());
    }
    bool has_key = false;
    bool infers_types = false;
    for (Column& column : wanted) {
      for (std::string& field : column.fields) {
        // The keys of JSON keep their case.
        const std::string member = MemberOfField(field);
        field.replace(0, member.size(), member);
        infers_types =
            infers_types || (!takes_all && !column.typed && field != member);
        has_key = has_key || field == kTarKey;
      }
    }
    if (!has_key) {
      wanted.insert(wanted.begin(), Column::Named(std::string(kTarKey)));
    }
    STOKER_RETURN_IF_ERROR(FieldPicker::Check(wanted, options));
    members_ = TarMembers(takes_all ? std::vector<Column>() : wanted,
                          files().environment().max_record_bytes);
    if (infers_types) {
      STOKER_ASSIGN_OR_RETURN(
          const FieldSurvey survey,
          Survey([&](const TarWalker& member, FieldSurvey& found) {
            members_.Survey(member, found);
          }));
      for (Column& column : wanted) survey.Complete(column);
    }
    SetColumns(std::move(wanted));
    picker_ = FieldPicker(columns(), takes_all, missing);
    scattered_.SetColumns(takes_all ? columns() : MemberColumns(columns()));
    return absl::OkStatus();
  }

  std::string FramingKey() const override { return "tar"; }

 private:
  // Calls `add` for the members of the first records.
  absl::StatusOr<FieldSurvey> Survey(
      absl::FunctionRef<void(const TarWalker&, FieldSurvey&)> add) const {
    FieldSurvey survey;
    STOKER_RETURN_IF_ERROR(VisitFirstRecords([&](std::string_view record) {
      VisitTarFields(record, RootOfRecord(record),
                     [&](const TarWalker& member) {
                       add(member, survey);
                       return absl::OkStatus();
                     })
          .IgnoreError();
      survey.EndRecord();
    }));
    return survey;
  }

  absl::StatusOr<std::unique_ptr<FileParser>> MakeParser(
      int file) const override {
    STOKER_ASSIGN_OR_RETURN(std::string root, FindHiddenRoot(files(), file));
    return std::make_unique<TarParser>(picker_, members_, scattered_, file,
                                       std::move(root));
  }

  FieldPicker picker_;
  TarMembers members_;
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
           .extensions = {"tar", "tgz", "tzst", "txz", "tbz", "tbz2"},
           .probe = ProbeTar,
           .options = WithRecordOptions(
               {&kColumnsOption, &kMissingOption, &kDecimalOption}),
           .open = OpenRecords<TarFormat>}};
}

}  // namespace stoker::internal
