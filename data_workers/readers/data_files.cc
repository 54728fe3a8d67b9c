#include "data_workers/readers/data_files.h"

#include <algorithm>
#include <span>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>

#include "data_workers/readers/format_choice.h"
#include "data_workers/readers/left_out_files.h"
#include "data_workers/readers/mixed_splits.h"
#include "data_workers/readers/storage/duplicate_files.h"
#include "data_workers/readers/storage/in_parallel.h"
#include "data_workers/readers/storage/shard_series.h"
#include "data_workers/readers/storage/stand_ins.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

enum class FileRole {
  kData,
  kNote,       // What people and pipelines put beside their data.
  kMaybeNote,  // It is named like a note, but its extension is that of data.
  kOther,      // It is passed over.
};

struct ListedFile {
  FoundFile file;
  FileRole role = FileRole::kData;
};

// The files of one folder, the files that one glob matches, or one file.
struct FileGroup {
  enum class Kind { kFolder, kGlob, kFile };

  Kind kind;
  const NamedPath* path;
  const FoundFile* root;  // The folder, or the first file.
  std::vector<ListedFile> files;
};

std::string LowerBaseName(std::string_view path) {
  return absl::AsciiStrToLower(ToAbsl(BaseName(path)));
}

bool IsNamedLikeProse(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find('.'));
  return stem == "readme" || stem == "license" || stem == "licence";
}

FileRole RoleByName(std::string_view path) {
  const std::string name = LowerBaseName(path);
  if (IsNamedLikeProse(name)) {
    const bool is_note =
        FormatByName(name) == nullptr ||
        (name.ends_with(".txt") && BaseName(path) != name);  // README.txt
    return is_note ? FileRole::kNote : FileRole::kMaybeNote;
  }
  if (name == "dataset_info.json" || name == "dataset_infos.json" ||
      name.ends_with(".stoker-index") || name.ends_with(".stoker-index.lock")) {
    return FileRole::kNote;
  }
  // TensorFlow Datasets writes these beside its shards.
  return name == "features.json" || name == "metadata.json" ||
                 name == "nested.json" || name.ends_with(".image.json") ||
                 name.ends_with(".metadata.json") ||
                 name.ends_with(".labels.txt")
             ? FileRole::kMaybeNote
             : FileRole::kData;
}

bool HasRole(const FileGroup& group, FileRole role) {
  return std::ranges::count(group.files, role, &ListedFile::role) > 0;
}

// Notes need data to stand beside. A glob may also ask for notes, as "*.md"
// does, so its matches are notes only if they differ from the others.
void MarkNotes(FileGroup& group) {
  const bool is_glob = group.kind == FileGroup::Kind::kGlob;
  absl::flat_hash_set<std::string_view> notes_of_formats;
  for (const ListedFile& listed : group.files) {
    const Format* format = FormatByName(listed.file.path);
    if (format == nullptr) continue;
    notes_of_formats.insert(format->notes.begin(), format->notes.end());
  }
  for (ListedFile& listed : group.files) {
    if (notes_of_formats.contains(BaseName(listed.file.path))) {
      listed.role = FileRole::kNote;
      continue;
    }
    listed.role = RoleByName(listed.file.path);
    if (is_glob && listed.role == FileRole::kNote) {
      listed.role = FileRole::kMaybeNote;
    }
  }
  if (HasRole(group, FileRole::kData)) return;
  for (ListedFile& listed : group.files) {
    if (listed.role == FileRole::kMaybeNote) listed.role = FileRole::kData;
  }
}

// What was named, but for the leftovers that a shell's `out/*` brings along.
std::vector<const FoundFile*> RootsOf(const NamedPath& path, bool is_alone) {
  std::vector<const FoundFile*> roots;
  for (const FoundFile& root : path.found) {
    if (is_alone || path.is_glob || !IsJobLeftover(BaseName(root.path))) {
      roots.push_back(&root);
    }
  }
  return roots;
}

