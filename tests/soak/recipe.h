// The data of one job, and what stays the same when it restarts.

#ifndef STOKER_TESTS_SOAK_RECIPE_H_
#define STOKER_TESTS_SOAK_RECIPE_H_

#include <cstdint>
#include <string>

#include "stoker/random.h"

namespace stoker::soak {

enum class Kind {
  // Fetch functions. They have no state, so a restart fetches what is missing.
  kByIndex,
  kRoundRobin,
  kAsReady,
  kSharedCursor,
  // These restart from saved state.
  kFetcher,
  kSavingFetcher,
  kDataset,
  kIndexedFiles,
  kStream,
  kStreamedFiles,
  kMix,
};
inline constexpr int kKinds = static_cast<int>(Kind::kMix) + 1;

const char* NameOf(Kind kind);

// From `least` to `most`, both included.
inline int64_t Between(Rng& rng, int64_t least, int64_t most) {
  return least + static_cast<int64_t>(rng.Below(most - least + 1));
}
inline bool OneIn(Rng& rng, int odds) { return rng.Below(odds) == 0; }

// Records are numbered from 0. A sample is its number, as the blob "id", and
// unless it comes from files, `width` bytes that follow from it, as "bytes".
struct Recipe {
  explicit Recipe(uint64_t job_seed);

  std::string Describe() const;

  bool has_state() const { return kind >= Kind::kFetcher; }
  bool has_files() const {
    return kind == Kind::kIndexedFiles || kind == Kind::kStreamedFiles;
  }
  // Its ranks step together, and their number changes with each restart.
  bool is_indexed() const {
    return kind == Kind::kDataset || kind == Kind::kIndexedFiles;
  }
  // Whether a rank's samples come in the same order in every run.
  bool is_ordered() const {
    return kind != Kind::kAsReady && kind != Kind::kSharedCursor;
  }
  // Whether that order is 0, 1, 2 and so on.
  bool is_ascending() const {
    return is_ordered() && !shuffle && ranks == 1 && kind != Kind::kMix;
  }
  // A record that the source reports as bad, and so leaves out.
  bool IsBad(int64_t id) const { return has_bad_records && id % 97 == 13; }
  uint8_t ByteOf(int64_t id, int64_t place) const {
    return static_cast<uint8_t>(id * 31 + (id >> 8) + place * 7 + seed);
  }
  int64_t FirstOfShard(int shard) const { return size * shard / shards; }

  uint64_t seed;
  Kind kind;
  int64_t size;
  int64_t epochs;
  int64_t width;
  int shards;
  int ranks = 1;  // Of a stream; they run one after the other.
  bool shuffle = false;
  int64_t shuffle_buffer;
  bool has_bad_records = false;
  int64_t batch_size;  // Only a Fetcher must keep it.
};

}  // namespace stoker::soak

#endif  // STOKER_TESTS_SOAK_RECIPE_H_
