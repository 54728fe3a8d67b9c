// stoker profile: runs a source alone, and says what holds it back.

#include "stoker/profile.h"

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/source_flags.h"
#include "workspace/base/errors.h"

namespace stoker::cli {
namespace {

class ProfileCommand : public Command {
 public:
  Usage Describe() override {
    std::vector<Argument> arguments = source_.Arguments();
    arguments.push_back({"--seconds", &seconds_,
                         "Stop after this long (default: 30)", "N", false, 1});
    arguments.push_back(
        {"--json", &json_, "Print the result as one line of JSON"});
    return {"profile", "Measure a source alone, and find its bottleneck",
            arguments};
  }

  std::string MoreHelp() const override { return source_.MoreHelp(); }

  absl::Status Run() override {
    const auto start = std::chrono::steady_clock::now();
    DataWorkers workers{Workspace()};
    STOKER_ASSIGN_OR_RETURN(Coordinator * source, source_.AddTo(workers));
    const auto opened = std::chrono::steady_clock::now();
    STOKER_ASSIGN_OR_RETURN(
        SourceProfile profile,
        ProfileSource(workers, *source,
                      {absl::Seconds(seconds_), source_.batches()}));
    profile.open_time = absl::FromChrono(opened - start);
    const absl::Status printed =
        PrintResult(json_ ? profile.ToJson() + "\n" : profile.ToText());
    if (!printed.ok()) return source_.Abandon(printed);
    STOKER_RETURN_IF_ERROR(
        source_.Finish(*source, profile.last_batch, !profile.reached_end));
    return workers.Stop();
  }

 private:
  SourceFlags source_{/*default_batch_size=*/64};
  int64_t seconds_ = absl::ToInt64Seconds(ProfileLimits().time);
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeProfileCommand() {
  return std::make_unique<ProfileCommand>();
}

}  // namespace stoker::cli
