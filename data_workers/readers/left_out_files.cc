#include "data_workers/readers/left_out_files.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>

#include "data_workers/readers/format_choice.h"
#include "data_workers/readers/records/text_file.h"
#include "data_workers/readers/storage/byte_stream.h"
#include "data_workers/readers/storage/stand_ins.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr std::string_view kBackupSuffixes[] = {".bak", ".old", ".orig", "~"};
constexpr std::string_view kChecksumSuffixes[] = {".md5", ".sha1", ".sha256",
                                                  ".sha512", ".crc"};
// aria2 keeps its file beside the unfinished one, which has the final name.
constexpr std::string_view kAria2Suffix = ".aria2";
constexpr std::string_view kUnfinishedSuffixes[] = {
    ".part",       ".partial",   ".crdownload", ".download",
    ".incomplete", ".filepart",  ".inprogress", "_.gstmp",
    ".tmp",        "._COPYING_", kAria2Suffix};
constexpr std::string_view kUnreadablePackings[] = {
    ".lzma", ".lzo", ".br", ".snappy", ".zip", ".7z", ".rar"};

// A number after the last dot is no extension.
std::string_view WithoutExtension(std::string_view path) {
  const size_t dot = path.rfind('.');
  const bool has_one =
      dot != path.npos && dot > FolderOf(path).size() &&
      path.find_first_not_of("0123456789", dot + 1) != path.npos;
  return has_one ? path.substr(0, dot) : path;
}

// The path with a slash for each number in its last name, or else nothing.
std::string NumberedShape(std::string_view path) {
  std::string shape(FolderOf(path));
  bool was_digit = false;
  bool has_number = false;
  for (const char letter : BaseName(path)) {
    const bool is_digit = absl::ascii_isdigit(letter);
    if (!is_digit || !was_digit) shape += is_digit ? '/' : letter;
    was_digit = is_digit;
    has_number = has_number || is_digit;
  }
  return has_number ? shape : "";
}

// The first bytes, decompressed. A file that cannot be read has none.
std::string StartOfFile(const ReaderEnvironment& environment,
                        const FoundFile& file) {
  const FileSet files(environment, {file}, 1);
  const absl::StatusOr<ByteStreamPtr> stream = OpenBytes(files, 0);
  std::string start;
  if (stream.ok()) (*stream)->ReadUpTo(512, start).IgnoreError();
  return start;
}

// What all shards of text start with: the header, or the first key of JSON.
std::string_view LeadOfText(std::string_view start) {
  start = WithoutUtf8Mark(start);
  const std::string_view lead = start.substr(
      0, start.find_first_of(start.starts_with('{') ? ":\r\n" : "\r\n"));
  return lead == "{" ? "" : lead;
}

absl::Status LooksLikeData(const std::string& path, std::string_view how,
                           const Format& format) {
  return InvalidArgument(
      path, ": it ", how,
      ", but would be left out, since its name does not say ", format.name,
      ". Name the files to read with a glob, which may or may not match it");
}

}  // namespace

absl::StatusOr<bool> IsCompanionFile(const FileSystem& file_system,
                                     const std::string& path,
                                     const Format* format) {
  std::string_view other = path;
  const auto is_wanted = [&] {
    return format == nullptr || FormatByName(other) == format;
  };
  if (!TakeSuffix(other, kBackupSuffixes).empty() ||
      !TakeSuffix(other, kChecksumSuffixes).empty()) {
    return file_system.Stat(std::string(other)).ok();
  }
  if (other = TrackedByDvc(path); !other.empty()) {
    // A name without an extension is that of a folder.
    if (is_wanted() || WithoutExtension(other) == other) {
      STOKER_RETURN_IF_ERROR(CheckPulledByDvc(file_system, path));
    }
    return true;
  }
  other = path;
  const std::string_view suffix = TakeSuffix(other, kUnfinishedSuffixes);
  if (suffix.empty() || !is_wanted()) return false;
  // Firefox keeps the final name with an empty file.
  if (suffix != kAria2Suffix &&
      file_system.Stat(std::string(other)).value_or(FileInfo()).size > 0) {
    return true;
  }
  return FailedPrecondition(
      path, ": it shows that ", BaseName(other),
      " is only half written. Finish that, or name the finished files with a "
      "glob or braces");
}

absl::Status CheckNoneIsData(const ReaderEnvironment& environment,
                             FileList left_out, FileList data,
                             const Format& format) {
  constexpr int kMostFilesToOpen = 1000;
  if (left_out.empty()) return absl::OkStatus();
  absl::flat_hash_set<std::string_view> stems;
  absl::flat_hash_set<std::string> shapes;
  for (const FoundFile* file : data) {
    const std::string_view plain = WithoutCompression(file->path);
    stems.insert({plain, WithoutExtension(plain)});
    shapes.insert(NumberedShape(WithoutExtension(plain)));
  }
  shapes.erase("");
  const auto filled = std::ranges::find_if(
      data, [](const FoundFile* file) { return file->info.size > 0; });
  const FoundFile& first = *(filled != data.end() ? *filled : data[0]);
  const std::string first_start = StartOfFile(environment, first);
  const std::string_view lead = LeadOfText(first_start);
  int opened = 0;
  for (const FoundFile* file : left_out) {
    std::string_view name = file->path;
    if (file->info.size == 0 || !TakeSuffix(name, kBackupSuffixes).empty()) {
      continue;
    }
    const bool is_packed = !TakeSuffix(name, kUnreadablePackings).empty();
    name = WithoutCompression(name);
    // It describes a shard, or is that shard in another form.
    if (stems.contains(WithoutCompression(WithoutExtension(name)))) continue;
    const bool is_numbered = shapes.contains(NumberedShape(name));
    if (is_packed && (is_numbered || FormatByName(name) == &format)) {
      return InvalidArgument(
          file->path,
          ": it is named like the data, but is packed in a way that cannot be "
          "read. Unpack it, or name the other files with a glob");
    }
    if (is_numbered) {
      return LooksLikeData(file->path, "is numbered like the data", format);
    }
    if (++opened > kMostFilesToOpen) continue;
    const std::string start = StartOfFile(environment, *file);
    if (format.probe != nullptr ? format.probe(start) > Likeness::kWeak
                                : !lead.empty() && LeadOfText(start) == lead) {
      return LooksLikeData(file->path, Cat("begins like ", first.path), format);
    }
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
