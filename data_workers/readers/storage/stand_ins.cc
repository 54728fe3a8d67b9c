#include "data_workers/readers/storage/stand_ins.h"

#include <memory>

#include "data_workers/readers/storage/file_set.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Git LFS's specification has the upper limit.
bool HasSizeOfStandIn(int64_t size) { return size >= 32 && size < 1024; }

absl::Status StandInError(std::string_view kind, std::string_view command) {
  return FailedPrecondition("it is a ", kind,
                            " pointer in place of the data; fetch that with `",
                            command, "`");
}

}  // namespace

absl::Status CheckNotStandIn(std::string_view content) {
  if (!HasSizeOfStandIn(std::ssize(content))) return absl::OkStatus();
  const auto has = [&](std::string_view text) {
    return content.find(text) != content.npos;
  };
  if (content.starts_with("version http") && has("\noid sha256:") &&
      has("\nsize ")) {
    return StandInError("Git LFS", "git lfs pull");
  }
  // The second form is that of a link, where Git checks links out as files.
  std::string_view target = content;
  while (target.starts_with("../")) target.remove_prefix(3);
  if ((content.starts_with("/annex/objects/") ||
       target.starts_with(".git/annex/objects/")) &&
      has("--") && content.find('\n') >= content.size() - 1) {
    return StandInError("git-annex", "git annex get");
  }
  if ((content.starts_with("outs:") || content.starts_with("md5: ")) &&
      has("outs:") && has("md5: ") && has(" path: ")) {
    return StandInError("DVC", "dvc pull");
  }
  return absl::OkStatus();
}

absl::Status CheckNotStandIn(const FileSystem& file_system,
                             const FoundFile& file) {
  if (!HasSizeOfStandIn(file.info.size)) return absl::OkStatus();
  std::string content(file.info.size, '\0');
  const absl::StatusOr<std::unique_ptr<File>> opened =
      file_system.OpenListed(file.path, file.info);
  if (!opened.ok() || !ReadExactly(**opened, 0, content).ok()) {
    return absl::OkStatus();
  }
  return Annotate(CheckNotStandIn(content), file.path);
}

std::string_view TrackedByDvc(std::string_view path) {
  constexpr std::string_view kSuffix = ".dvc";
  return path.ends_with(kSuffix) ? path.substr(0, path.size() - kSuffix.size())
                                 : "";
}

absl::Status CheckPulledByDvc(const FileSystem& file_system,
                              const std::string& path) {
  const std::string tracked(TrackedByDvc(path));
  if (tracked.empty() || file_system.Stat(tracked).ok()) {
    return absl::OkStatus();
  }
  return Annotate(StandInError("DVC", "dvc pull"), path);
}

}  // namespace stoker::internal
