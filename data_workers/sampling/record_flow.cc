#include "data_workers/sampling/record_flow.h"

#include <algorithm>
#include <utility>

#include "data_workers/sampling/permutation.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

class DatasetPositions : public RecordFlow {
 public:
  DatasetPositions(int64_t size, const FlowOrder& order)
      : order_(order),
        permutation_(std::max<int64_t>(size, 1), order.key, 0),
        own_(size / order.world_size + (order.rank < size % order.world_size)) {
  }

  absl::Status Take(Call& /*call*/, int64_t count, RecordList& out) override {
    for (; count > 0 && taken_ < own_; --count) {
      const int64_t position = taken_++ * order_.world_size + order_.rank;
      out.records.push_back(
          {.id = order_.shuffle ? permutation_[position] : position});
    }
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
  const FlowOrder order_;
  const Permutation permutation_;
  const int64_t own_;
  int64_t taken_ = 0;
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

std::unique_ptr<RecordFlow> DatasetFlow(int64_t size, const FlowOrder& order) {
  return std::make_unique<DatasetPositions>(size, order);
}

}  // namespace stoker::internal
