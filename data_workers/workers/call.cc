#include "data_workers/workers/call.h"

#include <algorithm>
#include <numeric>

#include "stoker/fetch.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {

void Call::Begin(int64_t new_epoch, int64_t new_index) {
  epoch = new_epoch;
  index = new_index;
  rng.reset();
  saw_end = false;
  counts = {};
  yields.clear();
  if (has_note_) SetNote("");
}

std::string Call::Describe() const {
  const MutexLock lock(note_mutex_);
  return Cat("call ", earlier_calls + index, " of epoch ", epoch,
             note_.empty() ? "" : Cat(" (", Quoted(note_), ")"));
}

absl::Status Call::TakeYields(int64_t inputs, std::vector<int64_t>& samples) {
  samples.assign(inputs, 1);
  for (const Yield& yield : yields) {
    if (yield.input < 0 || yield.input >= inputs || yield.samples < 0) {
      return InvalidArgument("input ", yield.input, " of ", inputs,
                             " cannot yield ", yield.samples, " samples");
    }
    samples[yield.input] = yield.samples;
  }
  yields.clear();
  return absl::OkStatus();
}

absl::Status Call::LocateBadRecords(int64_t inputs) {
  if (bad_records.empty()) return absl::OkStatus();
  std::vector<int64_t>& samples = Scratch<std::vector<int64_t>>(&bad_records);
  STOKER_RETURN_IF_ERROR(TakeYields(inputs, samples));
  std::exclusive_scan(samples.begin(), samples.end(), samples.begin(),
                      int64_t{0});
  std::ranges::stable_sort(bad_records, {}, &BadRecord::input);
  for (BadRecord& bad : bad_records) bad.samples_before = samples.at(bad.input);
  return absl::OkStatus();
}

}  // namespace internal

int64_t FetchContext::index() const {
  return call_.earlier_calls + call_.index;
}
int64_t FetchContext::epoch() const { return call_.epoch; }
int64_t FetchContext::batch_size() const { return call_.batch_size; }
int FetchContext::worker_id() const { return call_.worker_id; }
int FetchContext::rank() const { return call_.rank; }
int FetchContext::world_size() const { return call_.world_size; }
MemoryPool& FetchContext::pool() const { return call_.context->pool(); }

Rng& FetchContext::rng() {
  if (!call_.rng.has_value()) {
    call_.rng.emplace(CombineKeys({call_.seed, call_.source_key,
                                   static_cast<uint64_t>(call_.epoch),
                                   static_cast<uint64_t>(index())}));
  }
  return *call_.rng;
}

Rng FetchContext::RecordRng(int64_t record) const {
  return Rng(CombineKeys({call_.seed ^ call_.record_salt,
                          static_cast<uint64_t>(call_.epoch),
                          static_cast<uint64_t>(record)}));
}

bool FetchContext::cancelled() const { return call_.cancelled.load(); }

void FetchContext::SetNote(std::string_view note) { call_.SetNote(note); }

void FetchContext::CountSkipped(int64_t samples) {
  call_.counts.skipped += samples;
}

void FetchContext::SetYield(int64_t input, int64_t samples) {
  call_.yields.push_back({input, samples});
  if (samples == 0) ++call_.counts.filtered;
}

absl::Status FetchContext::SkipBadRecord(int64_t input,
                                         const absl::Status& error) {
  if (!call_.may_skip || error.ok()) return error;
  call_.yields.push_back({input, 0});
  call_.bad_records.push_back({std::string(error.message()), input});
  return absl::OkStatus();
}

absl::Status FetchContext::EndOfData() {
  call_.saw_end = true;
  return absl::OkStatus();
}

}  // namespace stoker
