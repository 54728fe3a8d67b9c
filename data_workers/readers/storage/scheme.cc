#include "data_workers/readers/storage/scheme.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>

#include "stoker/mutex.h"
#include "stoker_all_schemes.h"
#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"

namespace stoker {
namespace internal {
namespace {

const std::vector<Scheme>& BuiltInSchemes() {
  static const auto& schemes = *new std::vector<Scheme>(CollectSchemes());
  return schemes;
}

const Scheme* FindScheme(std::string_view name) {
  const auto found = std::ranges::find(BuiltInSchemes(), name, &Scheme::name);
  return found != BuiltInSchemes().end() ? &*found : nullptr;
}

// Passes each call on to the file system of its path's scheme.
class SchemeRouter : public FileSystem {
 public:
  explicit SchemeRouter(
      const std::map<std::string, std::shared_ptr<const FileSystem>>& own) {
    for (const auto& [scheme, file_system] : own) {
      if (file_system == nullptr) continue;
      file_systems_[absl::AsciiStrToLower(scheme)] = file_system;
    }
    without_scheme_ =
        file_systems_.contains("") ? file_systems_[""] : LocalFileSystem();
  }

  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    STOKER_ASSIGN_OR_RETURN(const FileSystem* storage, StorageOf(path));
    return storage->Stat(path);
  }
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override {
    STOKER_ASSIGN_OR_RETURN(const FileSystem* storage, StorageOf(folder));
    return storage->List(folder);
  }
  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    STOKER_ASSIGN_OR_RETURN(const FileSystem* storage, StorageOf(path));
    return storage->Open(path);
  }
  bool IsLocal(const std::string& path) const override {
    const absl::StatusOr<const FileSystem*> storage = StorageOf(path);
    return storage.ok() && (*storage)->IsLocal(path);
  }
  absl::StatusOr<std::vector<FolderEntry>> ListWithInfo(
      const std::string& folder) const override {
    STOKER_ASSIGN_OR_RETURN(const FileSystem* storage, StorageOf(folder));
    return storage->ListWithInfo(folder);
  }
  absl::StatusOr<std::unique_ptr<File>> OpenListed(
      const std::string& path, const FileInfo& listed) const override {
    STOKER_ASSIGN_OR_RETURN(const FileSystem* storage, StorageOf(path));
    return storage->OpenListed(path, listed);
  }
  absl::Status Write(const std::string& path,
                     std::span<const std::string_view> pieces) const override {
    STOKER_ASSIGN_OR_RETURN(const FileSystem* storage, StorageOf(path));
    return storage->Write(path, pieces);
  }
  absl::Status Remove(const std::string& path) const override {
    STOKER_ASSIGN_OR_RETURN(const FileSystem* storage, StorageOf(path));
    return storage->Remove(path);
  }

 private:
  absl::StatusOr<const FileSystem*> StorageOf(const std::string& path) const {
    const std::string name = SchemeOf(path);
    if (name.empty()) return without_scheme_.get();
    const MutexLock lock(mutex_);
    if (file_systems_.contains(name)) return file_systems_.at(name).get();
    if (const Scheme* scheme = FindScheme(name)) {
      return file_systems_.emplace(name, scheme->make()).first->second.get();
    }
    std::vector<std::string> known;
    for (const auto& entry : file_systems_) {
      if (!entry.first.empty() && FindScheme(entry.first) == nullptr) {
        known.push_back(entry.first);
      }
    }
    for (const Scheme& scheme : BuiltInSchemes())
      known.emplace_back(scheme.name);
    return InvalidArgument("no file system reads the scheme ", Quoted(name),
                           SuggestionOrStop(name, known), " The schemes are ",
                           QuotedList(known));
  }

  std::shared_ptr<const FileSystem> without_scheme_;
  mutable Mutex mutex_;
  // The file systems by scheme: the user's own, and the built-in ones that have
  // been used. None is ever removed, so pointers to them stay valid.
  mutable std::map<std::string, std::shared_ptr<const FileSystem>> file_systems_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::string SchemeOf(std::string_view path) {
  const size_t end = path.find("://");
  if (end == std::string_view::npos) return "";
  const std::string_view name = path.substr(0, end);
  const auto fits = [](char letter) {
    return absl::ascii_isalnum(letter) || letter == '+' || letter == '-' ||
           letter == '.';
  };
  return std::ranges::all_of(name, fits) ? absl::AsciiStrToLower(ToAbsl(name))
                                         : "";
}

}  // namespace internal

std::shared_ptr<const FileSystem> FileSystemByScheme(
    const std::map<std::string, std::shared_ptr<const FileSystem>>& own) {
  return std::make_shared<internal::SchemeRouter>(own);
}

}  // namespace stoker
