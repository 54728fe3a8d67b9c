#include "nets/executor/plan_cache.h"

#include <algorithm>
#include <utility>

#include "stoker/random.h"

namespace stoker::internal {
namespace {

size_t HashSignature(const std::vector<int64_t>& signature) {
  return HashBytes({reinterpret_cast<const char*>(signature.data()),
                    signature.size() * sizeof(int64_t)});
}

}  // namespace

StepPlan* PlanCache::Find(const std::vector<int64_t>& signature) {
  if (plans_.empty()) return nullptr;
  if (plans_[current_].signature == signature) return &plans_[current_];
  const size_t hash = HashSignature(signature);
  for (size_t i = 0; i < hashes_.size(); ++i) {
    if (hashes_[i] != hash || plans_[i].signature != signature) continue;
    current_ = i;
    last_uses_[i] = ++changes_;
    return &plans_[i];
  }
  return nullptr;
}

StepPlan* PlanCache::Add(StepPlan plan) {
  if (plans_.size() < std::max<size_t>(capacity_, 1)) {
    current_ = plans_.size();
    plans_.emplace_back();
    hashes_.emplace_back();
    last_uses_.emplace_back();
  } else {
    current_ = std::ranges::min_element(last_uses_) - last_uses_.begin();
  }
  hashes_[current_] = HashSignature(plan.signature);
  last_uses_[current_] = ++changes_;
  plans_[current_] = std::move(plan);
  return &plans_[current_];
}

}  // namespace stoker::internal