absl::StatusOr<std::vector<FileGroup>> ListGroups(
    const FileSystem& file_system, const std::vector<NamedPath>& paths) {
  using Kind = FileGroup::Kind;
  const bool is_alone = std::ranges::all_of(paths, [](const NamedPath& path) {
    return IsJobLeftover(BaseName(path.name));
  });
  std::vector<FileGroup> groups;
  for (const NamedPath& path : paths) {
    for (const FoundFile* root : RootsOf(path, is_alone)) {
      const Kind kind = root->info.is_folder ? Kind::kFolder
                        : path.is_glob       ? Kind::kGlob
                                             : Kind::kFile;
      if (kind != Kind::kGlob || groups.empty() || groups.back().kind != kind ||
          groups.back().path != &path) {
        groups.push_back({kind, &path, root});
      }
      FileGroup& group = groups.back();
      if (kind != Kind::kFolder) {
        group.files.push_back({*root});
        continue;
      }
      int64_t hidden = 0;
      STOKER_ASSIGN_OR_RETURN(std::vector<FoundFile> files,
                              WalkFolder(file_system, root->path, hidden));
      for (FoundFile& file : files) group.files.push_back({std::move(file)});
      MarkNotes(group);
      if (!HasRole(group, FileRole::kData)) {
        return absl::NotFoundError(
            Cat(root->path, ": the folder has no data file"));
      }
    }
  }
  for (FileGroup& group : groups) {
    if (group.kind == Kind::kGlob) MarkNotes(group);
  }
  return groups;
}

// A path that is written twice counts once here.
std::vector<const FoundFile*> FilesWithRole(
    const std::vector<FileGroup>& groups, FileRole role) {
  std::vector<const FoundFile*> files;
  for (const FileGroup& group : groups) {
    if (group.path->is_repeat) continue;
    for (const ListedFile& listed : group.files) {
      if (listed.role == role) files.push_back(&listed.file);
    }
  }
  return files;
}

std::string LastExtension(std::string_view path) {
  const std::string name = LowerBaseName(WithoutCompression(path));
  return name.substr(std::min(name.rfind('.'), name.size()));
}

// If some of a folder's files are of the format by their names, the others are
// passed over. So are the companions of a file, such as its checksum.
absl::Status PassOverOthers(const FileSystem& file_system, const Format* format,
                            FileGroup& group) {
  const auto is_of_format = [&](const ListedFile& listed) {
    return listed.role == FileRole::kData && format != nullptr &&
           FormatByName(listed.file.path) == format;
  };
  const bool picks = group.kind == FileGroup::Kind::kFolder &&
                     std::ranges::any_of(group.files, is_of_format);
  for (ListedFile& listed : group.files) {
    if (listed.role != FileRole::kData) continue;
    const std::string& path = listed.file.path;
    // A glob that spells the extension out asks for such files.
    if (group.kind == FileGroup::Kind::kGlob &&
        LastExtension(group.path->name) == LastExtension(path)) {
      continue;
    }
    STOKER_ASSIGN_OR_RETURN(
        const bool is_companion,
        IsCompanionFile(file_system, path, picks ? format : nullptr));
    if (is_companion || (picks && !is_of_format(listed))) {
      listed.role = FileRole::kOther;
    }
  }
  return absl::OkStatus();
}

// A file that is named like a note is data if data has its extension.
absl::Status SettleMaybeNotes(FileGroup& group) {
  if (!HasRole(group, FileRole::kMaybeNote)) return absl::OkStatus();
  absl::flat_hash_set<std::string> extensions;
  for (const ListedFile& listed : group.files) {
    if (listed.role != FileRole::kData) continue;
    extensions.insert(LastExtension(listed.file.path));
  }
  for (ListedFile& listed : group.files) {
    const std::string& path = listed.file.path;
    if (listed.role != FileRole::kMaybeNote ||
        !extensions.contains(LastExtension(path))) {
      continue;
    }
    if (group.kind == FileGroup::Kind::kFolder && path.ends_with(".txt") &&
        IsNamedLikeProse(BaseName(path))) {
      return InvalidArgument(
          path,
          ": it may be a note, or data like the files beside it. To read it, "
          "name them with a glob such as ",
          FolderOf(path), "*.txt; to leave it out, spell its name in capitals");
    }
    listed.role = FileRole::kData;
  }
  return absl::OkStatus();
}

absl::Status CheckEachIsReadOnce(const ReaderEnvironment& environment,
                                 const std::vector<FileGroup>& groups,
                                 const Format& format) {
  const std::vector<const FoundFile*> data =
      FilesWithRole(groups, FileRole::kData);
  std::vector<const FoundFile*> found;  // Not those that were written out.
  std::vector<const FoundFile*> left_out;
  ShardSeries series;
  for (const FileGroup& group : groups) {
    if (group.path->is_repeat) continue;
    const bool is_written_out = group.kind == FileGroup::Kind::kFile;
    for (const ListedFile& listed : group.files) {
      if (listed.role == FileRole::kData) {
        series.Add(listed.file.path, group.kind == FileGroup::Kind::kFolder
                                         ? nullptr
                                         : &group.path->name);
        if (!is_written_out) found.push_back(&listed.file);
      } else if (listed.role != FileRole::kNote) {
        left_out.push_back(&listed.file);
      }
    }
  }
  STOKER_RETURN_IF_ERROR(CheckReachedOnce(environment, data, Links::kRefuse));
  STOKER_RETURN_IF_ERROR(CheckNoCopies(environment, data, found));
  STOKER_RETURN_IF_ERROR(CheckNoneIsData(environment, left_out, data, format));
  return series.Check();
}

