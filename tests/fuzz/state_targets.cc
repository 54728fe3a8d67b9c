// Saved data states: their text, and the cursors in them.

#include <algorithm>
#include <numeric>

#include <absl/strings/numbers.h>

#include "data_workers/sampling/cursor.h"
#include "stoker/data_workers.h"
#include "stoker/sample_json.h"
#include "tests/fuzz/reading.h"
#include "tests/fuzz/support.h"
#include "tests/fuzz/targets.h"

namespace stoker::fuzz {
namespace {

// Twelve records in three files. One is bad.
DataSource SmallSource(bool is_indexed, Input& input) {
  ReaderOptions reader{
      .paths = {"d"},
      .format = "csv",
      .options = {{"columns", "n:int32"}, {"on_error", "skip"}},
      .prefer_index = is_indexed,
      .file_system = InMemory({{"d/0", "n\n1\n2\n3\n4\n5\n"},
                               {"d/1", "n\n6\nx\n7\n"},
                               {"d/2", "n\n8\n9\n1\n2\n"}}),
      .context = QuietContext()};
  if (input.options.contains("convert")) reader.options["encoding"] = "latin1";
  DataSource source = ValueOrThrow(OpenReader(reader));
  source.shuffle_buffer = 3;
  return source;
}

DataSource TakeSource(Input& input) {
  DataSource source = SmallSource(input.TakeFlag("indexed"), input);
  if (input.options.contains("mix")) {
    const auto rule = static_cast<RunOut>(input.TakeNumber("mix", 2));
    source = ValueOrThrow(Mix({{source}, {SmallSource(true, input), 2}}, rule));
  }
  if (input.TakeFlag("buckets")) source.buckets = {.blob = "n", .window = 5};
  return source;
}

struct Served {
  absl::Status status;
  std::string samples;
  DataState state;
  bool has_empty_record = false;  // Among those that were skipped as bad.
};

Served Serve(const DataSource& source, const SamplingOptions& sampling,
             int64_t epochs, int batches) {
  DataWorkers workers{Workspace(QuietContext())};
  const absl::StatusOr<Coordinator*> added = workers.AddSource(
      {.name = "source", .batch_size = 4, .num_threads = 1, .epochs = epochs},
      source, sampling);
  Served served{added.ok() ? workers.Start() : added.status()};
  if (!served.status.ok()) return served;
  Batch last;
  for (int count = 0; count < batches; ++count) {
    absl::StatusOr<Batch> batch = (*added)->queue().Dequeue();
    if (!batch.ok()) {
      if (!IsEndOfData(batch.status())) served.status = batch.status();
      break;
    }
    last = *std::move(batch);
    RequireOk(AppendJsonLines(last, served.samples));
  }
  served.state = ValueOrThrow((*added)->StateAfter(last));
  for (const std::string& message : (*added)->metrics().bad_records) {
    served.has_empty_record |= message.find("no value") != std::string::npos;
  }
  return served;
}

// Option "3=7" makes 7 the cursor's number 3, and "3" ends the cursor there.
void EditCursor(const Input& input, std::string& cursor) {
  const std::string original = std::exchange(cursor, "");
  internal::VarintReader reader(original);
  for (int place = 0;; ++place) {
    const bool is_new = reader.rest().empty();
    uint64_t number = reader.Number();
    const auto edit = input.options.find(Cat(place));
    if (edit == input.options.end()
            ? is_new
            : !absl::SimpleAtoi(edit->second, &number)) {
      return;
    }
    internal::AppendVarint(number, cursor);
  }
}

template <typename Number>
void EditField(Input& input, const std::string& key, Number& field) {
  if (Number number = 0; absl::SimpleAtoi(input.TakeText(key), &number)) {
    field = number;
  }
}

}  // namespace

// An input is a state, whose checksum is added if it has none.
bool FuzzStateText(std::string_view input) {
  const absl::StatusOr<DataState> state = DataState::Parse(
      input.find(" check=") == std::string_view::npos ? WithStateCheck(input)
                                                      : std::string(input));
  if (!Accepted(state.status(), input)) return false;
  Require(ValueOrThrow(DataState::Parse(state->Serialize())) == *state &&
              ValueOrThrow(DataState::Merge({{*state, *state}})) == *state,
          "the state changed on its way");
  state->NextEpoch();
  return true;
}

// An input is options that choose a source, the batches `after` which its state
// is saved, and edits to that state. Without edits the source must go on where
// it was. With them, it must give an error or some of its own records.
bool FuzzResume(std::string_view text) {
  constexpr int kBatches = 12;
  Input input(text);
  const DataSource source = TakeSource(input);
  SamplingOptions sampling{.shuffle = input.TakeFlag("shuffle"),
                           .world_size = 1 + input.TakeNumber("peers", 2)};
  sampling.rank = input.TakeNumber("rank", sampling.world_size - 1);
  const int64_t epochs = input.TakeFlag("endless") ? kEndlessEpochs : 2;
  const int after = input.TakeNumber("after", kBatches / 2);
  const Served first = Serve(source, sampling, epochs, after);
  RequireOk(first.status);

  DataState state = first.state;
  EditField(input, "epoch", state.epoch);
  EditField(input, "position", state.position);
  EditField(input, "ranks", state.world_size);
  EditCursor(input, state.cursors[sampling.rank]);
  if (state.cursors[sampling.rank].empty()) state.cursors.clear();
  SamplingOptions resuming = sampling;
  const absl::StatusOr<DataState> parsed = DataState::Parse(state.Serialize());
  if (!parsed.ok() && state != first.state) return false;
  resuming.resume = ValueOrThrow(parsed);
  const Served rest = Serve(source, resuming, epochs, kBatches - after);
  if (state == first.state) {
    RequireOk(rest.status);
    RequireSame("whole and resumed streams",
                Serve(source, sampling, epochs, kBatches).samples,
                first.samples + rest.samples);
  }
  for (const std::string& line : Split(rest.samples, "\n")) {
    Require(line.empty() || (line.size() == 7 && line[5] > '0'),
            "the source has no record ", line);
  }
  Require(!rest.has_empty_record, "the source has no empty record");
  return Accepted(rest.status, text);
}

}  // namespace stoker::fuzz
