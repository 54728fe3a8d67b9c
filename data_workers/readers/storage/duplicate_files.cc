#include "data_workers/readers/storage/duplicate_files.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>

#include "data_workers/readers/storage/byte_stream.h"
#include "data_workers/readers/storage/scheme.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Gives each place on the storage one spelling.
class PathResolver {
 public:
  explicit PathResolver(bool is_local) : is_local_(is_local) {}

  // Follows every link, the last name's too.
  std::string Target(std::string_view path) const {
    if (is_local_ && SchemeOf(path) == "file") {
      path.remove_prefix(path.find("://") + 3);
    }
    const std::filesystem::path given(path.empty() ? "." : path);
    std::error_code error;
    const std::filesystem::path real =
        is_local_ ? std::filesystem::canonical(given, error) : given;
    std::string target = (error ? given : real).lexically_normal();
    if (target.ends_with('/')) target.pop_back();
    return target;
  }

  // Follows the links to folders.
  std::string Entry(const FoundFile& file) {
    if (file.info.is_folder) return Target(file.path);
    const std::string_view folder = FolderOf(file.path);
    const auto [known, is_new] = folders_.try_emplace(folder);
    if (is_new) known->second = Target(folder);
    return Cat(known->second, "/", BaseName(file.path));
  }

 private:
  const bool is_local_;
  absl::flat_hash_map<std::string_view, std::string> folders_;
};

absl::Status ReachedTwice(const FoundFile& one, const FoundFile& other) {
  return InvalidArgument(
      one.path, ": it would be read twice, ",
      one.path == other.path ? "since the paths overlap"
                             : Cat("as ", other.path, " too"),
      ". Give paths that lead to it once; to repeat it on purpose, write the "
      "same path twice");
}

// The name of the file that a compressed one unpacks to.
std::string UnpackedName(std::string_view path) {
  constexpr std::string_view kPackedTars[] = {".tgz", ".tzst"};
  if (!TakeSuffix(path, kPackedTars).empty()) return Cat(path, ".tar");
  return std::string(WithoutCompression(path));
}

// Takes off what browsers, file managers and wget add to a name that is taken.
std::string OriginalName(std::string_view path) {
  const size_t base = FolderOf(path).size();
  for (const std::string_view mark : {" - Copy", " copy", " (", "("}) {
    const size_t at = path.find(mark, base);
    if (at == path.npos) continue;
    const size_t dot = std::min(path.find('.', at), path.size());
    return Cat(path.substr(0, at), path.substr(dot));
  }
  const size_t dot = path.find_last_not_of("0123456789");
  return std::string(dot != path.npos && path[dot] == '.' ? path.substr(0, dot)
                                                          : path);
}

// Compares the first MiB, decompressed. It is false if a file cannot be read.
bool BeginAlike(const ReaderEnvironment& environment, const FoundFile& one,
                const FoundFile& other) {
  const FileSet files(environment, {one, other}, 2);
  std::string starts[2];
  for (const int file : {0, 1}) {
    const absl::StatusOr<ByteStreamPtr> stream = OpenBytes(files, file);
    if (!stream.ok() || !(*stream)->ReadUpTo(1 << 20, starts[file]).ok()) {
      return false;
    }
  }
  return !starts[0].empty() && starts[0] == starts[1];
}

}  // namespace

absl::Status CheckReachedOnce(const ReaderEnvironment& environment,
                              FileList files, Links links) {
  // Only files that agree in size and version can be one, so most paths need
  // not be resolved.
  const auto stamp = [](const FoundFile* file) {
    return CombineKeys(
        {static_cast<uint64_t>(file->info.size), file->info.version});
  };
  absl::flat_hash_map<uint64_t, int> stamps(files.size());
  for (const FoundFile* file : files) ++stamps[stamp(file)];
  PathResolver resolver(environment.is_local);
  absl::flat_hash_map<std::string, const FoundFile*> entries;
  std::vector<const FoundFile*> suspects;
  for (const FoundFile* file : files) {
    const bool is_empty = !file->info.is_folder && file->info.size == 0;
    if (is_empty || stamps[stamp(file)] == 1) continue;
    const auto [first, is_new] = entries.emplace(resolver.Entry(*file), file);
    if (!is_new) return ReachedTwice(*first->second, *file);
    suspects.push_back(file);
  }
  if (links == Links::kAllow || !environment.is_local) return absl::OkStatus();
  for (const FoundFile* file : suspects) {
    const auto target = entries.find(resolver.Target(file->path));
    if (target != entries.end() && target->second != file) {
      return ReachedTwice(*target->second, *file);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckNoCopies(const ReaderEnvironment& environment, FileList files,
                           FileList found) {
  absl::flat_hash_map<std::string, const FoundFile*> by_name(files.size());
  for (const FoundFile* file : files) {
    if (file->info.size == 0) continue;
    const auto [first, is_new] =
        by_name.emplace(UnpackedName(file->path), file);
    if (is_new) continue;
    const FoundFile& twin = *first->second;
    if (BeginAlike(environment, twin, *file)) {
      return InvalidArgument(
          twin.path, " and ", file->path,
          " hold the same data, which would be read twice. Name one kind with "
          "a glob, or remove the other");
    }
    if (std::ranges::count(found, file) > 0) {
      return InvalidArgument(
          twin.path, " and ", file->path,
          " may be two versions of the same data. Name one kind with a glob, "
          "or write both paths out if both are to be read");
    }
  }
  for (const FoundFile* file : files) {
    const auto original = by_name.find(UnpackedName(OriginalName(file->path)));
    if (original != by_name.end() && original->second != file &&
        original->second->info.size == file->info.size &&
        BeginAlike(environment, *original->second, *file)) {
      return InvalidArgument(
          file->path, " is a copy of ", original->second->path,
          ", which would be read twice. Remove it, or name the other files");
    }
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
