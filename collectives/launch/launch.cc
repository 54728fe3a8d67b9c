#include "stoker/launch.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <string_view>
#include <system_error>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "collectives/launch/job.h"
#include "collectives/launch/keeper.h"
#include "collectives/launch/notes.h"
#include "collectives/launch/output.h"
#include "collectives/launch/signals.h"
#include "collectives/store/job_key.h"
#include "collectives/store/rendezvous.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker {
namespace {

using internal::Cat;
using internal::InvalidArgument;
using internal::OutputRelay;
using internal::Quoted;

absl::Status CheckLaunchOptions(const LaunchOptions& options) {
  if (options.command.empty()) return InvalidArgument("no command is given");
  for (const std::string& word : options.command) {
    if (word.find('\0') != std::string::npos) {
      return InvalidArgument("the word ", Quoted(word), " has a zero byte");
    }
  }
  if (options.num_ranks < 1) {
    return InvalidArgument("cannot launch ", options.num_ranks, " ranks");
  }
  const int world_size = options.world_size.value_or(options.num_ranks);
  const int64_t last_rank = int64_t{options.first_rank} + options.num_ranks - 1;
  if (options.first_rank < 0 || last_rank >= world_size) {
    return InvalidArgument("ranks ", options.first_rank, " to ", last_rank,
                           " do not fit a world size of ", world_size);
  }
  if (!options.rendezvous.empty()) {
    STOKER_RETURN_IF_ERROR(
        internal::Rendezvous::Parse({.rendezvous = options.rendezvous})
            .status());
  }
  if (world_size > options.num_ranks && options.rendezvous.empty()) {
    return InvalidArgument(
        "a job with ranks on other hosts needs a rendezvous");
  }
  if (std::min(options.report_time, options.grace_time) <
      absl::ZeroDuration()) {
    return InvalidArgument("report_time and grace_time cannot be negative");
  }
  for (const int descriptor :
       {options.stdout_descriptor, options.stderr_descriptor}) {
    if (fcntl(descriptor, F_GETFD) < 0) {
      return InvalidArgument("descriptor ", descriptor, " is not open");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> MakePrivateFolder() {
  std::error_code error;
  std::filesystem::path parent = std::filesystem::temp_directory_path(error);
  // Absolute, since a rank may change its working folder.
  if (!error) parent = std::filesystem::absolute(parent, error);
  std::string path = parent / "stoker-job-XXXXXX";
  if (error || mkdtemp(path.data()) == nullptr) {
    return internal::SystemError(
        error ? error.value() : errno,
        "cannot make a folder for the rendezvous under TMPDIR");
  }
  return path;
}

std::string NotesPathIn(const std::string& folder) {
  return folder.empty() ? "" : folder + "/notes";
}

// This process's environment, with `variables` set.
std::vector<std::string> EnvironmentWith(
    const std::map<std::string_view, std::string>& variables) {
  std::vector<std::string> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!variables.contains(text.substr(0, text.find('=')))) {
      entries.emplace_back(text);
    }
  }
  for (const auto& [name, value] : variables) {
    entries.push_back(Cat(name, "=", value));
  }
  return entries;
}

absl::StatusOr<internal::KeeperPlan> PlanJob(const LaunchOptions& options,
                                             const std::string& folder,
                                             OutputRelay& output) {
  internal::KeeperPlan plan = {.command = options.command, .folder = folder};
  const int world_size = options.world_size.value_or(options.num_ranks);
  // Without a token, ranks on several hosts take the one in the user's home.
  const std::string token =
      options.job_token.empty() && world_size == options.num_ranks
          ? internal::RandomJobToken()
          : options.job_token;
  for (int index = 0; index < options.num_ranks; ++index) {
    const int rank = options.first_rank + index;
    internal::RankPlan& rank_plan = plan.ranks.emplace_back();
    rank_plan.environment = EnvironmentWith(
        {{"STOKER_RANK", Cat(rank)},
         {"STOKER_WORLD_SIZE", Cat(world_size)},
         {"STOKER_LOCAL_RANK", Cat(index)},
         {"STOKER_LOCAL_SIZE", Cat(options.num_ranks)},
         {"STOKER_RENDEZVOUS",
          options.rendezvous.empty() ? "file:" + folder : options.rendezvous},
         {internal::kLaunchNotesVariable, NotesPathIn(folder)},
         {"STOKER_JOB_TOKEN", token}});
    const std::string prefix =
        options.prefix_output ? Cat("[", rank, "] ") : "";
    STOKER_ASSIGN_OR_RETURN(rank_plan.output,
                            output.AddSource(OutputRelay::kStdout, prefix));
    STOKER_ASSIGN_OR_RETURN(rank_plan.errors,
                            output.AddSource(OutputRelay::kStderr, prefix));
  }
  return plan;
}

}  // namespace

absl::StatusOr<LaunchResult> Launch(const LaunchOptions& options) {
  STOKER_RETURN_IF_ERROR(CheckLaunchOptions(options));
  internal::SignalInbox signals(options.forward_signals);
  if (signals.descriptor() < 0) {
    return internal::SystemError(errno, "cannot watch for signals");
  }
  // A job with a rendezvous of its own can do without the folder. It then has
  // no notes of second-hand failures.
  const absl::StatusOr<std::string> made = MakePrivateFolder();
  if (!made.ok() && options.rendezvous.empty()) return made.status();
  const std::string folder = made.value_or("");
  // The keeper does this too, in case this process is killed.
  const absl::Cleanup remove_folder = [&] {
    std::error_code ignored;
    if (!folder.empty()) std::filesystem::remove_all(folder, ignored);
  };
  const internal::FileDescriptor notes(
      open(NotesPathIn(folder).c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600));
  OutputRelay output(options.stdout_descriptor, options.stderr_descriptor);
  STOKER_ASSIGN_OR_RETURN(internal::KeeperPlan plan,
                          PlanJob(options, folder, output));
  STOKER_ASSIGN_OR_RETURN(internal::Keeper keeper,
                          internal::Keeper::Start(std::move(plan)));
  return internal::WatchJob(options, keeper, output, signals, notes);
}

}  // namespace stoker
