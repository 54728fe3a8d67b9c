// Numbers as they lie in Parquet's pages: plain, or as indices of a dictionary,
// which come in runs that are repeated or bit-packed.

#ifndef STOKER_DATA_WORKERS_READERS_ARROW_MODULE_PARQUET_NUMBER_RUNS_H_
#define STOKER_DATA_WORKERS_READERS_ARROW_MODULE_PARQUET_NUMBER_RUNS_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "data_workers/readers/formats/columnar/columnar_file.h"

namespace stoker::internal {

// A run of Parquet's "RLE / bit-packing hybrid", which holds indices and
// levels.
struct HybridRun {
  int64_t count = 0;
  const char* packed = nullptr;  // It is null if `value` is repeated.
  uint32_t value = 0;
};

// Takes a run of values of `bits` bits off the start of `rest`. Its count is 0
// at the end, and if it is damaged.
HybridRun TakeHybridRun(std::string_view& rest, int bits);

// The values of consecutive rows. Each Add appends `count` of them, and does
// not copy their bytes.
class NumberRuns : public EncodedValues {
 public:
  // So many bytes after those of packed indices must be readable.
  static constexpr size_t kPadding = 8;

  // A value takes 4 or 8 bytes.
  explicit NumberRuns(int64_t value_bytes) : value_bytes_(value_bytes) {}

  void AddPlain(const char* values, int64_t count);
  // These two take indices of `dictionary`, which is the same in all calls.
  void AddRepeated(std::string_view dictionary, uint32_t index, int64_t count);
  // The indices are those from number `first` on.
  void AddPacked(std::string_view dictionary, const char* indices, int bits,
                 int64_t first, int64_t count);
  // Keeps the memory that the runs point to.
  void Keep(std::shared_ptr<const void> memory);

  int64_t count() const { return runs_.empty() ? 0 : runs_.back().end; }
  absl::Status Decode(int64_t begin, int64_t end, char* out) const override;

 private:
  enum class Kind : uint8_t { kPlain, kRepeated, kPacked };
  struct Run {
    int64_t end;  // The number of values up to its end.
    const char* data;
    // The index that is repeated, or the number of the first packed one.
    int64_t first;
    Kind kind;
    int bits;
  };

  template <typename Word>
  bool DecodeWords(int64_t begin, int64_t end, Word* out) const;

  const int64_t value_bytes_;
  std::vector<Run> runs_;
  std::string_view dictionary_;
  std::vector<std::shared_ptr<const void>> memory_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_ARROW_MODULE_PARQUET_NUMBER_RUNS_H_
