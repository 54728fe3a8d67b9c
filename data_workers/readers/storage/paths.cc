#include "data_workers/readers/storage/paths.h"

#include <fnmatch.h>

#include <algorithm>
#include <atomic>
#include <iterator>
#include <optional>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/storage/in_parallel.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr size_t kMostExpandedNames = 1'000'000;
// This stops loops of links. Linux's own limit is 40 links in a path.
constexpr int kDeepestFolder = 32;

// Removes the leading digits, and returns them without leading zeros.
std::string_view TakeDigits(std::string_view& text) {
  std::string_view digits =
      text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  while (digits.starts_with('0')) digits.remove_prefix(1);
  return digits;
}

absl::Status TooManyNames() {
  return InvalidArgument("its braces make more than ", kMostExpandedNames,
                         " names");
}

// Expands "{inside}". The result is empty if it is neither a range nor a list.
absl::StatusOr<std::vector<std::string>> BraceChoices(
    const std::string& inside) {
  std::vector<std::string> choices;
  if (inside.find(',') != std::string::npos) {
    choices = absl::StrSplit(inside, ',');
    return choices;
  }
  const std::vector<std::string> ends = absl::StrSplit(inside, "..");
  uint32_t first = 0;
  uint32_t last = 0;
  if (ends.size() != 2 || !absl::SimpleAtoi(ends[0], &first) ||
      !absl::SimpleAtoi(ends[1], &last)) {
    return choices;
  }
  if (std::max(first, last) - std::min(first, last) >= kMostExpandedNames) {
    return TooManyNames();
  }
  size_t width = 0;
  for (const std::string& end : ends) {
    if (end.size() > 1 && end[0] == '0') width = std::max(width, end.size());
  }
  for (uint32_t number = first;; first < last ? ++number : --number) {
    std::string& digits = choices.emplace_back(Cat(number));
    digits.insert(0, width - std::min(width, digits.size()), '0');
    if (number == last) return choices;
  }
}

absl::StatusOr<std::vector<std::string>> ListInOrder(
    const FileSystem& file_system, const std::string& folder) {
  const std::string path = folder.empty() ? "." : folder;
  auto names = file_system.List(path);
  if (!names.ok()) return Annotate(names.status(), path);
  std::sort(names->begin(), names->end(), NaturalLess);
  return names;
}

// Looks up remote paths all at once, and lists the folders among them.
// The storage remembers the answers, errors too, for the walk.
void LookAhead(const FileSystem& file_system,
               const std::vector<std::string>& paths) {
  if (paths.size() < 2 || file_system.IsLocal(paths[0])) return;
  RunInParallel(static_cast<int>(paths.size()), RequestsAtOnce(), [&](int i) {
    STOKER_ASSIGN_OR_RETURN(const FileInfo info, file_system.Stat(paths[i]));
    return info.is_folder ? file_system.List(paths[i]).status()
                          : absl::OkStatus();
  }).IgnoreError();
}

// Adds what `visit` finds at each of the listed `paths`, in order. Remote
// folders are visited together, and share the `threads` among them.
absl::Status VisitEach(
    const FileSystem& file_system, const std::vector<std::string>& paths,
    int threads, std::vector<FoundFile>& found,
    absl::FunctionRef<absl::Status(const std::string& path, int threads,
                                   std::vector<FoundFile>& found)>
        visit) {
  const auto folders =
      threads == 1 ? 0 : std::ranges::count_if(paths, [&](const auto& path) {
        return file_system.Stat(path).value_or(FileInfo()).is_folder;
      });
  if (folders < 2) {
    for (const std::string& path : paths) {
      STOKER_RETURN_IF_ERROR(visit(path, threads, found));
    }
    return absl::OkStatus();
  }
  const auto here = static_cast<int>(std::min<int64_t>(folders, threads));
  std::vector<std::vector<FoundFile>> parts(paths.size());
  STOKER_RETURN_IF_ERROR(RunInParallel(
      static_cast<int>(paths.size()), here,
      [&](int i) { return visit(paths[i], threads / here, parts[i]); }));
  for (std::vector<FoundFile>& part : parts) {
    std::ranges::move(std::exchange(part, {}), std::back_inserter(found));
  }
  return absl::OkStatus();
}

int ThreadsToWalk(const FileSystem& file_system, const std::string& path) {
  return file_system.IsLocal(path) ? 1 : RequestsAtOnce();
}

// A page of a listing tells of a thousand names, so it pays for many.
void LookAheadAtNames(const FileSystem& file_system,
                      const std::vector<std::string>& names) {
  constexpr size_t kMostLookedUp = 128;
  if (names.size() > kMostLookedUp && !file_system.IsLocal(names[0]) &&
      FolderOf(names[0]) == FolderOf(names.back())) {
    file_system.List(std::string(FolderOf(names[0]))).IgnoreError();
  }
  LookAhead(file_system, names);
}

bool HasWildcard(std::string_view text) {
  return text.find_first_of("*?[") != std::string_view::npos;
}

