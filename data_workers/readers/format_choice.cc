#include "data_workers/readers/format_choice.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <type_traits>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/format_table.h"
#include "data_workers/readers/records/text_file.h"
#include "data_workers/readers/storage/paths.h"
#include "stoker/reader.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

const Format* FormatOfExtension(std::string_view extension) {
  for (const Format& format : AllFormats()) {
    if (std::ranges::count(format.extensions, extension) > 0) return &format;
  }
  return nullptr;
}

// Null if the name does not tell. What follows the extension may be that of a
// compression or a shard's number: "a.csv.gz", "a.tfrecord-00000-of-00004".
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
    if (!is_number && !absl::StrContains(" gz gzip z zz zlib deflate zst zstd ",
                                         Cat(" ", word, " "))) {
      break;
    }
  }
  return nullptr;
}

// What people and pipelines put beside their data.
bool IsNoteFile(std::string_view path) {
  const std::string name = absl::AsciiStrToLower(ToAbsl(BaseName(path)));
  const std::string stem = name.substr(0, name.find('.'));
  return stem == "readme" || stem == "license" || stem == "licence" ||
         name == "_success" || name == "dataset_info.json" ||
         name == "features.json" || name.ends_with(".stoker-index") ||
         name.ends_with(".stoker-index.lock");
}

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

// The first file that holds something decides.
absl::StatusOr<const Format*> FormatByContent(
    const ReaderEnvironment& environment, const std::vector<FoundFile>& files,
    const Format* by_name, const std::string& encoding) {
  for (const FoundFile& file : files) {
    if (file.info.size == 0) continue;
    const absl::StatusOr<const Format*> told =
        FormatOfFile(environment, file, by_name, encoding);
    if (!told.ok()) return Annotate(told.status(), file.path);
    if (*told != nullptr) return *told;
  }
  return by_name != nullptr ? by_name
                            : LikeliestFormat(&Format::probe_text, {});
}

// The format that the names of `files` agree on, or null if none tells.
absl::StatusOr<const Format*> FormatByNames(
    const std::vector<FoundFile>& files) {
  std::map<const Format*, std::vector<const FoundFile*>> named;
  for (const FoundFile& file : files) {
    named[FormatByName(file.path)].push_back(&file);
  }
  named.erase(nullptr);
  // A format that walks folders leaves out the lists and notes among its files.
  for (const auto& [format, own] : named) {
    if (format->walks_folders && 2 * own.size() > files.size()) return format;
  }
  if (named.size() < 2) return named.empty() ? nullptr : named.begin()->first;
  const auto& [format, some] = *named.begin();
  const auto& [other_format, others] = *named.rbegin();
  return InvalidArgument(some[0]->path, " is ", format->name,
                         " by its name, but ", others[0]->path, " is ",
                         other_format->name,
                         "; name the format, or files of one format");
}

// Adds the files of a folder that are of the chosen format by their names or,
// if there are none, all.
void TakeFromFolder(std::vector<FoundFile> files, FormatChoice& choice) {
  const auto is_of_format = [&](const FoundFile& file) {
    return choice.format != nullptr && FormatByName(file.path) == choice.format;
  };
  const bool picks = std::ranges::any_of(files, is_of_format);
  for (FoundFile& file : files) {
    if (picks && !is_of_format(file)) {
      choice.passed_over.push_back(file.path);
    } else {
      choice.files.push_back(std::move(file));
    }
  }
}

bool WalksFolders(const Format* format) {
  return format != nullptr && format->walks_folders;
}

}  // namespace

absl::StatusOr<FormatChoice> ChooseFormat(const ReaderEnvironment& environment,
                                          const std::vector<FoundFile>& roots,
                                          const Format* stated,
                                          const std::string& encoding) {
  if (WalksFolders(stated)) return FormatChoice{stated, roots};
  std::vector<std::vector<FoundFile>> contents;
  std::vector<FoundFile> all;
  for (const FoundFile& root : roots) {
    std::vector<FoundFile>& files = contents.emplace_back(1, root);
    if (root.info.is_folder) {
      int64_t hidden = 0;
      STOKER_ASSIGN_OR_RETURN(
          files, WalkFolder(*environment.file_system, root.path, hidden));
      std::erase_if(
          files, [](const FoundFile& file) { return IsNoteFile(file.path); });
    }
    if (files.empty()) {
      return absl::NotFoundError(
          Cat(root.path, ": the folder has no data file"));
    }
    all.insert(all.end(), files.begin(), files.end());
  }
  FormatChoice choice{stated};
  if (stated == nullptr) {
    STOKER_ASSIGN_OR_RETURN(choice.format, FormatByNames(all));
  }
  if (WalksFolders(choice.format)) return FormatChoice{choice.format, roots};
  for (std::vector<FoundFile>& files : contents) {
    TakeFromFolder(std::move(files), choice);
  }
  if (stated == nullptr) {
    STOKER_ASSIGN_OR_RETURN(
        choice.format,
        FormatByContent(environment, choice.files, choice.format, encoding));
  }
  if (WalksFolders(choice.format)) return FormatChoice{choice.format, roots};
  return choice;
}

}  // namespace stoker::internal
