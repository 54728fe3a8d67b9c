// stoker timeline merge: joins the timelines of several processes.

#include "stoker/timeline.h"

#include <memory>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/watched.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::cli {
namespace {

class TimelineCommand : public Command {
 public:
  Usage Describe() override {
    return {"timeline",
            "Merge the timelines of a job's processes",
            {{.name = "ACTION",
              .target = &action_,
              .help = "merge",
              .required = true,
              .choices = {"merge"}},
             {"FILE", &inputs_, "The timelines", "", /*required=*/true},
             {"-o,--output", &output_, "The file to write", "FILE",
              /*required=*/true}}};
  }

  absl::Status Run() override {
    STOKER_ASSIGN_OR_RETURN(
        const Timeline::Stats merged,
        Watched("merging " + internal::QuotedList(inputs_),
                [&] { return MergeTimelines(inputs_, output_); }));
    PrintMessage(internal::Cat("wrote ", merged.events, " events to ",
                               internal::Quoted(output_), "; ",
                               merged.dropped_events, " had been dropped\n"));
    return absl::OkStatus();
  }

 private:
  std::string action_;
  std::vector<std::string> inputs_;
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> MakeTimelineCommand() {
  return std::make_unique<TimelineCommand>();
}

}  // namespace stoker::cli
