#include "data_workers/readers/format_choice.h"

#include <algorithm>
#include <map>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/images/codec.h"
#include "data_workers/readers/records/arrays.h"
#include "data_workers/readers/storage/paths.h"
#include "data_workers/readers/storage/text_file.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Empty if the name does not tell. What follows the extension may be that of a
// compression or a shard's number: "a.csv.gz", "a.tfrecord-00000-of-00004".
std::string FormatByName(std::string_view path) {
  static const auto& formats = *new std::map<std::string, std::string>{
      {"csv", "csv"},        {"tsv", "tsv"},
      {"tab", "tsv"},        {"txt", "text"},
      {"text", "text"},      {"log", "text"},
      {"jsonl", "jsonl"},    {"ndjson", "jsonl"},
      {"json", "jsonl"},     {"tfrecord", "tfrecord"},
      {"tfrec", "tfrecord"}, {"tfrecords", "tfrecord"},
      {"tar", "tar"},        {"tgz", "tar"},
      {"tzst", "tar"},       {"npy", "npy"},
      {"idx", "idx"},        {"safetensors", "safetensors"},
      {"jpg", "images"},     {"jpeg", "images"},
      {"png", "images"}};
  const std::string name = absl::AsciiStrToLower(ToAbsl(BaseName(path)));
  if (absl::StrContains(name, "-ubyte") && absl::StrContains(name, "idx")) {
    return "idx";
  }
  std::vector<std::string> parts = absl::StrSplit(name, '.');
  for (; parts.size() > 1; parts.pop_back()) {
    const std::string word = parts.back().substr(0, parts.back().find('-'));
    if (const auto found = formats.find(word); found != formats.end()) {
      return found->second;
    }
    const bool is_number =
        word.find_first_not_of("0123456789") == std::string::npos;
    if (!is_number && !absl::StrContains(" gz gzip z zz zlib deflate zst zstd ",
                                         Cat(" ", word, " "))) {
      break;
    }
  }
  return "";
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

std::string FormatByMagic(std::string_view head) {
  if (StartsLikeNpy(head)) return "npy";
  if (StartsLikeTfRecord(head)) return "tfrecord";
  if (StartsLikeTar(head)) return "tar";
  if (StartsLikeSafetensors(head)) return "safetensors";
  if (IsJpeg(head) || IsPng(head)) return "images";
  return StartsLikeIdx(head) ? "idx" : "";
}

// For text that is not blank, and whose name does not tell. Empty if it may be
// a table or prose.
std::string FormatOfText(const TextHead& head) {
  std::vector<std::string> lines =
      absl::StrSplit(ToAbsl(WithoutUtf8Mark(head.text)), head.line_end,
                     absl::SkipWhitespace());
  if (!head.is_whole && lines.size() > 1) lines.pop_back();

  if (absl::StartsWith(absl::StripLeadingAsciiWhitespace(lines[0]), "{")) {
    return "jsonl";
  }
  for (const char delimiter : {'\t', ';', ','}) {
    const auto count = std::ranges::count(lines[0], delimiter);
    if (count > 0 && lines.size() > 1 &&
        std::ranges::all_of(lines, [&](const std::string& line) {
          return std::ranges::count(line, delimiter) == count;
        })) {
      return delimiter == '\t' ? "tsv" : "csv";
    }
  }
  return lines[0].find_first_of("\t;,") == std::string::npos ? "text" : "";
}

// A binary format's own mark counts for more than the name. Empty if the file
// holds nothing to go by.
absl::StatusOr<std::string> FormatOfFile(const ReaderEnvironment& environment,
                                         const FoundFile& file,
                                         const std::string& by_name) {
  constexpr size_t kMagicBytes = 512;
  const FileSet files(environment, {file}, 1);
  STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream, OpenBytes(files, 0));
  std::string start;
  STOKER_RETURN_IF_ERROR(stream->ReadUpTo(kMagicBytes, start));
  if (start.empty()) return "";
  std::string format = FormatByMagic(start);
  if (format.empty()) format = by_name;
  if (!format.empty()) return format;
  if (const absl::StatusOr<TextHead> head = ReadTextHead(files, 0, "");
      head.ok()) {
    const std::string_view text = WithoutUtf8Mark(head->text);
    if (absl::StripAsciiWhitespace(ToAbsl(text)).empty()) return "";
    format = FormatOfText(*head);
  }
  if (!format.empty()) return format;
  return InvalidArgument(
      "neither its name nor its content tells its format; name one, as in "
      "--format csv");
}

// The first file that holds something decides.
absl::StatusOr<std::string> FormatByContent(
    const ReaderEnvironment& environment, const std::vector<FoundFile>& files,
    const std::string& by_name) {
  for (const FoundFile& file : files) {
    if (file.info.size == 0) continue;
    absl::StatusOr<std::string> told = FormatOfFile(environment, file, by_name);
    if (!told.ok()) return Annotate(told.status(), file.path);
    if (!told->empty()) return told;
  }
  return by_name.empty() ? "text" : by_name;
}

// The format that the names of `files` agree on, or empty if none tells.
absl::StatusOr<std::string> FormatByNames(const std::vector<FoundFile>& files) {
  std::map<std::string, std::vector<const FoundFile*>> named;
  for (const FoundFile& file : files) {
    named[FormatByName(file.path)].push_back(&file);
  }
  named.erase("");
  // Pictures often lie beside lists and notes.
  if (named.contains("images") && 2 * named["images"].size() > files.size()) {
    return "images";
  }
  if (named.size() < 2) return named.empty() ? "" : named.begin()->first;
  const auto& [format, some] = *named.begin();
  const auto& [other_format, others] = *named.rbegin();
  return InvalidArgument(some[0]->path, " is ", format, " by its name, but ",
                         others[0]->path, " is ", other_format,
                         "; name the format, or files of one format");
}

// Adds the files of a folder that are of the chosen format by their names or,
// if there are none, all.
void TakeFromFolder(std::vector<FoundFile> files, FormatChoice& choice) {
  const auto is_of_format = [&](const FoundFile& file) {
    return !choice.format.empty() && FormatByName(file.path) == choice.format;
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

}  // namespace

absl::StatusOr<FormatChoice> ChooseFormat(const ReaderEnvironment& environment,
                                          const std::vector<FoundFile>& roots,
                                          const std::string& format) {
  if (format == "images") return FormatChoice{format, roots};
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
  FormatChoice choice{format};
  if (format.empty()) {
    STOKER_ASSIGN_OR_RETURN(choice.format, FormatByNames(all));
  }
  for (std::vector<FoundFile>& files : contents) {
    TakeFromFolder(std::move(files), choice);
  }
  if (format.empty() && choice.format != "images") {
    STOKER_ASSIGN_OR_RETURN(
        choice.format,
        FormatByContent(environment, choice.files, choice.format));
  }
  if (choice.format == "images") return FormatChoice{"images", roots};
  return choice;
}

}  // namespace stoker::internal
