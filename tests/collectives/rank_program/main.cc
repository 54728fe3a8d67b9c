// One rank of a job, for the tests that kill, freeze and launch processes.
//
//   collectives_rank_program sum|loop|hold|overlap|fork [NAME=NUMBER]...
//
// sum: one allreduce. loop: allreduces until one fails. hold: waits for SIGUSR1
// before its allreduce. overlap: the same, with a barrier under way. fork:
// like loop, with a forked child that lives until stdout's reader has gone. The
// names are `values` and, in seconds, `warning`, `timeout`, `start` and
// `silence`.

#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <string>
#include <utility>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "stoker/communicator.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace {

void Say(const std::string& line) { std::cout << line + "\n" << std::flush; }

absl::StatusOr<float> SumOfRanks(Communicator& world, Tensor& tensor) {
  const std::span<float> values = tensor.MutableSpan<float>();
  std::fill(values.begin(), values.end(), static_cast<float>(world.rank() + 1));
  STOKER_RETURN_IF_ERROR(world.Allreduce("gradient", tensor));
  return values.back();
}

absl::Status Run(const std::string& mode, const CommunicatorOptions& options,
                 int64_t values) {
  // These modes would go on for ever if the test program were killed.
  if (mode != "sum") prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t go;
  sigemptyset(&go);
  sigaddset(&go, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &go, nullptr);

  STOKER_ASSIGN_OR_RETURN(auto world, Communicator::FromEnvironment(options));
  const PendingCollective barrier =
      mode == "overlap" ? world->BarrierAsync() : PendingCollective();
  if (mode == "fork" && fork() == 0) {
    close(STDERR_FILENO);
    pollfd reader_gone = {.fd = STDOUT_FILENO};
    poll(&reader_gone, 1, -1);
    _exit(0);
  }
  Say("connected");
  if (int signal = 0; mode == "hold" || mode == "overlap")
    sigwait(&go, &signal);
  Tensor tensor = Tensor::Zeros(DataType::kFloat32, {values});
  STOKER_ASSIGN_OR_RETURN(const float sum, SumOfRanks(*world, tensor));
  Say(internal::Cat("rank ", world->rank(), " of ", world->size(), ", local ",
                    world->local_rank(), " of ", world->local_size(), ", sum ",
                    sum, ", cores ", world->num_cores()));
  while (mode == "loop" || mode == "fork") {
    STOKER_RETURN_IF_ERROR(SumOfRanks(*world, tensor).status());
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace stoker

int main(int argc, char** argv) {
  stoker::CommunicatorOptions options;
  int64_t values = 1000;
  for (int i = 2; i < argc; ++i) {
    const std::pair<std::string, std::string> setting =
        absl::StrSplit(argv[i], '=');
    double number = 0;
    if (!absl::SimpleAtod(setting.second, &number)) return 2;
    const absl::Duration seconds = absl::Seconds(number);
    if (setting.first == "values") {
      values = static_cast<int64_t>(number);
    } else if (setting.first == "warning") {
      options.stall_warning = seconds;
    } else if (setting.first == "timeout") {
      options.timeout = seconds;
    } else if (setting.first == "start") {
      options.start_timeout = seconds;
    } else if (setting.first == "silence") {
      options.silence_timeout = seconds;
    } else {
      return 2;
    }
  }
  const absl::Status status =
      stoker::Run(argc > 1 ? argv[1] : "sum", options, values);
  if (status.ok()) return 0;
  std::cerr << "failed: " + status.ToString() + "\n";
  return 1;
}
