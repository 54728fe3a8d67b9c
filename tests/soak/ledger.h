// The consumer's account of a job's samples. It knows the recipe, and takes
// nothing from Stoker but the batches.

#ifndef STOKER_TESTS_SOAK_LEDGER_H_
#define STOKER_TESTS_SOAK_LEDGER_H_

#include <cstdint>
#include <vector>

#include "stoker/batch.h"
#include "tests/soak/recipe.h"

namespace stoker::soak {

// Throws unless each sample's bytes are those of its number.
void CheckBytes(const Recipe& recipe, const Batch& batch);

// Each call throws at the first thing that is wrong.
class Ledger {
 public:
  explicit Ledger(const Recipe& recipe);

  void Enter(int64_t epoch, const Batch& batch);
  // Each good record has come once in every epoch.
  void CheckComplete() const;

  // Good records of `epoch` that have not come, in ascending order.
  std::vector<int64_t> Missing(int64_t epoch) const;
  // The number of epochs, if none is missing a record.
  int64_t FirstOpenEpoch() const;
  // The samples' numbers as they came.
  const std::vector<int64_t>& order() const { return order_; }

 private:
  const Recipe& recipe_;
  std::vector<std::vector<bool>> has_come_;  // By epoch and record.
  std::vector<int64_t> order_;
  int64_t next_ = 0;  // If the order ascends: epoch * size + record.
};

}  // namespace stoker::soak

#endif  // STOKER_TESTS_SOAK_LEDGER_H_
