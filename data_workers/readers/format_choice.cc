#include "data_workers/readers/format_choice.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <type_traits>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/formats/format_table.h"
#include "data_workers/readers/records/text_file.h"
#include "stoker/reader.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// The format whose `probe` is surest of `content`, or null if none accepts it.
template <typename Content>
const Format* LikeliestFormat(Likeness (*Format::*probe)(Content),
                              std::type_identity_t<Content> content) {
  const Format* likeliest = nullptr;
  Likeness best = Likeness::kNone;
  for (const Format& format : AllFormats()) {
    if (format.*probe == nullptr) continue;
    if (const Likeness likeness = (format.*probe)(content); likeness > best) {
      best = likeness;
      likeliest = &format;
    }
  }
  return likeliest;
}

// The whole lines of `head` that are not blank.
std::vector<std::string> FilledLines(const TextHead& head) {
  std::vector<std::string> lines =
      absl::StrSplit(ToAbsl(WithoutUtf8Mark(head.text)), head.line_end,
                     absl::SkipWhitespace());
  if (!head.is_whole && lines.size() > 1) lines.pop_back();
  return lines;
}

// A binary format's magic number counts for more than the name, and the name
// for more than the look of text. Null if the file is empty or blank.
absl::StatusOr<const Format*> FormatOfFile(const ReaderEnvironment& environment,
                                           const FoundFile& file,
                                           const Format* by_name,
                                           const std::string& encoding) {
  constexpr size_t kMagicBytes = 512;
  const FileSet files(environment, {file}, 1);
  STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream, OpenBytes(files, 0));
  std::string start;
  STOKER_RETURN_IF_ERROR(stream->ReadUpTo(kMagicBytes, start));
  if (start.empty()) return nullptr;
  if (const Format* format = LikeliestFormat(&Format::probe, start))
    return format;
  if (by_name != nullptr) return by_name;
  const absl::StatusOr<TextHead> head = ReadTextHead(files, 0, encoding);
  if (head.ok()) {
    const std::vector<std::string> lines = FilledLines(*head);
    if (lines.empty()) return nullptr;
    const Format* format = LikeliestFormat(&Format::probe_text, lines);
    if (format != nullptr) return format;
  }
  return InvalidArgument(
      "neither its name nor its content tells its format; give --format one "
      "of ",
      QuotedList(ReaderFormats()),
      head.ok() ? "" : ". Taken as text: ", head.status().message());
}

}  // namespace

const Format* FormatByName(std::string_view path) {
  const std::string name = absl::AsciiStrToLower(ToAbsl(BaseName(path)));
  for (const Format& format : AllFormats()) {
    for (const char* pattern : format.name_patterns) {
      if (fnmatch(pattern, name.c_str(), 0) == 0) return &format;
    }
  }
  std::vector<std::string> parts = absl::StrSplit(name, '.');
  for (; parts.size() > 1; parts.pop_back()) {
    const std::string word = parts.back().substr(0, parts.back().find('-'));
    if (const Format* format = FormatOfExtension(word)) return format;
    const bool is_number =
        word.find_first_not_of("0123456789") == std::string::npos;
    if (!is_number && !WithoutCompression("." + word).empty()) break;
  }
  return nullptr;
}

absl::StatusOr<const Format*> FormatByNames(FileList files) {
  std::map<const Format*, std::vector<const FoundFile*>> named;
  for (const FoundFile* file : files) {
    named[FormatByName(file->path)].push_back(file);
  }
  named.erase(nullptr);
  // A format that walks folders leaves out the lists and notes among its files.
  for (const auto& [format, own] : named) {
    if (format->walks_folders && 2 * own.size() > files.size()) return format;
  }
  if (named.size() < 2) return named.empty() ? nullptr : named.begin()->first;
  const auto& [format, some] = *named.begin();
  const auto& [other_format, others] = *named.rbegin();
  return InvalidArgument(
      some[0]->path, " is ", format->name, " by its name, but ",
      others[0]->path, " is ", other_format->name,
      "; name files of one format, or name the format, which leaves out a "
      "folder's other files");
}

absl::StatusOr<const Format*> FormatByContent(
    const ReaderEnvironment& environment, FileList files, const Format* by_name,
    const std::string& encoding) {
  for (const FoundFile* file : files) {
    if (file->info.size == 0) continue;
    const absl::StatusOr<const Format*> told =
        FormatOfFile(environment, *file, by_name, encoding);
    if (!told.ok()) return Annotate(told.status(), file->path);
    if (*told != nullptr) return *told;
  }
  return by_name != nullptr ? by_name
                            : LikeliestFormat(&Format::probe_text, {});
}

}  // namespace stoker::internal
