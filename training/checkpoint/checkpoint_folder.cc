#include "training/checkpoint/checkpoint_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <map>
#include <optional>
#include <random>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>

#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

namespace fs = std::filesystem;

// The file in a remote folder that holds the token of the run that owns it.
constexpr char kOwnerFile[] = ".stoker-run";

std::string CheckpointName(int64_t step) {
  return absl::StrFormat("step-%09d.safetensors", step);
}

// The step whose checkpoint has exactly this name, if there is one.
std::optional<int64_t> StepNamed(std::string_view name) {
  const size_t digits = name.find_first_of("0123456789");
  if (digits == std::string_view::npos) return std::nullopt;
  int64_t step = 0;
  std::from_chars(name.data() + digits, name.data() + name.size(), step);
  return name == CheckpointName(step) ? std::optional(step) : std::nullopt;
}

// AtomicFile, and an upload to Azure, write "NAME" as ".NAME.RANDOM.tmp".
bool IsUnfinishedCheckpoint(std::string_view name) {
  absl::string_view rest = ToAbsl(name);
  if (!absl::ConsumePrefix(&rest, ".") || !absl::ConsumeSuffix(&rest, ".tmp")) {
    return false;
  }
  return StepNamed(FromAbsl(rest.substr(0, rest.rfind('.')))).has_value();
}

absl::StatusOr<FileDescriptor> LockFolder(const std::string& dir,
                                          absl::Duration patience) {
  constexpr absl::Duration kRetryInterval = absl::Milliseconds(20);
  const std::string what = Cat("cannot open ", Quoted(dir));
  FileDescriptor folder(open(dir.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.is_open()) return SystemError(errno, what);
  // Any other failure means a file system without locks.
  while (flock(folder.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (patience <= absl::ZeroDuration()) {
      return internal::FailedPrecondition("another run is using ", Quoted(dir));
    }
    absl::SleepFor(kRetryInterval);
    patience -= kRetryInterval;
  }
  return folder;
}

// Object stores have no empty folders, so one that is missing counts as empty.
absl::StatusOr<std::vector<std::string>> CheckpointsOrNone(
    const ModelStorage& storage, const std::string& dir) {
  auto paths = ListCheckpoints(storage, dir);
  if (absl::IsNotFound(paths.status())) return std::vector<std::string>();
  return paths;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ListCheckpoints(
    const ModelStorage& storage, const std::string& dir) {
  STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                          storage.List(dir));
  std::map<int64_t, std::string> by_step;
  for (const std::string& name : names) {
    if (const auto step = StepNamed(name))
      by_step[*step] = fs::path(dir) / name;
  }
  std::vector<std::string> paths;
  paths.reserve(by_step.size());
  for (const auto& entry : by_step) paths.push_back(entry.second);
  return paths;
}

CheckpointFolder::CheckpointFolder(CheckpointOptions options,
                                   std::shared_ptr<Context> context)
    : options_(std::move(options)),
      storage_(options_.file_system, std::move(context)) {}

// Closing the folder would leave it locked by any child that has been forked.
CheckpointFolder::~CheckpointFolder() {
  if (lock_.is_open()) flock(lock_.get(), LOCK_UN);
}

absl::StatusOr<CheckpointFolder> CheckpointFolder::Open(
    const CheckpointOptions& options, std::shared_ptr<Context> context,
    absl::Duration patience) {
  CheckpointFolder folder(options, std::move(context));
  if (const auto local = OnLocalDisk(options.dir)) {
    STOKER_RETURN_IF_ERROR(folder.OpenLocal(*local, patience));
  }
  STOKER_ASSIGN_OR_RETURN(folder.found_,
                          CheckpointsOrNone(folder.storage_, options.dir));
  if (options.resume || folder.found_.empty()) return folder;
  return FailedPrecondition(
      QuotedPath(options.dir),
      " already holds checkpoints; go on from them with --resume, remove "
      "them, or choose another folder");
}

absl::Status CheckpointFolder::OpenLocal(const std::string& dir,
                                         absl::Duration patience) {
  std::error_code error;
  fs::create_directories(dir, error);
  if (error) {
    return SystemError(error.value(), Cat("cannot create ", Quoted(dir)));
  }
  STOKER_ASSIGN_OR_RETURN(lock_, LockFolder(dir, patience));
  RemoveUnfinished();
  // This file tests that the folder can be written. It is never committed, so
  // it leaves nothing behind.
  STOKER_ASSIGN_OR_RETURN(
      AtomicFile probe, AtomicFile::Create(fs::path(dir) / CheckpointName(0)));
  return probe.Append("probe");
}

std::string CheckpointFolder::PathOf(int64_t step) const {
  return fs::path(options_.dir) / CheckpointName(step);
}

absl::Status CheckpointFolder::Claim() {
  if (lock_.is_open()) return absl::OkStatus();
  STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> now,
                          CheckpointsOrNone(storage_, options_.dir));
  if (!now.empty() && (found_.empty() || now.back() != found_.back())) {
    return FailedPrecondition("another run is using ",
                              QuotedPath(options_.dir));
  }
  std::random_device random;
  token_ = absl::StrFormat("%08x%08x%08x\n", random(), random(), random());
  const std::string_view pieces[] = {token_};
  STOKER_RETURN_IF_ERROR(
      storage_.Write(fs::path(options_.dir) / kOwnerFile, pieces));
  RemoveUnfinished();
  return absl::OkStatus();
}

void CheckpointFolder::RemoveUnfinished() const {
  for (const std::string& name :
       storage_.List(options_.dir).value_or(std::vector<std::string>())) {
    if (IsUnfinishedCheckpoint(name)) {
      storage_.Remove(fs::path(options_.dir) / name).IgnoreError();
    }
  }
}

absl::Status CheckpointFolder::CheckStillOwner() const {
  if (token_.empty()) return absl::OkStatus();
  const absl::StatusOr<std::string> token =
      storage_.Read(fs::path(options_.dir) / kOwnerFile, /*max_bytes=*/4096);
  // If the folder has been emptied, nobody else has claimed it since.
  if (absl::IsNotFound(token.status())) return absl::OkStatus();
  if (!token.ok() || *token == token_) return token.status();
  return FailedPrecondition("a later run has taken over ",
                            QuotedPath(options_.dir));
}

absl::Status CheckpointFolder::Write(const Checkpoint& checkpoint) const {
  STOKER_RETURN_IF_ERROR(CheckStillOwner());
  return WriteCheckpoint(storage_, PathOf(checkpoint.step), checkpoint);
}

absl::Status CheckpointFolder::Prune() const {
  if (options_.keep == 0) return absl::OkStatus();
  STOKER_ASSIGN_OR_RETURN(std::vector<std::string> paths,
                          ListCheckpoints(storage_, options_.dir));
  paths.resize(std::max<int64_t>(std::ssize(paths) - options_.keep, 0));
  if (!paths.empty()) STOKER_RETURN_IF_ERROR(CheckStillOwner());
  absl::Status status;
  for (const std::string& path : paths) status.Update(storage_.Remove(path));
  return status;
}

}  // namespace stoker::internal
