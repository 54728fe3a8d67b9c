// stoker cat: prints a source's samples as JSON lines.

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/source_flags.h"
#include "stoker/data_workers.h"
#include "stoker/sample_json.h"
#include "workspace/base/errors.h"

namespace stoker::cli {
namespace {

class CatCommand : public Command {
 public:
  Usage Describe() override {
    return {"cat", "Print samples, one JSON object a line", flags_.Arguments()};
  }

  std::string MoreHelp() const override { return flags_.MoreHelp(); }

  absl::Status Run() override {
    DataWorkers workers{Workspace()};
    STOKER_ASSIGN_OR_RETURN(
        Coordinator * source,
        flags_.AddTo(workers, SourceFlags::Layout::kSamplesFirst));
    STOKER_RETURN_IF_ERROR(workers.Start());
    const absl::StatusOr<Batch> last = Print(source->queue());
    if (!last.ok()) return flags_.Abandon(last.status());
    STOKER_RETURN_IF_ERROR(flags_.Finish(*source, *last));
    return workers.Stop();
  }

 private:
  // Returns the last batch that it printed.
  absl::StatusOr<Batch> Print(BlobsQueue& queue) const {
    constexpr size_t kBytesPerWrite = 64 << 10;
    Batch last;
    std::string text;
    absl::Status status;
    for (int64_t count = 0; count < flags_.batches() && status.ok(); ++count) {
      absl::StatusOr<Batch> batch = queue.Dequeue();
      status = batch.ok() ? AppendJsonLines(*batch, text) : batch.status();
      if (status.ok()) last = *std::move(batch);
      if (text.size() >= kBytesPerWrite) {
        STOKER_RETURN_IF_ERROR(PrintResult(text));
        text.clear();
      }
    }
    STOKER_RETURN_IF_ERROR(PrintResult(text));
    if (!status.ok() && !IsEndOfData(status)) return status;
    return last;
  }

  SourceFlags flags_;
};

}  // namespace

std::unique_ptr<Command> MakeCatCommand() {
  return std::make_unique<CatCommand>();
}

}  // namespace stoker::cli
