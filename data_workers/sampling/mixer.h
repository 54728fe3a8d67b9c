// Chooses the records of each call from the parts of a source. A source that is
// no mix is its own only part.

#ifndef STOKER_DATA_WORKERS_SAMPLING_MIXER_H_
#define STOKER_DATA_WORKERS_SAMPLING_MIXER_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "data_workers/sampling/record_flow.h"
#include "data_workers/sampling/record_source.h"
#include "stoker/data_source.h"

namespace stoker::internal {

// The records of one call. A worker keeps one and reuses it.
class CallRecords {
 public:
  // The records that come from one pass over one part.
  struct Group {
    size_t part = 0;
    int64_t pass = 0;
    RecordList list;
  };

  void Clear();
  // The index of that group, which is added if it is new.
  size_t GroupFor(size_t part, int64_t pass);

  size_t num_groups() const { return num_groups_; }
  Group& group(size_t index) { return groups_[index]; }
  int64_t size() const;

  // The group of each record; not needed if there is only one.
  std::vector<uint32_t> order;

 private:
  std::deque<Group> groups_;
  size_t num_groups_ = 0;
};

// Keeps a RecordFlow for each part. For each record it draws a part at random,
// by weight, and it applies the RunOut rule when a part ends. The draws depend
// on their number alone, so a cursor is that number and the places of the
// flows. Only the call whose turn it is may use it.
class Mixer {
 public:
  struct Part {
    std::shared_ptr<const RecordSource> records;
    bool may_skip = false;  // Whether it may skip bad records.
    double weight = 1;
  };

  // `order.key` is the source's seed.
  Mixer(std::vector<Part> parts, RunOut run_out, const FlowOrder& order,
        ReadTurns& turns);

  // The parts never change, so any thread may call this.
  const Part& part(size_t index) const { return parts_[index]; }

  // Starts the call's epoch, at `cursor` unless that is empty.
  absl::Status Begin(Call& call, std::string_view cursor);
  // Adds `count` records, or fewer at the epoch's end or before an error.
  absl::Status Take(Call& call, int64_t count, CallRecords& out);
  void Save(std::string& cursor) const;

 private:
  struct Progress {
    std::unique_ptr<RecordFlow> flow;
    int64_t pass = 0;
    bool is_live = true;
    bool pass_has_records = false;
  };

  void StartPass(size_t part, int64_t pass);
  size_t DrawPart();
  absl::Status HandleRunOut(Call& call, size_t part);
  bool IsOver() const;

  const FlowOrder order_;
  const RunOut run_out_;
  ReadTurns& turns_;
  const std::vector<Part> parts_;
  std::vector<Progress> progress_;
  int64_t epoch_ = 0;
  int64_t draws_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SAMPLING_MIXER_H_
