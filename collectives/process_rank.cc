// Reads a process's place in its job from the variables that launchers set.

#include <optional>
#include <string>
#include <vector>

#include <absl/strings/numbers.h>

#include "collectives/engine/settings.h"
#include "collectives/transport/channel.h"
#include "stoker/communicator.h"
#include "workspace/base/errors.h"
#include "workspace/base/launchers.h"

namespace stoker {
namespace internal {
namespace {

// Whether these are Slurm's variables, but without those that srun adds.
bool LacksSlurmStep(const LauncherVariables& launcher,
                    const VariableLookup& lookup) {
  return launcher.rank == "SLURM_PROCID" && !lookup("SLURM_STEP_NUM_TASKS");
}

// Slurm gives the number of tasks only if it was asked for. By default there is
// one task on each node.
std::string SlurmTasksVariable(const VariableLookup& lookup) {
  return !lookup("SLURM_NTASKS") && lookup("SLURM_NNODES") ? "SLURM_NNODES"
                                                           : "SLURM_NTASKS";
}

bool CountsOneNode(const LauncherVariables& launcher,
                   const VariableLookup& lookup) {
  if (launcher.rank == "FLUX_TASK_RANK")
    return lookup("FLUX_JOB_NNODES") == "1";
  return lookup("SLURM_STEP_NUM_NODES")
             .value_or(lookup("SLURM_NNODES").value_or("")) == "1";
}

// Returns -1 if the variable is not set.
absl::StatusOr<int> NumberFrom(const VariableLookup& lookup,
                               const std::string& name, int least, int most) {
  const std::optional<std::string> text = lookup(name);
  if (!text) return -1;
  int number = 0;
  if (!absl::SimpleAtoi(*text, &number) || number < least || number > most) {
    return InvalidArgument(name, " is ", Quoted(*text), ", not a number from ",
                           least, " to ", most);
  }
  return number;
}

absl::Status HalfSet(const std::string& set, const std::string& missing) {
  return FailedPrecondition("the environment is half set: it has ", set,
                            " but no ", missing);
}

// Whether the process was started by this launcher.
absl::StatusOr<bool> IsInUse(const LauncherVariables& launcher,
                             const VariableLookup& lookup) {
  if (lookup(launcher.rank)) {
    if (launcher.size.empty()) {
      return FailedPrecondition(
          "a launcher has set ", launcher.rank,
          ", but not the number of ranks: give each process its STOKER_RANK, "
          "STOKER_WORLD_SIZE and STOKER_RENDEZVOUS");
    }
    if (lookup(launcher.size)) return true;
    return HalfSet(launcher.rank, launcher.size);
  }
  // The shell of a Slurm allocation sees a number of tasks, but is not a task.
  if (LacksSlurmStep(launcher, lookup) && !lookup(launcher.local_rank)) {
    return false;
  }
  for (const std::string& name :
       {launcher.size, launcher.local_rank, launcher.local_size}) {
    if (lookup(name)) return HalfSet(name, launcher.rank);
  }
  return false;
}

// A size of 1 may be left in the environment by a container's image or a
// script, or come from a batch script in which another launcher runs. It must
// not hide that launcher. Stoker's own variables and torchrun's do mean it.
absl::Status CheckIsAlone(const LauncherVariables& launcher,
                          const VariableLookup& lookup) {
  if (launcher.rank == "STOKER_RANK" ||
      (launcher.rank == "RANK" && lookup("TORCHELASTIC_RUN_ID"))) {
    return absl::OkStatus();
  }
  for (const LauncherVariables& other : KnownLaunchers()) {
    if (!lookup(other.rank)) continue;
    const std::string& name = other.size.empty() ? other.rank : other.size;
    const std::string one = other.size.empty() ? "0" : "1";
    if (lookup(name).value_or(one) == one) continue;
    return FailedPrecondition(
        launcher.size, " is 1, but ", name, " is ", *lookup(name),
        ": unset the variables that are not from this job's launcher, or say "
        "which is meant with STOKER_RANK and STOKER_WORLD_SIZE");
  }
  return absl::OkStatus();
}

absl::Status FindRendezvous(const LauncherVariables& launcher,
                            const VariableLookup& lookup, ProcessRank& place) {
  for (const std::string& name : launcher.job) {
    if (const auto value = lookup(name)) {
      place.job_id += Cat(name, "=", *value, ";");
    }
  }
  if (!place.rendezvous.empty()) return absl::OkStatus();
  if (launcher.rank == "STOKER_RANK") {
    return HalfSet(launcher.size, "STOKER_RENDEZVOUS");
  }

  const bool one_host =
      place.local_size == place.size ||
      (place.local_size < 0 && CountsOneNode(launcher, lookup));
  if (one_host && !(place.job_id.empty() && place.job_token.empty())) {
    return absl::OkStatus();
  }

  const std::optional<std::string> host = lookup("MASTER_ADDR");
  STOKER_ASSIGN_OR_RETURN(const int port,
                          NumberFrom(lookup, "MASTER_PORT", 1, 65534));
  if (host && port > 0) {
    // torchrun's own store holds MASTER_PORT.
    place.rendezvous = Cat("tcp:", *host, ":", port + 1);
    return absl::OkStatus();
  }
  if (host) return HalfSet("MASTER_ADDR", "MASTER_PORT");
  return FailedPrecondition(
      launcher.size, " is ", place.size,
      ", but nothing says where the ranks meet: set STOKER_RENDEZVOUS to "
      "tcp:HOST:PORT, with rank 0's host, or to file:FOLDER");
}

}  // namespace

absl::StatusOr<ProcessRank> ProcessRankFrom(const VariableLookup& lookup) {
  ProcessRank place;
  place.rendezvous = lookup("STOKER_RENDEZVOUS").value_or("");
  place.job_token = lookup("STOKER_JOB_TOKEN").value_or("");
  place.address = lookup("STOKER_ADDRESS").value_or("");

  for (LauncherVariables& launcher : KnownLaunchers()) {
    if (LacksSlurmStep(launcher, lookup))
      launcher.size = SlurmTasksVariable(lookup);
    STOKER_ASSIGN_OR_RETURN(const bool in_use, IsInUse(launcher, lookup));
    if (!in_use) continue;
    STOKER_ASSIGN_OR_RETURN(place.size,
                            NumberFrom(lookup, launcher.size, 1, kMaxRanks));
    STOKER_ASSIGN_OR_RETURN(
        place.rank, NumberFrom(lookup, launcher.rank, 0, place.size - 1));
    STOKER_ASSIGN_OR_RETURN(
        place.local_size,
        NumberFrom(lookup, launcher.local_size, 1, place.size));
    const int most_local = place.local_size > 0 ? place.local_size : place.size;
    STOKER_ASSIGN_OR_RETURN(
        place.local_rank,
        NumberFrom(lookup, launcher.local_rank, 0, most_local - 1));
    if (place.size == 1) {
      STOKER_RETURN_IF_ERROR(CheckIsAlone(launcher, lookup));
      return place;
    }

    if (LacksSlurmStep(launcher, lookup) && lookup("SLURM_JOB_ID") &&
        !lookup("SLURM_STEP_ID") && !lookup("SLURM_STEPID")) {
      return FailedPrecondition(
          "this Slurm job has ", place.size,
          " tasks, but srun did not start this process: use srun, or set "
          "STOKER_RANK=0 and STOKER_WORLD_SIZE=1 to run alone");
    }
    STOKER_RETURN_IF_ERROR(FindRendezvous(launcher, lookup, place));
    return place;
  }

  if (!place.rendezvous.empty()) {
    return HalfSet("STOKER_RENDEZVOUS", "STOKER_RANK");
  }
  return place;
}

}  // namespace internal

absl::StatusOr<ProcessRank> ProcessRank::FromEnvironment() {
  return internal::ProcessRankFrom(internal::LookUpVariable);
}

}  // namespace stoker
