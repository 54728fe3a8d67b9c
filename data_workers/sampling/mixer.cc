#include "data_workers/sampling/mixer.h"

#include <algorithm>
#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal {

void CallRecords::Clear() {
  for (size_t i = 0; i < num_groups_; ++i) groups_[i].list.Clear();
  num_groups_ = 0;
  order.clear();
}

size_t CallRecords::GroupFor(size_t part, int64_t pass) {
  for (size_t i = num_groups_; i-- > 0;) {
    if (groups_[i].part == part && groups_[i].pass == pass) return i;
  }
  if (num_groups_ == groups_.size()) groups_.emplace_back();
  groups_[num_groups_].part = part;
  groups_[num_groups_].pass = pass;
  return num_groups_++;
}

int64_t CallRecords::size() const {
  int64_t records = 0;
  for (size_t i = 0; i < num_groups_; ++i) records += groups_[i].list.size();
  return records;
}

Mixer::Mixer(std::vector<Part> parts, RunOut run_out, const FlowOrder& order,
             ReadTurns& turns)
    : order_(order),
      run_out_(run_out),
      turns_(turns),
      parts_(std::move(parts)),
      progress_(parts_.size()) {}

void Mixer::StartPass(size_t part, int64_t pass) {
  FlowOrder order = order_;
  order.key = CombineKeys({order_.key, static_cast<uint64_t>(epoch_), part,
                           static_cast<uint64_t>(pass)});
  progress_[part] = {parts_[part].records->StartPass(order, turns_), pass};
}

absl::Status Mixer::Begin(Call& call, std::string_view cursor) {
  epoch_ = call.epoch;
  draws_ = 0;
  if (cursor.empty()) {
    for (size_t part = 0; part < parts_.size(); ++part) StartPass(part, 0);
    return absl::OkStatus();
  }
  VarintReader reader(cursor);
  draws_ = reader.Int64(kMaxCursorCount);
  for (size_t part = 0; part < parts_.size(); ++part) {
    StartPass(part, reader.Int64(kMaxCursorCount));
    Progress& progress = progress_[part];
    progress.pass_has_records = reader.Int64(1) != 0;
    progress.is_live = reader.Int64(1) != 0;
    if (progress.is_live) {
      STOKER_RETURN_IF_ERROR(progress.flow->Restore(call, reader));
    }
  }
  return reader.finished() ? absl::OkStatus() : DamagedCursor();
}

void Mixer::Save(std::string& cursor) const {
  AppendVarint(draws_, cursor);
  for (const Progress& progress : progress_) {
    AppendVarint(progress.pass, cursor);
    AppendVarint(progress.pass_has_records ? 1 : 0, cursor);
    AppendVarint(progress.is_live ? 1 : 0, cursor);
    if (progress.is_live) progress.flow->Save(cursor);
  }
}

// The epoch is over when every part has run out once, whether it has then ended
// or is being repeated.
bool Mixer::IsOver() const {
  return std::ranges::none_of(progress_, [](const Progress& progress) {
    return progress.is_live && progress.pass == 0;
  });
}

size_t Mixer::DrawPart() {
  double total = 0;
  for (size_t part = 0; part < parts_.size(); ++part) {
    if (progress_[part].is_live) total += parts_[part].weight;
  }
  // Keeps the draws apart from the flows' keys.
  constexpr uint64_t kPurpose = 0x6d6978;
  Rng rng(CombineKeys({kPurpose, order_.key, static_cast<uint64_t>(epoch_),
                       static_cast<uint64_t>(order_.rank),
                       static_cast<uint64_t>(draws_++)}));
  const double point = rng.Uniform() * total;
  double below = 0;
  size_t drawn = 0;
  for (size_t part = 0; part < parts_.size() && below <= point; ++part) {
    if (!progress_[part].is_live) continue;
    drawn = part;
    below += parts_[part].weight;
  }
  return drawn;
}

absl::Status Mixer::HandleRunOut(Call& call, size_t part) {
  if (run_out_ == RunOut::kRepeat && progress_[part].pass_has_records) {
    StartPass(part, progress_[part].pass + 1);
    return absl::OkStatus();
  }
  progress_[part].is_live = false;
  if (run_out_ != RunOut::kStop) return absl::OkStatus();
  for (Progress& other : progress_) {
    if (!std::exchange(other.is_live, false)) continue;
    STOKER_ASSIGN_OR_RETURN(const int64_t rest, other.flow->Discard(call));
    call.counts.dropped += rest;
  }
  return absl::OkStatus();
}

absl::Status Mixer::Take(Call& call, int64_t count, CallRecords& out) {
  if (parts_.size() == 1) {
    return progress_[0].flow->Take(call, count,
                                   out.group(out.GroupFor(0, 0)).list);
  }
  while (std::ssize(out.order) < count && !IsOver()) {
    const size_t part = DrawPart();
    Progress& progress = progress_[part];
    const size_t group = out.GroupFor(part, progress.pass);
    RecordList& list = out.group(group).list;
    const int64_t before = list.size();
    const absl::Status status = progress.flow->Take(call, 1, list);
    if (list.size() > before) {
      out.order.push_back(group);
      progress.pass_has_records = true;
      if (progress.pass > 0) ++call.counts.repeated;
    }
    STOKER_RETURN_IF_ERROR(status);
    if (list.size() == before) STOKER_RETURN_IF_ERROR(HandleRunOut(call, part));
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