// A glob says which files are wanted, but a folder's name does not.
absl::Status CheckOneSplitEach(Context& context,
                               const std::vector<FileGroup>& groups,
                               const Format& format) {
  for (const FileGroup& group : groups) {
    if (group.kind != FileGroup::Kind::kFolder || group.path->is_glob) continue;
    std::vector<const FoundFile*> data;
    for (const ListedFile& listed : group.files) {
      if (listed.role == FileRole::kData) data.push_back(&listed.file);
    }
    absl::Status status = CheckOneSplit(group.root->path, data);
    if (status.ok()) continue;
    if (format.refuses_mixed_splits) return status;
    context.Log(LogLevel::kWarning, std::string(status.message()));
  }
  return absl::OkStatus();
}

bool WalksFolders(const Format* format) {
  return format != nullptr && format->walks_folders;
}

absl::StatusOr<DataFiles> RootsFor(const ReaderEnvironment& environment,
                                   const std::vector<NamedPath>& paths,
                                   const Format* format) {
  DataFiles chosen{format};
  std::vector<const FoundFile*> once;
  for (const NamedPath& path : paths) {
    const bool has_folders = std::ranges::any_of(
        path.found, [](const FoundFile& root) { return root.info.is_folder; });
    for (const FoundFile& root : path.found) {
      // A glob for folders also matches the notes beside them.
      if (has_folders && !root.info.is_folder &&
          FormatByName(root.path) != format &&
          std::ranges::count(format->notes, BaseName(root.path)) == 0) {
        STOKER_RETURN_IF_ERROR(
            CheckPulledByDvc(*environment.file_system, root.path));
        chosen.passed_over.push_back(root.path);
        continue;
      }
      chosen.files.push_back(root);
      if (!path.is_repeat) once.push_back(&root);
    }
  }
  STOKER_RETURN_IF_ERROR(CheckReachedOnce(environment, once, Links::kAllow));
  return chosen;
}

}  // namespace

absl::StatusOr<DataFiles> FindDataFiles(const ReaderEnvironment& environment,
                                        const std::vector<NamedPath>& paths,
                                        const Format* stated,
                                        const std::string& encoding) {
  if (WalksFolders(stated)) return RootsFor(environment, paths, stated);
  const FileSystem& file_system = *environment.file_system;
  STOKER_ASSIGN_OR_RETURN(std::vector<FileGroup> groups,
                          ListGroups(file_system, paths));
  const Format* format = stated;
  if (stated == nullptr) {
    STOKER_ASSIGN_OR_RETURN(
        format, FormatByNames(FilesWithRole(groups, FileRole::kData)));
  }
  if (WalksFolders(format)) return RootsFor(environment, paths, format);
  for (FileGroup& group : groups) {
    if (group.kind == FileGroup::Kind::kFile) continue;
    STOKER_RETURN_IF_ERROR(PassOverOthers(file_system, format, group));
    STOKER_RETURN_IF_ERROR(SettleMaybeNotes(group));
  }
  const std::vector<const FoundFile*> data =
      FilesWithRole(groups, FileRole::kData);
  if (data.empty()) {
    return absl::NotFoundError(Cat(paths[0].name, ": it has no data file"));
  }
  STOKER_RETURN_IF_ERROR(ForEachFile(
      environment, static_cast<int>(data.size()),
      [&](int i) { return CheckNotStandIn(file_system, *data[i]); }));
  if (stated == nullptr) {
    STOKER_ASSIGN_OR_RETURN(
        format, FormatByContent(environment, data, format, encoding));
  }
  if (WalksFolders(format)) return RootsFor(environment, paths, format);
  STOKER_RETURN_IF_ERROR(CheckEachIsReadOnce(environment, groups, *format));
  STOKER_RETURN_IF_ERROR(
      CheckOneSplitEach(*environment.context, groups, *format));

  DataFiles chosen{format};
  for (FileGroup& group : groups) {
    for (ListedFile& listed : group.files) {
      if (listed.role == FileRole::kData) {
        chosen.files.push_back(std::move(listed.file));
      } else if (listed.role == FileRole::kOther) {
        chosen.passed_over.push_back(std::move(listed.file.path));
      }
    }
  }
  return chosen;
}

}  // namespace stoker::internal
