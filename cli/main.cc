#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "cli/command_line.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "data_workers/readers/storage/remote/cloud_entry.h"
#include "workspace/base/errors.h"

int main(int argc, char** argv) {
  namespace cli = stoker::cli;
  cli::PrepareStandardStreams();
  cli::ReportFatalLackOfMemory();
  // Otherwise the AWS SDK looks for a checksum at every 16 KiB of a range,
  // which has none. A library cannot safely set this, and launched programs
  // keep theirs.
  if (argc > 1 && std::string(argv[1]) != "launch") {
    setenv("AWS_RESPONSE_CHECKSUM_VALIDATION", "when_required", /*replace=*/0);
  }
  const std::vector<std::string> words(argv + 1, argv + argc);
  const absl::Status outcome = stoker::internal::CallCatching([&] {
    std::vector<std::unique_ptr<cli::Command>> commands;
    commands.push_back(cli::MakeCatCommand());
    commands.push_back(cli::MakeProfileCommand());
    commands.push_back(cli::MakeTrainCommand());
    commands.push_back(cli::MakePredictCommand());
    commands.push_back(cli::MakeCostCommand());
    commands.push_back(cli::MakeLaunchCommand());
    commands.push_back(cli::MakeTimelineCommand());
    commands.push_back(cli::MakeDoctorCommand());
    return cli::RunCommandLine(commands, words);
  });
  const int status = cli::Conclude(outcome, words);
  // Nobody wants what those requests would bring, and all output is written.
  if (stoker::internal::WouldExitWaitForStorage()) {
    std::fflush(nullptr);
    std::_Exit(status);
  }
  return status;
}
