#include "data_workers/transforms/transform_step.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "data_workers/batching/scratch_chunk.h"
#include "data_workers/workers/call.h"
#include "workspace/base/errors.h"
#include "workspace/base/name_index.h"

namespace stoker {

int64_t Samples::size() const { return input_.chunk.size; }

const Tensor& Samples::operator[](std::string_view blob) const {
  const size_t index = input_.chunk.batch_pool->IndexOf(blob);
  if (index < input_.names.size()) return input_.chunk.tensors[index];
  throw Error(internal::InvalidArgument("the samples have no blob ",
                                        internal::Quoted(blob), "; they have ",
                                        internal::QuotedList(input_.names)));
}

Rng Samples::rng(int64_t sample) const {
  const internal::SampleOrigin& origin = input_.origins[sample];
  return Rng(
      CombineKeys({input_.ctx.RecordRng(input_.records.id(origin.record))(),
                   static_cast<uint64_t>(origin.ordinal), input_.key}));
}

std::string Samples::Describe(int64_t sample) const {
  return input_.records.describe(input_.origins[sample].record);
}

namespace internal {

struct TransformStep::Memory {
  Memory(const std::vector<std::string>& blobs, MemoryPool& pool)
      : input(blobs, pool) {}

  ScratchChunk input;
  std::vector<int64_t> record_yields;
  std::vector<int64_t> sample_yields;
  std::vector<SampleOrigin> origins;
  std::vector<TensorRows> rows;
};

absl::StatusOr<TransformStep> TransformStep::Create(
    Transform transform, std::vector<std::string> input_blobs, int depth) {
  if (!transform.apply) return InvalidArgument("the function is empty");
  const NameIndex inputs(input_blobs);
  const NameIndex outputs(transform.outputs);
  const NameIndex dropped(transform.drop);
  for (const auto* names : {&transform.inputs, &transform.drop}) {
    for (const std::string& name : *names) {
      if (inputs.Contains(name)) continue;
      return InvalidArgument("the source has no blob ", Quoted(name),
                             "; it has ", QuotedList(input_blobs));
    }
  }
  TransformStep step;
  for (size_t i = 0; i < input_blobs.size(); ++i) {
    const bool replaced = outputs.Contains(input_blobs[i]);
    if (!replaced && dropped.Contains(input_blobs[i])) continue;
    step.blobs_.push_back(input_blobs[i]);
    if (!replaced) step.passed_.push_back(i);
  }
  for (size_t i = 0; i < transform.outputs.size(); ++i) {
    const std::string& name = transform.outputs[i];
    if (outputs.Find(name) != i) {
      return InvalidArgument("two outputs are named ", Quoted(name));
    }
    if (!inputs.Contains(name)) step.blobs_.push_back(name);
  }
  if (step.blobs_.empty()) return InvalidArgument("no blob is left");
  depth += static_cast<int>(transform.fused.size());
  step.key_ = HashBytes(transform.name, depth);
  step.depth_ = depth;
  step.transform_ = std::move(transform);
  step.input_blobs_ = std::move(input_blobs);
  return step;
}

absl::Status TransformStep::Run(FetchContext& ctx,
                                const TransformRecords& records,
                                Chunk& out) const {
  Call& call = FetchAccess::CallOf(ctx);
  ChunkDraft& draft = FetchAccess::DraftOf(out);
  Memory& memory = call.Scratch<Memory>(this, input_blobs_, draft.pool());
  call.yields.clear();
  STOKER_ASSIGN_OR_RETURN(const OwnedBatch input,
                          memory.input.Make(records.read));
  if (input == nullptr) {
    return records.count ? AddedNoBlob("Read or Parse") : absl::OkStatus();
  }
  if (!records.count) call.yields.clear();
  std::vector<int64_t>& yields = memory.record_yields;
  STOKER_RETURN_IF_ERROR(
      call.TakeYields(records.count.value_or(input->size), yields));
  STOKER_RETURN_IF_ERROR(CheckYields(yields, input->size));
  memory.origins.clear();
  for (int64_t record = 0; record < std::ssize(yields); ++record) {
    for (int64_t i = 0; i < yields[record]; ++i) {
      memory.origins.push_back({record, i});
    }
  }

  const StageTimer timer(Stage::kTransform);
  const TransformInput given{ctx,    records,        input_blobs_,
                             *input, memory.origins, key_};
  int64_t samples = 0;
  const size_t bad_before = call.bad_records.size();
  const absl::Status status = CallCatching([&]() -> absl::Status {
    STOKER_RETURN_IF_ERROR(transform_.apply(ctx, Samples(given), out));
    STOKER_RETURN_IF_ERROR(call.TakeYields(input->size, memory.sample_yields));
    samples = std::accumulate(memory.sample_yields.begin(),
                              memory.sample_yields.end(), int64_t{0});
    return CheckOutputs(draft, input->size, samples);
  });
  if (!status.ok()) return Annotate(status, transform_.name);
  STOKER_RETURN_IF_ERROR(PassOn(*input, memory, out));
  out.Truncate(samples);
  for (BadRecord& bad : std::span(call.bad_records).subspan(bad_before)) {
    bad.input = memory.origins.at(bad.input).record;
  }

  std::fill(yields.begin(), yields.end(), 0);
  for (int64_t i = 0; i < input->size; ++i) {
    yields[memory.origins[i].record] += memory.sample_yields[i];
  }
  for (int64_t record = 0; record < std::ssize(yields); ++record) {
    if (yields[record] != 1) call.yields.push_back({record, yields[record]});
  }
  return absl::OkStatus();
}

absl::Status TransformStep::CheckOutputs(const ChunkDraft& draft,
                                         int64_t inputs,
                                         int64_t samples) const {
  for (const std::string& name : transform_.outputs) {
    const std::optional<int64_t> rows = draft.RowsOf(name);
    if (!rows) return InvalidArgument("it did not add ", Quoted(name));
    if (*rows < samples || *rows > std::max(inputs, samples)) {
      return InvalidArgument(
          "blob ", Quoted(name), " has ", *rows, " rows for ", samples,
          " samples; use SetYield for each input that does not give one");
    }
  }
  return absl::OkStatus();
}

absl::Status TransformStep::PassOn(const BatchData& input, Memory& memory,
                                   Chunk& out) const {
  const std::vector<int64_t>& yields = memory.sample_yields;
  const bool as_they_are = std::ranges::count(yields, 1) == input.size;
  std::vector<TensorRows>& rows = memory.rows;
  rows.assign(1, {nullptr, 0, 0});
  for (int64_t i = 0; !as_they_are && i < input.size; ++i) {
    for (int64_t copy = 0; copy < yields[i]; ++copy) {
      if (rows.back().begin + rows.back().count != i) {
        rows.push_back({nullptr, i, 0});
      }
      ++rows.back().count;
    }
  }
  for (const size_t blob : passed_) {
    const Tensor& tensor = input.tensors[blob];
    for (TensorRows& run : rows) run.tensor = &tensor;
    STOKER_RETURN_IF_ERROR(as_they_are
                               ? out.TryAddTensor(input_blobs_[blob], tensor)
                               : AddRows(rows, input_blobs_[blob], out));
  }
  return absl::OkStatus();
}

}  // namespace internal
}  // namespace stoker