// Adds the matches of `rest` below `base`, which is empty or a folder.
absl::Status MatchGlob(const FileSystem& file_system, const std::string& base,
                       std::string_view rest, int depth, int threads,
                       std::vector<FoundFile>& found) {
  const size_t wild = rest.find_first_of("*?[");
  const size_t begin =
      wild == std::string_view::npos ? rest.size() : rest.rfind('/', wild) + 1;
  const std::string path =
      begin == 0 ? base : JoinPath(base, rest.substr(0, begin));
  rest.remove_prefix(begin);
  const absl::StatusOr<FileInfo> info =
      file_system.Stat(path.empty() ? "." : path);
  // A name that was listed and cannot be found is a broken link.
  const bool matched = rest.empty() && begin == 0;
  if (absl::IsNotFound(info.status()) && !matched) return absl::OkStatus();
  if (!info.ok()) return Annotate(info.status(), path.empty() ? "." : path);
  if (rest.empty()) found.push_back({path, *info});
  if (rest.empty() || !info->is_folder) return absl::OkStatus();
  if (depth > kDeepestFolder) {
    return InvalidArgument(path, ": folders nest too deeply; do links loop?");
  }

  const std::string part(rest.substr(0, rest.find('/')));
  const std::string_view after =
      rest.substr(std::min(part.size() + 1, rest.size()));
  const bool any_depth = part == "**" && !after.empty();
  if (any_depth) {
    STOKER_RETURN_IF_ERROR(
        MatchGlob(file_system, path, after, depth, threads, found));
  }
  STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                          ListInOrder(file_system, path));
  std::vector<std::string> matches;
  for (const std::string& name : names) {
    if (fnmatch(part.c_str(), name.c_str(), 0) != 0) continue;
    if (IsHiddenOrJunk(name) && HasWildcard(part.substr(0, 1))) continue;
    matches.push_back(JoinPath(path, name));
  }
  return VisitEach(file_system, matches, threads, found,
                   [&](const std::string& match, int own, auto& more) {
                     return MatchGlob(file_system, match,
                                      any_depth ? rest : after, depth + 1, own,
                                      more);
                   });
}

absl::StatusOr<NamedPath> ExpandName(const FileSystem& file_system,
                                     const std::string& name) {
  if (HasWildcard(name) && !file_system.IsLocal(name)) {
    // What a glob asks first is asked together, and the storage remembers it.
    const size_t slash = name.rfind('/', name.find_first_of("*?["));
    const std::string folder =
        slash == std::string::npos ? "." : name.substr(0, slash + 1);
    RunInParallel(3, 3, [&](int i) {
      return i == 0 ? file_system.List(folder).status()
                    : file_system.Stat(i == 1 ? folder : name).status();
    }).IgnoreError();
  }
  const absl::StatusOr<FileInfo> info = file_system.Stat(name);
  if (info.ok()) return NamedPath{name, {{name, *info}}};
  if (!absl::IsNotFound(info.status()) || !HasWildcard(name)) {
    return Annotate(info.status(), name);
  }
  std::vector<FoundFile> found;
  STOKER_RETURN_IF_ERROR(MatchGlob(file_system, "", name, 0,
                                   ThreadsToWalk(file_system, name), found));
  if (name.ends_with('/')) {
    std::erase_if(found,
                  [](const FoundFile& file) { return !file.info.is_folder; });
  }
  if (found.empty()) {
    return absl::NotFoundError(Cat(name, ": no file matches this pattern"));
  }
  std::ranges::sort(found, NaturalLess, &FoundFile::path);
  return NamedPath{name, std::move(found), /*is_glob=*/true};
}

absl::Status WalkBelow(const FileSystem& file_system, const std::string& folder,
                       int depth, int threads,
                       std::atomic<int64_t>& passed_over,
                       std::vector<FoundFile>& found) {
  if (depth > kDeepestFolder) {
    return InvalidArgument(folder, ": folders nest too deeply; do links loop?");
  }
  STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                          ListInOrder(file_system, folder));
  std::vector<std::string> paths;
  for (const std::string& name : names) {
    if (!IsHiddenOrJunk(name)) paths.push_back(JoinPath(folder, name));
  }
  passed_over += std::ssize(names) - std::ssize(paths);
  return VisitEach(
      file_system, paths, threads, found,
      [&](const std::string& path, int own, std::vector<FoundFile>& more) {
        const absl::StatusOr<FileInfo> info = file_system.Stat(path);
        if (!info.ok()) return Annotate(info.status(), path);
        if (info->is_folder) {
          return WalkBelow(file_system, path, depth + 1, own, passed_over,
                           more);
        }
        more.push_back({path, *info});
        return absl::OkStatus();
      });
}

}  // namespace

