#include "tests/soak/ledger.h"

#include <span>

#include "tests/soak/check.h"

namespace stoker::soak {

void CheckBytes(const Recipe& recipe, const Batch& batch) {
  if (recipe.has_files()) return;
  const std::span<const uint8_t> bytes = batch["bytes"].Span<uint8_t>();
  Check(std::ssize(bytes) == batch.size() * recipe.width, "a batch of ",
        batch.size(), " samples has ", bytes.size(), " bytes");
  const uint8_t* next = bytes.data();
  for (const int64_t id : batch["id"].Span<int64_t>()) {
    bool intact = true;
    for (int64_t place = 0; place < recipe.width; ++place) {
      intact &= *next++ == recipe.ByteOf(id, place);
    }
    Check(intact, "the bytes of sample ", id, " are wrong");
  }
}

Ledger::Ledger(const Recipe& recipe)
    : recipe_(recipe),
      has_come_(recipe.epochs, std::vector<bool>(recipe.size)) {}

void Ledger::Enter(int64_t epoch, const Batch& batch) {
  Check(epoch >= 0 && epoch < recipe_.epochs, "a batch is of epoch ", epoch);
  CheckBytes(recipe_, batch);
  for (const int64_t id : batch["id"].Span<int64_t>()) {
    Check(id >= 0 && id < recipe_.size && !recipe_.IsBad(id),
          "there should be no sample ", id);
    Check(!has_come_[epoch][id], "sample ", id, " came twice in epoch ", epoch);
    has_come_[epoch][id] = true;
    order_.push_back(id);
    if (!recipe_.is_ascending()) continue;
    while (recipe_.IsBad(next_ % recipe_.size)) ++next_;
    Check(epoch * recipe_.size + id == next_, "sample ", id, " of epoch ",
          epoch, " came in place of ", next_ % recipe_.size, " of epoch ",
          next_ / recipe_.size);
    ++next_;
  }
}

void Ledger::CheckComplete() const {
  const int64_t epoch = FirstOpenEpoch();
  if (epoch == recipe_.epochs) return;
  const std::vector<int64_t> missing = Missing(epoch);
  Check(false, missing.size(), " samples of epoch ", epoch,
        " never came; the first is ", missing[0]);
}

std::vector<int64_t> Ledger::Missing(int64_t epoch) const {
  std::vector<int64_t> missing;
  for (int64_t id = 0; id < recipe_.size; ++id) {
    if (!has_come_[epoch][id] && !recipe_.IsBad(id)) missing.push_back(id);
  }
  return missing;
}

int64_t Ledger::FirstOpenEpoch() const {
  int64_t epoch = 0;
  while (epoch < recipe_.epochs && Missing(epoch).empty()) ++epoch;
  return epoch;
}

}  // namespace stoker::soak
