// The variables of launchers, and Horovod's.

#include <absl/strings/str_cat.h>

#include "collectives/engine/settings.h"
#include "tests/test_support.h"

namespace stoker::test {
namespace {

using Variables = std::map<std::string, std::string>;

internal::VariableLookup LookupIn(Variables variables) {
  return [variables = std::move(variables)](const std::string& name) {
    const auto found = variables.find(name);
    return found == variables.end() ? std::nullopt
                                    : std::optional(found->second);
  };
}

absl::StatusOr<ProcessRank> PlaceFrom(Variables variables) {
  return internal::ProcessRankFrom(LookupIn(std::move(variables)));
}

std::string Summary(Variables variables) {
  const ProcessRank place = Ok(PlaceFrom(std::move(variables)));
  return absl::StrCat(place.rank, "/", place.size, " ", place.local_rank, "/",
                      place.local_size, " ", place.rendezvous);
}

Variables With(Variables base, Variables changes) {
  changes.merge(base);
  return changes;
}

Variables Torchrun() {
  return {{"RANK", "3"},           {"WORLD_SIZE", "4"},
          {"LOCAL_RANK", "1"},     {"LOCAL_WORLD_SIZE", "2"},
          {"MASTER_ADDR", "node"}, {"MASTER_PORT", "29500"}};
}

Variables Mpirun() {
  return {{"OMPI_COMM_WORLD_RANK", "1"},
          {"OMPI_COMM_WORLD_SIZE", "2"},
          {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
          {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"},
          {"PMIX_NAMESPACE", "77"}};
}

Variables Horovodrun() {
  return {{"HOROVOD_RANK", "1"},
          {"HOROVOD_SIZE", "2"},
          {"HOROVOD_LOCAL_RANK", "1"},
          {"HOROVOD_LOCAL_SIZE", "2"},
          {"HOROVOD_GLOO_RENDEZVOUS_ADDR", "127.0.0.1"},
          {"HOROVOD_GLOO_RENDEZVOUS_PORT", "4711"}};
}

Variables Srun() {
  return {{"SLURM_PROCID", "2"},  {"SLURM_STEP_NUM_TASKS", "3"},
          {"SLURM_NTASKS", "8"},  {"SLURM_STEP_NUM_NODES", "1"},
          {"SLURM_LOCALID", "2"}, {"SLURM_JOB_ID", "5"},
          {"SLURM_STEP_ID", "0"}};
}

TEST(ProcessRankTest, ReadsEachLaunchersVariables) {
  EXPECT_EQ(Summary({}), "0/1 -1/-1 ");
  EXPECT_EQ(Summary({{"STOKER_RANK", "2"},
                     {"STOKER_WORLD_SIZE", "4"},
                     {"STOKER_LOCAL_RANK", "0"},
                     {"STOKER_LOCAL_SIZE", "2"},
                     {"STOKER_RENDEZVOUS", "file:/a"}}),
            "2/4 0/2 file:/a");
  EXPECT_EQ(Summary(Torchrun()), "3/4 1/2 tcp:node:29501");
  EXPECT_EQ(Summary(Mpirun()), "1/2 1/2 ");
  EXPECT_EQ(Summary(Srun()), "2/3 2/-1 ");
  EXPECT_EQ(Summary(With(Torchrun(), {{"STOKER_RENDEZVOUS", "file:/a"}})),
            "3/4 1/2 file:/a");
}

TEST(ProcessRankTest, TheInnerLauncherCounts) {
  EXPECT_EQ(Summary(With(Srun(), Torchrun())), Summary(Torchrun()));
  EXPECT_EQ(Summary(With(Srun(), Mpirun())), Summary(Mpirun()));
  EXPECT_EQ(
      Summary(With(Srun(), {{"STOKER_RANK", "0"}, {"STOKER_WORLD_SIZE", "1"}})),
      "0/1 -1/-1 ");
  EXPECT_EQ(Summary({{"SLURM_NTASKS", "8"}, {"SLURM_JOB_ID", "5"}}),
            "0/1 -1/-1 ");
}

TEST(ProcessRankTest, ABatchScriptThatAskedForNoTasksHasOneOnEachNode) {
  const Variables script = {{"SLURM_PROCID", "0"},
                            {"SLURM_LOCALID", "0"},
                            {"SLURM_JOB_ID", "5"},
                            {"SLURM_NNODES", "1"}};
  EXPECT_EQ(Summary(script), "0/1 0/-1 ");
  EXPECT_TRUE(FailsWith(PlaceFrom(With(script, {{"SLURM_NNODES", "2"}})),
                        {"has 2 tasks", "srun did not start"}));
}

TEST(ProcessRankTest, EachJobHasAnIdOfItsOwnWhichIsNoToken) {
  const auto id = [](const Variables& job, const Variables& changes) {
    return Ok(PlaceFrom(With(job, changes))).job_id;
  };
  EXPECT_EQ(id(Mpirun(), {}), id(Mpirun(), {{"OMPI_COMM_WORLD_RANK", "0"}}));
  EXPECT_NE(id(Mpirun(), {}), id(Mpirun(), {{"PMIX_NAMESPACE", "78"}}));
  EXPECT_NE(id(Srun(), {}), id(Srun(), {{"SLURM_STEP_ID", "1"}}));
  EXPECT_NE(id(Horovodrun(), {}),
            id(Horovodrun(), {{"HOROVOD_GLOO_RENDEZVOUS_PORT", "4712"}}));
  EXPECT_EQ(id(Torchrun(), {{"TORCHELASTIC_RESTART_COUNT", "0"}}),
            id(Torchrun(), {{"TORCHELASTIC_RESTART_COUNT", "1"}}));
  EXPECT_EQ(Ok(PlaceFrom(Torchrun())).job_token, "");
  EXPECT_EQ(
      Ok(PlaceFrom(With(Srun(), {{"STOKER_JOB_TOKEN", "mine"}}))).job_token,
      "mine");
}

TEST(ProcessRankTest, HorovodrunNeedsARendezvousOnlyOnSeveralHosts) {
  EXPECT_EQ(Summary(Horovodrun()), "1/2 1/2 ");
  EXPECT_EQ(Summary(With(Srun(), Horovodrun())), "1/2 1/2 ");
  // Horovod's own address is the driver's, which need not be rank 0's.
  const Variables two_hosts = With(Horovodrun(), {{"HOROVOD_SIZE", "4"}});
  EXPECT_TRUE(FailsWith(PlaceFrom(two_hosts),
                        {"HOROVOD_SIZE is 4", "set STOKER_RENDEZVOUS"}));
  EXPECT_EQ(Summary(With(two_hosts, {{"STOKER_RENDEZVOUS", "tcp:a:1"}})),
            "1/4 1/2 tcp:a:1");
}

TEST(ProcessRankTest, NoOtherLaunchersProcessRunsAlone) {
  for (const auto& [rank, size] :
       {std::pair("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
        std::pair("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"),
        std::pair("FLUX_TASK_RANK", "FLUX_JOB_SIZE")}) {
    EXPECT_EQ(
        Summary({{rank, "1"}, {size, "3"}, {"STOKER_RENDEZVOUS", "file:/a"}}),
        "1/3 -1/-1 file:/a");
  }
  EXPECT_EQ(Summary({{"FLUX_TASK_RANK", "1"},
                     {"FLUX_JOB_SIZE", "3"},
                     {"FLUX_JOB_NNODES", "1"},
                     {"FLUX_JOB_ID", "f1"}}),
            "1/3 -1/-1 ");
  for (const char* rank :
       {"PMIX_RANK", "PMI_ID", "PALS_RANKID", "ALPS_APP_PE"}) {
    EXPECT_TRUE(
        FailsWith(PlaceFrom({{rank, "0"}}), {rank, "STOKER_WORLD_SIZE"}));
    EXPECT_EQ(Summary(With(Mpirun(), {{rank, "1"}})), Summary(Mpirun()));
  }
}

TEST(ProcessRankTest, ALeftoverSizeOfOneHidesNoLauncher) {
  const Variables one = {{"RANK", "0"}, {"WORLD_SIZE", "1"}};
  EXPECT_TRUE(FailsWith(PlaceFrom(With(Mpirun(), one)),
                        {"WORLD_SIZE is 1, but OMPI_COMM_WORLD_SIZE is 2"}));
  EXPECT_TRUE(FailsWith(PlaceFrom(With(Srun(), one)),
                        {"but SLURM_STEP_NUM_TASKS is 3"}));
  EXPECT_TRUE(FailsWith(PlaceFrom(With(one, {{"PMIX_RANK", "1"}})),
                        {"but PMIX_RANK is 1"}));
  // These are one process each on purpose: a batch script's, and a torchrun's.
  EXPECT_EQ(Summary(With(one, {{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}})),
            "0/1 -1/-1 ");
  EXPECT_EQ(Summary(With(Srun(), With(one, {{"TORCHELASTIC_RUN_ID", "a"}}))),
            "0/1 -1/-1 ");
}

TEST(ProcessRankTest, AHalfSetEnvironmentIsAnError) {
  for (const char* name :
       {"STOKER_RANK", "STOKER_WORLD_SIZE", "STOKER_LOCAL_RANK",
        "STOKER_LOCAL_SIZE", "STOKER_RENDEZVOUS", "RANK", "WORLD_SIZE",
        "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
        "HOROVOD_RANK", "HOROVOD_SIZE", "HOROVOD_LOCAL_RANK", "PMI_RANK",
        "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}) {
    EXPECT_TRUE(FailsWith(PlaceFrom({{name, "1"}}), {"half set", name}));
  }
  EXPECT_TRUE(
      FailsWith(PlaceFrom({{"STOKER_RANK", "0"}, {"STOKER_WORLD_SIZE", "2"}}),
                {"no STOKER_RENDEZVOUS"}));
  EXPECT_TRUE(FailsWith(
      PlaceFrom({{"RANK", "0"}, {"WORLD_SIZE", "2"}, {"MASTER_ADDR", "node"}}),
      {"no MASTER_PORT"}));
  EXPECT_TRUE(
      FailsWith(PlaceFrom(With(Mpirun(), {{"OMPI_COMM_WORLD_SIZE", "4"}})),
                {"set STOKER_RENDEZVOUS"}));
  EXPECT_TRUE(FailsWith(PlaceFrom({{"SLURM_PROCID", "0"},
                                   {"SLURM_NTASKS", "4"},
                                   {"SLURM_JOB_ID", "5"}}),
                        {"srun did not start"}));
}

TEST(ProcessRankTest, NamesABadNumber) {
  for (const auto& [name, value] :
       std::vector<std::pair<std::string, std::string>>{
           {"RANK", "4"},
           {"RANK", "-1"},
           {"WORLD_SIZE", "0"},
           {"WORLD_SIZE", "4x"},
           {"LOCAL_RANK", "2"},
           {"MASTER_PORT", "65535"}}) {
    EXPECT_TRUE(FailsWith(PlaceFrom(With(Torchrun(), {{name, value}})),
                          {absl::StrCat(name, " is \"", value, "\"")}));
  }
}

absl::StatusOr<internal::CollectiveSettings> SettingsFrom(
    Variables variables, const CommunicatorOptions& options = {}) {
  return internal::CollectiveSettings::Resolve(options,
                                               LookupIn(std::move(variables)));
}

TEST(CollectiveSettingsTest, OptionsBeatHorovodsVariablesWhichBeatDefaults) {
  const auto plain = Ok(SettingsFrom({}));
  EXPECT_EQ(plain.fusion_threshold, 64 << 20);
  EXPECT_EQ(plain.stall_warning, absl::Seconds(10));
  EXPECT_EQ(plain.timeout, absl::Minutes(30));

  const Variables variables = {{"HOROVOD_FUSION_THRESHOLD", "0"},
                               {"HOROVOD_STALL_CHECK_TIME_SECONDS", "2"},
                               {"HOROVOD_STALL_SHUTDOWN_TIME_SECONDS", "7"}};
  const auto horovod = Ok(SettingsFrom(variables));
  EXPECT_EQ(horovod.fusion_threshold, 0);
  EXPECT_EQ(horovod.stall_warning, absl::Seconds(2));
  EXPECT_EQ(horovod.timeout, absl::Seconds(7));
  EXPECT_EQ(horovod.silence_timeout, absl::Seconds(7));

  const auto own = Ok(SettingsFrom(
      variables, {.fusion_threshold = 5, .timeout = absl::Hours(1)}));
  EXPECT_EQ(own.fusion_threshold, 5);
  EXPECT_EQ(own.timeout, absl::Hours(1));

  const auto quiet =
      Ok(SettingsFrom({{"HOROVOD_STALL_CHECK_DISABLE", "1"},
                       {"HOROVOD_STALL_SHUTDOWN_TIME_SECONDS", "0"}}));
  EXPECT_EQ(quiet.stall_warning, absl::InfiniteDuration());
  EXPECT_EQ(quiet.timeout, absl::Minutes(30));
}

TEST(CollectiveSettingsTest, NamesABadValue) {
  for (const char* name :
       {"HOROVOD_FUSION_THRESHOLD", "HOROVOD_STALL_CHECK_TIME_SECONDS",
        "HOROVOD_STALL_SHUTDOWN_TIME_SECONDS", "HOROVOD_STALL_CHECK_DISABLE"}) {
    EXPECT_TRUE(FailsWith(SettingsFrom({{name, "-3"}}), {name, "\"-3\""}));
  }
  EXPECT_TRUE(FailsWith(Communicator::Create({.timeout = absl::ZeroDuration()}),
                        {"timeout must be positive"}));
  EXPECT_TRUE(FailsWith(Communicator::ForThreads(0), {"not 0"}));
}

}  // namespace
}  // namespace stoker::test
