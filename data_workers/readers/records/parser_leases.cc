#include "data_workers/readers/records/parser_leases.h"

#include <utility>

namespace stoker::internal {
namespace {

size_t FewestIdleParsers(bool is_remote) { return is_remote ? 16384 : 16; }

}  // namespace

ParserLeases::Lease::Lease(ParserLeases& owner, int shard)
    : owner_(owner), only_{.shard = shard}, records_(&only_, 1) {
  owner_.Take(records_, /*is_for_parsing=*/false);
}

ParserLeases::Lease::Lease(ParserLeases& owner,
                           std::span<const RawRecord> records)
    : owner_(owner), only_(), records_(records) {
  owner_.Take(records_, /*is_for_parsing=*/true);
}

ParserLeases::Lease::~Lease() { owner_.Return(records_); }

ParserLeases::ParserLeases(int shards, std::function<void(int shard)> release,
                           bool is_remote)
    : keeps_all_(static_cast<size_t>(shards) <= FewestIdleParsers(is_remote)),
      release_(std::move(release)),
      shards_(shards),
      most_idle_(FewestIdleParsers(is_remote)) {}

void ParserLeases::Take(std::span<const RawRecord> records,
                        bool is_for_parsing) {
  if (keeps_all_) return;
  const MutexLock lock(mutex_);
  for (const RawRecord& record : records) {
    Shard& shard = shards_[record.shard];
    if (!shard.is_kept) {
      shard.place = busy_.insert(busy_.end(), record.shard);
      shard.is_kept = true;
      if (is_for_parsing) ++most_idle_;
    } else if (shard.leases == 0) {
      busy_.splice(busy_.end(), idle_, shard.place);
    }
    ++shard.leases;
  }
}

void ParserLeases::Return(std::span<const RawRecord> records) {
  if (keeps_all_) return;
  const MutexLock lock(mutex_);
  for (const RawRecord& record : records) {
    Shard& shard = shards_[record.shard];
    if (--shard.leases == 0) idle_.splice(idle_.end(), busy_, shard.place);
  }
  for (; idle_.size() > most_idle_; idle_.pop_front()) {
    shards_[idle_.front()].is_kept = false;
    release_(idle_.front());
  }
}

}  // namespace stoker::internal
