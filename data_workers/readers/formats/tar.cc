// The format tar, as WebDataset uses it: a record is a run of members whose
// paths agree up to the first dot of the file name, and what follows that dot
// names the field.

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <clocale>
#include <utility>

#include <absl/strings/ascii.h>

#include "data_workers/readers/columns/field_picker.h"
#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/records/record_format.h"
#include "data_workers/readers/storage/paths.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr size_t kTarBlock = 512;
constexpr std::string_view kTarKey = "__key__";

bool IsAllZeros(std::string_view bytes) {
  return bytes.find_first_not_of('\0') == std::string_view::npos;
}

// Iterates over the members in a part of an archive, which must start with a
// header. libarchive parses the headers, and the members' data is not copied.
class TarWalker {
 public:
  enum class Step { kMember, kEndMark, kNeedsMore };

  explicit TarWalker(std::string_view bytes) : bytes_(bytes) {
    // In the C locale, libarchive leaves the bytes of names as they are.
    static locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
    host_locale_ = uselocale(plain);
  }
  TarWalker(const TarWalker&) = delete;
  TarWalker& operator=(const TarWalker&) = delete;
  ~TarWalker() {
    archive_read_free(archive_);
    uselocale(host_locale_);
  }

  absl::StatusOr<Step> Next() {
    begin_ = end_;
    if (bytes_.size() < begin_ + kTarBlock) return Step::kNeedsMore;
    if (IsAllZeros(bytes_.substr(begin_, kTarBlock))) return Step::kEndMark;
    if (archive_ == nullptr) STOKER_RETURN_IF_ERROR(Open());
    archive_entry* entry = nullptr;
    const int result = archive_read_next_header(archive_, &entry);
    if (needs_more_) return Step::kNeedsMore;
    if (result == ARCHIVE_EOF) {
      // An extended header was the last one.
      begin_ = archive_filter_bytes(archive_, 0);
      return Step::kEndMark;
    }
    const char* name = result == ARCHIVE_OK || result == ARCHIVE_WARN
                           ? archive_entry_pathname(entry)
                           : nullptr;
    if (name == nullptr || archive_entry_size(entry) < 0) {
      return absl::DataLossError(
          "a tar header is damaged, or the file is no tar archive");
    }
    if (archive_entry_sparse_count(entry) > 0) {
      return InvalidArgument("member ", QuotedStart(name),
                             " is sparse; pack the archive without --sparse");
    }
    const size_t data = archive_filter_bytes(archive_, 0);
    const size_t size = archive_entry_size(entry);
    end_ = data + (size + kTarBlock - 1) / kTarBlock * kTarBlock;
    data_ = bytes_.substr(data, size);
    is_link_ = archive_entry_hardlink(entry) != nullptr ||
               archive_entry_filetype(entry) == AE_IFLNK;
    SplitName(is_link_ || archive_entry_filetype(entry) == AE_IFREG ? name
                                                                    : "");
    return Step::kMember;
  }

  // The offsets of the current member. At the end mark, begin() is the mark's.
  size_t begin() const { return begin_; }
  size_t end() const { return end_; }
  // The member's path up to the first dot of its file name. It is empty for
  // folders, hidden files, metadata and names without an extension.
  std::string_view key() const { return key_; }
  const std::string& field() const { return field_; }
  std::string_view data() const { return data_; }
  bool is_link() const { return is_link_; }

 private:
  absl::Status Open() {
    archive_ = archive_read_new();
    const auto give = [](archive*, void* self, const void** out) -> la_ssize_t {
      auto& walker = *static_cast<TarWalker*>(self);
      walker.needs_more_ = std::exchange(walker.gave_bytes_, true);
      *out = walker.bytes_.data();
      return walker.needs_more_ ? 0 : std::ssize(walker.bytes_);
    };
    if (archive_ == nullptr ||
        archive_read_set_format(archive_, ARCHIVE_FORMAT_TAR) != ARCHIVE_OK ||
        archive_read_open(archive_, this, nullptr, give, nullptr) !=
            ARCHIVE_OK) {
      return absl::InternalError("libarchive cannot start");
    }
    return absl::OkStatus();
  }

