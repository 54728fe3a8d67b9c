#include "data_workers/readers/storage/remote/listings.h"

#include <utility>

#include "data_workers/readers/storage/paths.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

Listings::Answer<FileInfo> Listings::AskAbout(const std::string& path) {
  if (const auto known = files_.find(path); known != files_.end()) {
    return known->second;
  }
  if (path.ends_with('/')) {
    const auto listed = files_.find(path.substr(0, path.size() - 1));
    if (listed != files_.end() && listed->second.request == nullptr) {
      return listed->second;
    }
  }
  Answer<FileInfo> answer;
  answer.request = std::make_shared<RequestPool::Request>(
      path, [&storage = storage_, path, info = answer.value]() -> absl::Status {
        STOKER_ASSIGN_OR_RETURN(*info, storage.Stat(path));
        return absl::OkStatus();
      });
  if (remembers_) files_[path] = answer;
  pool_.Start(*answer.request);
  return answer;
}

Listings::Answer<Listings::Folder> Listings::AskForList(
    const std::string& folder) {
  const std::string key = JoinPath(folder, "");
  if (const auto known = folders_.find(key); known != folders_.end()) {
    return known->second;
  }
  Answer<Folder> answer;
  answer.request = std::make_shared<RequestPool::Request>(
      folder,
      [&storage = storage_, folder, listed = answer.value]() -> absl::Status {
        auto entries = storage.ListWithInfo(folder);
        listed->has_info = !absl::IsUnimplemented(entries.status());
        if (listed->has_info) {
          STOKER_ASSIGN_OR_RETURN(listed->entries, std::move(entries));
          return absl::OkStatus();
        }
        STOKER_ASSIGN_OR_RETURN(std::vector<std::string> names,
                                storage.List(folder));
        for (std::string& name : names) {
          listed->entries.push_back({std::move(name)});
        }
        return absl::OkStatus();
      });
  if (remembers_) folders_[key] = answer;
  return answer;
}

absl::StatusOr<FileInfo> Listings::Stat(const std::string& path) {
  return StatAll({&path, 1})[0];
}

std::vector<absl::StatusOr<FileInfo>> Listings::StatAll(
    std::span<const std::string> paths) {
  std::vector<Answer<FileInfo>> answers;
  for (const std::string& path : paths) {
    const MutexLock lock(mutex_);
    answers.push_back(AskAbout(path));
  }
  std::vector<absl::StatusOr<FileInfo>> found;
  absl::Status status;
  for (const Answer<FileInfo>& answer : answers) {
    if (!absl::IsCancelled(status)) {
      status = answer.request != nullptr ? pool_.Await(*answer.request)
                                         : absl::OkStatus();
    }
    found.push_back(status.ok() ? absl::StatusOr<FileInfo>(*answer.value)
                                : status);
  }
  return found;
}

absl::StatusOr<std::vector<std::string>> Listings::List(
    const std::string& folder) {
  const Answer<Folder> answer = [&] {
    const MutexLock lock(mutex_);
    return AskForList(folder);
  }();
  STOKER_RETURN_IF_ERROR(pool_.Await(*answer.request));
  std::vector<std::string> names;
  const MutexLock lock(mutex_);
  const bool is_new =
      remembers_ && !std::exchange(answer.value->is_remembered, true);
  for (FolderEntry& entry : answer.value->entries) {
    names.push_back(entry.name);
    if (!is_new) continue;
    const std::string path = JoinPath(folder, entry.name);
    if (answer.value->has_info) {
      files_.try_emplace(
          path, Answer<FileInfo>{.value = {answer.value, &entry.info}});
    } else if (!IsHiddenOrJunk(entry.name)) {
      AskAbout(path);
    }
  }
  return names;
}

void Listings::Forget() {
  const MutexLock lock(mutex_);
  remembers_ = false;
  files_ = {};
  folders_ = {};
}

}  // namespace stoker::internal
