#include "data_workers/sampling/record_flow.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "data_workers/sampling/permutation.h"
#include "data_workers/sampling/prefetch.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

class DatasetPositions : public RecordFlow {
 public:
  DatasetPositions(DatasetPtr dataset, int64_t size, const FlowOrder& order)
      : dataset_(std::move(dataset)),
        order_(order),
        permutation_(std::max<int64_t>(size, 1), order.key, 0),
        own_(size / order.world_size + (order.rank < size % order.world_size)) {
  }

  absl::Status Take(Call& /*call*/, int64_t count, RecordList& out) override {
    count = std::min(count, own_ - taken_);
    if (dataset_prefetches_) Prefetch(taken_ + count, out);
    for (; count > 0; --count)
      out.records.push_back({.id = RecordAt(taken_++)});
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Discard(Call& /*call*/) override {
    return own_ - std::exchange(taken_, own_);
  }

  void Save(std::string& cursor) const override {
    AppendVarint(taken_, cursor);
  }

  absl::Status Restore(Call& /*call*/, VarintReader& cursor) override {
    taken_ = cursor.Int64(own_);
    return CursorStatus(cursor);
  }

 private:
  int64_t RecordAt(int64_t own_position) const {
    const int64_t position = own_position * order_.world_size + order_.rank;
    return order_.shuffle ? permutation_[position] : position;
  }

  // Prefetches past `end`, and lets `out` hold the groups that start before it.
  void Prefetch(int64_t end, RecordList& out) {
    constexpr int64_t kGroupRecords = 64;
    if (groups_.empty()) groups_begin_ = taken_;
    int64_t next = groups_begin_ + std::ssize(groups_) * kGroupRecords;
    std::vector<int64_t> records;
    while (dataset_prefetches_ && next < std::min(own_, end + kRecordsAhead)) {
      records.clear();
      while (std::ssize(records) < kGroupRecords && next < own_) {
        records.push_back(RecordAt(next++));
      }
      dataset_prefetches_ =
          groups_.emplace_back(dataset_->Prefetch(records)) != nullptr;
    }
    while (!groups_.empty() && groups_begin_ < end) {
      if (out.prefetched.empty() || out.prefetched.back() != groups_.front()) {
        out.prefetched.push_back(groups_.front());
      }
      if (groups_begin_ + kGroupRecords > end) break;
      groups_.pop_front();
      groups_begin_ += kGroupRecords;
    }
  }

  const DatasetPtr dataset_;
  const FlowOrder order_;
  const Permutation permutation_;
  const int64_t own_;
  int64_t taken_ = 0;
  bool dataset_prefetches_ = true;
  std::deque<Prefetched> groups_;  // Of the records from `groups_begin_` on.
  int64_t groups_begin_ = 0;
};

}  // namespace

absl::StatusOr<int64_t> RecordFlow::Discard(Call& call) {
  constexpr int64_t kAtOnce = 64;
  RecordList list;
  int64_t count = 0;
  do {
    list.Clear();
    STOKER_RETURN_IF_ERROR(Take(call, kAtOnce, list));
    count += list.size();
  } while (list.size() == kAtOnce);
  return count;
}

std::unique_ptr<RecordFlow> DatasetFlow(DatasetPtr dataset,
                                        const FlowOrder& order) {
  const int64_t size = dataset->size();
  return std::make_unique<DatasetPositions>(std::move(dataset), size, order);
}

}  // namespace stoker::internal