  void SplitName(std::string_view path) {
    const size_t base = path.rfind('/') + 1;
    const size_t dot = path.find('.', base);
    const std::string_view top = path.substr(0, path.find('/'));
    const bool is_metadata = top == "__MACOSX" ||
                             (top.starts_with("__") && top.ends_with("__")) ||
                             IsHiddenOrJunk(path.substr(base));
    key_ = {};
    if (dot == std::string_view::npos || is_metadata) return;
    key_ = path.substr(0, dot);
    field_ = path.substr(dot + 1);
    absl::AsciiStrToLower(&field_);
  }

  const std::string_view bytes_;
  locale_t host_locale_;
  archive* archive_ = nullptr;
  // libarchive gets all of `bytes_` in its first read. If it reads again, the
  // member's header is incomplete.
  bool gave_bytes_ = false;
  bool needs_more_ = false;

  size_t begin_ = 0;
  size_t end_ = 0;
  std::string_view key_;
  std::string field_;
  std::string_view data_;
  bool is_link_ = false;
};

// Calls `visit` for each member of a complete record that is a field.
absl::Status VisitTarFields(
    std::string_view record,
    absl::FunctionRef<absl::Status(const TarWalker&)> visit) {
  TarWalker walker(record);
  while (true) {
    STOKER_ASSIGN_OR_RETURN(const TarWalker::Step step, walker.Next());
    if (step != TarWalker::Step::kMember) return absl::OkStatus();
    if (!walker.key().empty()) STOKER_RETURN_IF_ERROR(visit(walker));
  }
}

absl::Status AddTarMember(const TarWalker& member, RecordBuffers& out,
                          ColumnBuffer& column) {
  if (member.is_link()) {
    return InvalidArgument(
        "it is a link; pack the archive with --dereference and "
        "--hard-dereference");
  }
  std::string_view data = member.data();
  if (!column.takes_one_string()) {
    // Any white space may separate the values, and a line break usually ends
    // them.
    const std::span<char> text = out.arena.Allocate(data.size());
    std::replace_copy_if(data.begin(), data.end(), text.begin(),
                         absl::ascii_isspace, ' ');
    data = {text.data(), text.size()};
  }
  return column.AddSampleFromText(data, {});
}

class TarParser : public FileParser {
 public:
  explicit TarParser(const FieldPicker& picker) : picker_(picker) {}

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
    TarWalker walker(bytes);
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
    picker_.Begin(out);
    absl::Status status =
        VisitTarFields(record, [&](const TarWalker& member) -> absl::Status {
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
          return InField(AddTarMember(member, out, *column), member.field());
        });
    if (status.ok()) status = picker_.End(out, false);
    return status.ok() ? status : Annotate(status, "key " + QuotedStart(key));
  }

 private:
  const FieldPicker& picker_;
};

class TarFormat : public RecordFormat {
 public:
  using RecordFormat::RecordFormat;

  absl::Status SetUp(KeyValueOptions& options) {
    std::vector<Column> wanted = ParseColumns(options);
    const std::optional<std::string> missing =
        options.TextIfSet(kMissingOption);
    STOKER_RETURN_IF_ERROR(options.status());
    const bool takes_all = wanted.empty();
    if (takes_all) {
      FieldSurvey survey;
      STOKER_RETURN_IF_ERROR(VisitFirstRecords([&](std::string_view record) {
        VisitTarFields(record, [&](const TarWalker& member) {
          survey.Add(Column::Named(member.field()));
          return absl::OkStatus();
        }).IgnoreError();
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
    return absl::OkStatus();
  }

  std::string FramingKey() const override { return "tar"; }

 private:
  absl::StatusOr<std::unique_ptr<FileParser>> MakeParser(
      int /*file*/) const override {
    return std::make_unique<TarParser>(picker_);
  }

  FieldPicker picker_;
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
           .options = WithRecordOptions({&kColumnsOption, &kMissingOption}),
           .open = OpenRecords<TarFormat>}};
}

}  // namespace stoker::internal