bool NaturalLess(std::string_view left, std::string_view right) {
  std::string_view a = left;
  std::string_view b = right;
  while (!a.empty() && !b.empty()) {
    if (absl::ascii_isdigit(a[0]) && absl::ascii_isdigit(b[0])) {
      const std::string_view x = TakeDigits(a);
      const std::string_view y = TakeDigits(b);
      if (x != y) return std::pair(x.size(), x) < std::pair(y.size(), y);
    } else if (a[0] != b[0]) {
      return static_cast<uint8_t>(a[0]) < static_cast<uint8_t>(b[0]);
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.size() == b.size() ? left < right : a.empty();
}

bool IsJobLeftover(std::string_view name) {
  return name.starts_with('_') &&
         (name == "_SUCCESS" || name == "_temporary" || name == "_logs" ||
          name == "_spark_metadata" || name == "_delta_log" ||
          name.starts_with("_started_") || name.starts_with("_committed_") ||
          name.starts_with("_tmp.") || name.starts_with("_task_tmp."));
}

bool IsHiddenOrJunk(std::string_view name) {
  return name.starts_with('.') || name.starts_with("~$") ||
         name == "__MACOSX" || name == "Thumbs.db" || name == "desktop.ini" ||
         name == "__pycache__" || name == "@eaDir" || name == "$RECYCLE.BIN" ||
         name == "lost+found" || IsJobLeftover(name);
}

std::string_view TakeSuffix(std::string_view& path,
                            std::span<const std::string_view> suffixes) {
  for (const std::string_view suffix : suffixes) {
    if (!absl::EndsWithIgnoreCase(ToAbsl(path), ToAbsl(suffix))) continue;
    path.remove_suffix(suffix.size());
    return suffix;
  }
  return {};
}

std::string_view WithoutCompression(std::string_view path) {
  constexpr std::string_view kCompressions[] = {
      ".gz",  ".gzip", ".z",  ".zz",  ".zlib", ".deflate",
      ".zst", ".zstd", ".xz", ".bz2", ".lz4"};
  TakeSuffix(path, kCompressions);
  return path;
}

std::string JoinPath(const std::string& folder, std::string_view name) {
  return Cat(folder, folder.empty() || folder.ends_with('/') ? "" : "/", name);
}

std::string_view FolderOf(std::string_view path) {
  return path.substr(0, BaseName(path).data() - path.data());
}

std::string_view BaseName(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path.substr(path.rfind('/') + 1);
}

absl::StatusOr<std::vector<std::string>> ExpandBraces(std::string_view text) {
  std::string_view rest = text;
  std::vector<std::string> names = {""};
  while (!rest.empty()) {
    const size_t close = std::min(rest.find('}'), rest.size());
    const size_t open = close < rest.size() ? rest.rfind('{', close) : close;
    std::vector<std::string> choices;
    if (open < close) {
      STOKER_ASSIGN_OR_RETURN(
          choices,
          BraceChoices(std::string(rest.substr(open + 1, close - open - 1))));
    }
    const std::string_view plain =
        rest.substr(0, choices.empty() ? close + 1 : open);
    if (choices.empty()) choices.emplace_back();
    if (names.size() * choices.size() > kMostExpandedNames) {
      return TooManyNames();
    }
    std::vector<std::string> longer;
    for (const std::string& name : names) {
      for (const std::string& choice : choices) {
        longer.push_back(Cat(name, plain, choice));
      }
    }
    names = std::move(longer);
    rest.remove_prefix(std::min(close + 1, rest.size()));
  }
  return names;
}

absl::StatusOr<std::vector<NamedPath>> ExpandPatterns(
    const FileSystem& file_system, const std::vector<std::string>& patterns) {
  if (patterns.empty()) return InvalidArgument("no file was named");
  std::vector<NamedPath> all;
  absl::flat_hash_set<std::string> seen;
  LookAhead(file_system, patterns);
  for (const std::string& pattern : patterns) {
    if (pattern.empty()) return InvalidArgument("a path is empty");
    absl::StatusOr<std::vector<std::string>> names = std::vector{pattern};
    // A file's own name may have braces.
    if (pattern.find('{') != std::string::npos &&
        !file_system.Stat(pattern).ok()) {
      names = ExpandBraces(pattern);
    }
    if (!names.ok()) return Annotate(names.status(), pattern);
    LookAheadAtNames(file_system, *names);
    for (const std::string& name : *names) {
      absl::StatusOr<NamedPath> named = ExpandName(file_system, name);
      STOKER_RETURN_IF_ERROR(
          name == pattern ? named.status() : Annotate(named.status(), pattern));
      named->is_repeat = !seen.insert(name).second;
      all.push_back(*std::move(named));
    }
  }
  return all;
}

absl::StatusOr<std::vector<FoundFile>> WalkFolder(const FileSystem& file_system,
                                                  const std::string& folder,
                                                  int64_t& passed_over) {
  std::vector<FoundFile> found;
  std::atomic<int64_t> hidden = 0;
  STOKER_RETURN_IF_ERROR(WalkBelow(file_system, folder, 0,
                                   ThreadsToWalk(file_system, folder), hidden,
                                   found));
  passed_over += hidden;
  return found;
}

}  // namespace stoker::internal
