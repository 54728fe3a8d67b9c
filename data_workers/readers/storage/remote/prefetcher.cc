#include "data_workers/readers/storage/remote/prefetcher.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>

#include "workspace/base/errors.h"

namespace stoker::internal {

struct Prefetcher::Range : std::enable_shared_from_this<Range> {
  Range(Prefetcher& prefetcher, const FoundFile& file, int64_t from, int64_t to)
      : owner(prefetcher),
        path(file.path),
        begin(from),
        end(to),
        request(path,
                [&reader = owner.reader_, &memory = owner.memory_, file, from,
                 to, out = bytes]() -> absl::Status {
                  STOKER_ASSIGN_OR_RETURN(*out, memory.Allocate(to - from));
                  return AsFaultOfStorage(RemovalAsChange(reader.Read(
                      file, from,
                      std::span(static_cast<char*>(out->data()), to - from))));
                }) {}
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range() { owner.Remove(*this); }

  Prefetcher& owner;
  const std::string path;
  const int64_t begin;
  const int64_t end;
  const std::shared_ptr<Buffer> bytes = std::make_shared<Buffer>();
  const RequestPool::Request request;
  // The owner's lock guards these.
  std::optional<std::list<Range*>::iterator> deferred_at;
  bool is_counted = false;
};

Prefetcher::Ranges Prefetcher::Cover(const FoundFile& file, int64_t offset,
                                     int64_t size, int64_t budget) {
  const int64_t step = reader_.alignment();
  const int64_t end =
      std::min((offset + size + step - 1) / step * step, file.info.size);
  offset -= offset % step;
  Ranges ranges;
  const MutexLock lock(mutex_);
  budget_ = budget;
  while (offset < end) {
    const auto next = by_end_.upper_bound({file.path, offset});
    const bool is_of_file =
        next != by_end_.end() && next->first.first == file.path;
    std::shared_ptr<Range>& range = ranges.emplace_back();
    if (is_of_file && next->second->begin <= offset) {
      range = next->second->weak_from_this().lock();
      if (range == nullptr) {  // Another thread is destroying it.
        by_end_.erase(next);
        ranges.pop_back();
        continue;
      }
    } else {
      range = std::make_shared<Range>(
          *this, file, offset,
          std::min({end, offset + kRangeBytes,
                    is_of_file ? next->second->begin : end}));
      by_end_.emplace(Key(range->path, range->end), range.get());
      range->deferred_at = deferred_.insert(deferred_.end(), range.get());
    }
    offset = range->end;
  }
  StartWithinBudget();
  return ranges;
}

bool Prefetcher::HasStartOf(const FoundFile& file) {
  const MutexLock lock(mutex_);
  const auto first = by_end_.upper_bound({file.path, 0});
  return first != by_end_.end() && first->first.first == file.path &&
         first->second->begin == 0;
}

absl::Status Prefetcher::Read(const Ranges& ranges, int64_t offset,
                              std::span<char> out) {
  const auto end = offset + std::ssize(out);
  {
    const MutexLock lock(mutex_);
    for (const std::shared_ptr<Range>& range : ranges) {
      if (range->begin >= end || range->end <= offset) continue;
      Start(*range);
      Uncount(*range);
    }
    StartWithinBudget();
  }
  for (const std::shared_ptr<Range>& range : ranges) {
    const int64_t from = std::max(offset, range->begin);
    const int64_t to = std::min(end, range->end);
    if (from >= to) continue;
    STOKER_RETURN_IF_ERROR(pool_.Await(range->request));
    std::memcpy(
        out.data() + (from - offset),
        static_cast<const char*>(range->bytes->data()) + (from - range->begin),
        to - from);
  }
  return absl::OkStatus();
}

void Prefetcher::Remove(Range& range) {
  const MutexLock lock(mutex_);
  const auto entry = by_end_.find({range.path, range.end});
  if (entry != by_end_.end() && entry->second == &range) by_end_.erase(entry);
  if (range.deferred_at) deferred_.erase(*range.deferred_at);
  Uncount(range);
  StartWithinBudget();
}

void Prefetcher::Start(Range& range) {
  if (!range.deferred_at) return;
  deferred_.erase(*range.deferred_at);
  range.deferred_at.reset();
  range.is_counted = true;
  counted_bytes_ += range.end - range.begin;
  pool_.Start(range.request);
}

void Prefetcher::Uncount(Range& range) {
  if (std::exchange(range.is_counted, false)) {
    counted_bytes_ -= range.end - range.begin;
  }
}

void Prefetcher::StartWithinBudget() {
  while (!deferred_.empty()) {
    Range& first = *deferred_.front();
    if (counted_bytes_ + (first.end - first.begin) > budget_) return;
    Start(first);
  }
}

}  // namespace stoker::internal
