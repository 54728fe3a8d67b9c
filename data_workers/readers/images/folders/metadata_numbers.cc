#include "data_workers/readers/images/folders/metadata_numbers.h"

#include <memory>
#include <string_view>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include "data_workers/readers/columns/numbers.h"
#include "data_workers/readers/storage/opening_watch.h"
#include "stoker/data_workers.h"
#include "stoker/transform.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Digits that a number would lose, as those of 007, make a value a string.
DataType TypeOfCell(std::string_view text) {
  text = TrimBlanks(text);
  if (absl::EqualsIgnoreCase(ToAbsl(text), "true") ||
      absl::EqualsIgnoreCase(ToAbsl(text), "false")) {
    return DataType::kBool;
  }
  if (text.size() > 1 && text[0] == '0' && absl::ascii_isdigit(text[1])) {
    return DataType::kBytes;
  }
  if (int64_t whole = 0; absl::SimpleAtoi(ToAbsl(text), &whole)) {
    return DataType::kInt64;
  }
  double real = 0;
  return text.find_first_not_of("-0123456789") != std::string_view::npos &&
                 ParseReal(text, real)
             ? DataType::kFloat64
             : DataType::kBytes;
}

// What the values of a column have in common.
struct CellTypes {
  void Add(std::string_view text) {
    if (IsGap(text)) {
      has_gap = true;
      return;
    }
    const auto is_number = [](DataType one) {
      return one == DataType::kInt64 || one == DataType::kFloat64;
    };
    const DataType own = TypeOfCell(text);
    if (type.value_or(own) == own) {
      type = own;
    } else {
      type = is_number(*type) && is_number(own) ? DataType::kFloat64
                                                : DataType::kBytes;
    }
  }

  std::optional<DataType> type;
  bool has_gap = false;
};

absl::StatusOr<std::vector<CellTypes>> SurveyCells(
    const ReaderEnvironment& environment, const DatasetPtr& rows,
    const std::vector<std::string>& blobs) {
  // Bad rows are reported when the source itself reads them.
  struct Silence : LogSink {
    void Write(LogLevel /*level*/, std::string_view /*message*/) override {}
  };
  DataWorkers workers{
      Workspace(Context::Create({.log_sink = std::make_shared<Silence>(),
                                 .timeline_from_environment = false}))};
  DataSource source(rows);
  source.max_bad_records = rows->size();
  STOKER_ASSIGN_OR_RETURN(
      Coordinator * coordinator,
      workers.AddSource(
          {.name = "metadata", .batch_size = 1024, .num_threads = 1}, source));
  STOKER_RETURN_IF_ERROR(workers.Start());
  std::vector<CellTypes> found(blobs.size());
  while (true) {
    STOKER_RETURN_IF_ERROR(environment.opening->status());
    const absl::StatusOr<Batch> batch = coordinator->queue().Dequeue();
    if (IsEndOfData(batch.status())) return found;
    STOKER_RETURN_IF_ERROR(batch.status());
    for (size_t i = 0; i < blobs.size(); ++i) {
      const Tensor& cells = (*batch)[blobs[i]];
      for (int64_t row = 0; row < batch->size(); ++row) {
        if (found[i].type != DataType::kBytes) found[i].Add(cells.String(row));
      }
    }
  }
}

bool AddCell(std::string_view text, const BlobSpec& blob, SampleWriter& out) {
  text = TrimBlanks(text);
  if (blob.type == DataType::kBool) {
    return absl::SimpleAtob(ToAbsl(text),
                            out.AddZeroed<bool>(blob.name, 1).data());
  }
  if (blob.type == DataType::kInt64) {
    return absl::SimpleAtoi(ToAbsl(text),
                            out.AddZeroed<int64_t>(blob.name, 1).data());
  }
  return absl::SimpleAtod(ToAbsl(text),
                          out.AddZeroed<double>(blob.name, 1).data());
}

}  // namespace

absl::StatusOr<DatasetPtr> WithInferredNumbers(
    const ReaderEnvironment& environment, const DatasetPtr& rows,
    const std::vector<std::string>& blobs,
    const std::optional<std::string>& missing) {
  if (blobs.empty() || rows->size() == 0) return rows;
  STOKER_ASSIGN_OR_RETURN(std::vector<CellTypes> found,
                          SurveyCells(environment, rows, blobs));
  std::vector<BlobSpec> numbers;
  for (size_t i = 0; i < blobs.size(); ++i) {
    DataType type = found[i].type.value_or(DataType::kBytes);
    if (type == DataType::kInt64 && found[i].has_gap && missing &&
        TypeOfCell(*missing) == DataType::kFloat64) {
      type = DataType::kFloat64;
    }
    if (type != DataType::kBytes) numbers.push_back({blobs[i], type});
  }
  if (numbers.empty()) return rows;
  const auto convert = [numbers, gap = missing.value_or("")](
                           Sample& in, SampleWriter& out) {
    for (const BlobSpec& blob : numbers) {
      const std::string_view text = in.String(blob.name);
      if (AddCell(IsGap(text) ? gap : text, blob, out)) continue;
      return in.Reject(Cat("field ", Quoted(blob.name),
                           " has a gap; set option missing to a value of ",
                           DataTypeName(blob.type), " that fills it"));
    }
    return absl::OkStatus();
  };
  STOKER_ASSIGN_OR_RETURN(
      const DataSource source,
      Map(DataSource(rows), {.outputs = numbers, .name = "metadata"}, convert));
  return source.dataset;
}

}  // namespace stoker::internal
