#include <memory>
#include <string>
#include <vector>

#include "cli/command_line.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "workspace/base/errors.h"

int main(int argc, char** argv) {
  namespace cli = stoker::cli;
  cli::PrepareStandardStreams();
  cli::ReportFatalLackOfMemory();
  return cli::Conclude(stoker::internal::CallCatching([&] {
    std::vector<std::unique_ptr<cli::Command>> commands;
    commands.push_back(cli::MakeCatCommand());
    commands.push_back(cli::MakeProfileCommand());
    commands.push_back(cli::MakeTrainCommand());
    commands.push_back(cli::MakePredictCommand());
    commands.push_back(cli::MakeCostCommand());
    commands.push_back(cli::MakeLaunchCommand());
    commands.push_back(cli::MakeTimelineCommand());
    commands.push_back(cli::MakeDoctorCommand());
    return cli::RunCommandLine(commands, {argv + 1, argv + argc});
  }));
}
