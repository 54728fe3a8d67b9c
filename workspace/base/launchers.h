// The environment variables by which launchers tell a process its rank.

#ifndef STOKER_WORKSPACE_BASE_LAUNCHERS_H_
#define STOKER_WORKSPACE_BASE_LAUNCHERS_H_

#include <string>
#include <vector>

namespace stoker::internal {

// An empty name stands for a variable that the launcher lacks.
struct LauncherVariables {
  std::string rank;
  std::string size;
  std::string local_rank;
  std::string local_size;
  // Variables that have the same value on all ranks of a job, and tell it from
  // other jobs.
  std::vector<std::string> job;
};

// The inner launcher comes first: torchrun or mpirun often runs under Slurm.
inline std::vector<LauncherVariables> KnownLaunchers() {
  return {
      {"STOKER_RANK", "STOKER_WORLD_SIZE", "STOKER_LOCAL_RANK",
       "STOKER_LOCAL_SIZE"},
      {"HOROVOD_RANK",
       "HOROVOD_SIZE",
       "HOROVOD_LOCAL_RANK",
       "HOROVOD_LOCAL_SIZE",
       {"HOROVOD_GLOO_RENDEZVOUS_ADDR", "HOROVOD_GLOO_RENDEZVOUS_PORT"}},
      // TORCHELASTIC_RESTART_COUNT is left out, since each host counts only its
      // own failures.
      {"RANK",
       "WORLD_SIZE",
       "LOCAL_RANK",
       "LOCAL_WORLD_SIZE",
       {"MASTER_PORT", "TORCHELASTIC_RUN_ID"}},
      {"OMPI_COMM_WORLD_RANK",
       "OMPI_COMM_WORLD_SIZE",
       "OMPI_COMM_WORLD_LOCAL_RANK",
       "OMPI_COMM_WORLD_LOCAL_SIZE",
       {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid",
        "OMPI_MCA_orte_precondition_transports"}},
      {"PMI_RANK",
       "PMI_SIZE",
       "MPI_LOCALRANKID",
       "MPI_LOCALNRANKS",
       {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
      {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE",
       "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"},
      {"JSM_NAMESPACE_RANK",
       "JSM_NAMESPACE_SIZE",
       "JSM_NAMESPACE_LOCAL_RANK",
       "JSM_NAMESPACE_LOCAL_SIZE",
       {"PMIX_NAMESPACE"}},
      {"FLUX_TASK_RANK",
       "FLUX_JOB_SIZE",
       "FLUX_TASK_LOCAL_ID",
       "",
       {"FLUX_JOB_ID"}},
      {"SLURM_PROCID",
       "SLURM_STEP_NUM_TASKS",
       "SLURM_LOCALID",
       "",
       {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
      // These give the number of ranks only through a library of their own.
      {"PMIX_RANK"},
      {"PMI_ID"},
      {"PALS_RANKID"},
      {"ALPS_APP_PE"},
  };
}

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_LAUNCHERS_H_
