// Walks over the members of tar archives, and says which of them are fields.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_TAR_WALKER_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_TAR_WALKER_H_

#include <clocale>
#include <cstddef>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "data_workers/readers/storage/file_set.h"

struct archive;

namespace stoker::internal {

inline constexpr size_t kTarBlock = 512;

// Iterates over the members in a part of an archive, which must start with a
// header. libarchive parses the headers, and the members' data is not copied.
class TarWalker {
 public:
  enum class Step { kMember, kEndMark, kNeedsMore };

  // The folders in `root` do not hide the members below them.
  TarWalker(std::string_view bytes, std::string_view root);
  TarWalker(const TarWalker&) = delete;
  TarWalker& operator=(const TarWalker&) = delete;
  ~TarWalker();

  absl::StatusOr<Step> Next();

  // The offsets of the current member. At the end mark, begin() is the mark's.
  size_t begin() const { return begin_; }
  size_t end() const { return end_; }
  // The member's path up to the first dot of its file name. It is empty for
  // folders, what is hidden, metadata and names without an extension.
  std::string_view key() const { return key_; }
  const std::string& field() const { return field_; }
  std::string_view data() const { return data_; }
  bool is_link() const { return is_link_; }
  // If only a hidden folder keeps the member from being a field, its path up to
  // the slash after the last such folder.
  std::string_view hidden_folder() const { return hidden_folder_; }

 private:
  absl::Status Open();
  void SplitName(std::string_view path);

  const std::string_view bytes_;
  const std::string_view root_;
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
  std::string_view hidden_folder_;
  bool is_link_ = false;
};

// Calls `visit` for the members of a file until it returns false. It skips
// their data. Damage ends the scan, and is left for the file's reader to
// report.
absl::Status ScanTarHeaders(const FileSet& files, int file,
                            std::string_view root,
                            absl::FunctionRef<bool(const TarWalker&)> visit);

// Returns the hidden folder that an archive was packed from, such as
// "home/me/.cache/", or else nothing. The first members tell.
absl::StatusOr<std::string> FindHiddenRoot(const FileSet& files, int file);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_TAR_WALKER_H_
