#include "data_workers/readers/records/tar_walker.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>

#include "data_workers/readers/columns/columns.h"
#include "data_workers/readers/storage/byte_stream.h"
#include "data_workers/readers/storage/paths.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

bool IsAllZeros(std::string_view bytes) {
  return bytes.find_first_not_of('\0') == std::string_view::npos;
}

// Where the last hidden folder in `path` ends, or 0. It looks from `from` on.
size_t EndOfHiddenFolders(std::string_view path, size_t from) {
  size_t end = 0;
  for (size_t slash = path.find('/', from); slash != path.npos;
       from = slash + 1, slash = path.find('/', from)) {
    const std::string_view name = path.substr(from, slash - from);
    if (name != "." && name != ".." && IsHiddenOrJunk(name)) end = slash + 1;
  }
  return end;
}

// Whether a tool keeps its own files in the folder, so that nobody keeps data
// there.
bool IsFolderOfTool(std::string_view folder) {
  const std::string_view name = BaseName(folder);
  return !name.starts_with('.') || name == ".git" || name == ".svn" ||
         name == ".hg" || name == ".dvc" || name == ".ipynb_checkpoints" ||
         name == ".thumbnails" || name == ".AppleDouble" ||
         name.starts_with(".Trash");
}

absl::Status ScanHeadersOf(ByteStream& stream, std::string_view root,
                           absl::FunctionRef<bool(const TarWalker&)> visit) {
  constexpr size_t kLargestHeader = 1 << 20;
  std::string bytes;
  for (size_t window = 8 << 10; window <= kLargestHeader;) {
    STOKER_RETURN_IF_ERROR(stream.ReadUpTo(window, bytes));
    TarWalker walker(bytes, root);
    TarWalker::Step step = TarWalker::Step::kMember;
    while (step == TarWalker::Step::kMember) {
      STOKER_ASSIGN_OR_RETURN(step, walker.Next());
      if (step == TarWalker::Step::kMember && !visit(walker)) {
        return absl::OkStatus();
      }
    }
    // Another archive may follow the end mark.
    const size_t passed =
        walker.begin() + (step == TarWalker::Step::kEndMark ? kTarBlock : 0);
    if (passed == 0 && bytes.size() < window) break;
    if (passed == 0 || window < kStreamStepBytes / 2) window *= 2;
    if (passed > bytes.size()) {
      STOKER_RETURN_IF_ERROR(stream.Skip(passed - bytes.size()));
    }
    bytes.erase(0, passed);
  }
  return absl::OkStatus();
}

}  // namespace

TarWalker::TarWalker(std::string_view bytes, std::string_view root)
    : bytes_(bytes), root_(root) {
  // In the C locale, libarchive leaves the bytes of names as they are.
  static locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  host_locale_ = uselocale(plain);
}

TarWalker::~TarWalker() {
  archive_read_free(archive_);
  uselocale(host_locale_);
}

absl::StatusOr<TarWalker::Step> TarWalker::Next() {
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
  SplitName(is_link_ || archive_entry_filetype(entry) == AE_IFREG ? name : "");
  return Step::kMember;
}

absl::Status TarWalker::Open() {
  archive_ = archive_read_new();
  const auto give = [](archive*, void* self, const void** out) -> la_ssize_t {
    auto& walker = *static_cast<TarWalker*>(self);
    walker.needs_more_ = std::exchange(walker.gave_bytes_, true);
    *out = walker.bytes_.data();
    return walker.needs_more_ ? 0 : std::ssize(walker.bytes_);
  };
  if (archive_ == nullptr ||
      archive_read_set_format(archive_, ARCHIVE_FORMAT_TAR) != ARCHIVE_OK ||
      archive_read_open(archive_, this, nullptr, give, nullptr) != ARCHIVE_OK) {
    return absl::InternalError("libarchive cannot start");
  }
  return absl::OkStatus();
}

void TarWalker::SplitName(std::string_view path) {
  const size_t base = path.rfind('/') + 1;
  const size_t dot = path.find('.', base);
  const std::string_view top = path.substr(0, path.find('/'));
  const bool is_metadata = (top.starts_with("__") && top.ends_with("__")) ||
                           IsHiddenOrJunk(path.substr(base));
  key_ = hidden_folder_ = {};
  if (dot == std::string_view::npos || is_metadata) return;
  hidden_folder_ = path.substr(
      0, EndOfHiddenFolders(path.substr(0, base),
                            path.starts_with(root_) ? root_.size() : 0));
  if (!hidden_folder_.empty()) return;
  key_ = path.substr(0, dot);
  field_ = path.substr(dot + 1);
  absl::AsciiStrToLower(&field_);
}

absl::Status ScanTarHeaders(const FileSet& files, int file,
                            std::string_view root,
                            absl::FunctionRef<bool(const TarWalker&)> visit) {
  STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream, OpenBytes(files, file));
  const absl::Status status = ScanHeadersOf(*stream, root, visit);
  return absl::IsDataLoss(status) || absl::IsInvalidArgument(status)
             ? absl::OkStatus()
             : status;
}

absl::StatusOr<std::string> FindHiddenRoot(const FileSet& files, int file) {
  constexpr int kMostMembers = 1000;
  std::string root;
  int members = 0;
  STOKER_RETURN_IF_ERROR(
      ScanTarHeaders(files, file, "", [&](const TarWalker& member) {
        if (!member.key().empty()) {
          root.clear();
          return false;
        }
        std::string_view folder = member.hidden_folder();
        while (!folder.empty() && IsFolderOfTool(folder)) {
          folder = folder.substr(0, EndOfHiddenFolders(FolderOf(folder), 0));
        }
        if (!folder.empty() && (root.empty() || root.starts_with(folder))) {
          root = folder;
        }
        return ++members < kMostMembers;
      }));
  return root;
}

}  // namespace stoker::internal
