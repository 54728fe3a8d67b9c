#include "data_workers/readers/arrow_module/parquet/number_runs.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "workspace/base/varint.h"

namespace stoker::internal {
namespace {

static_assert(std::endian::native == std::endian::little);

template <typename Word>
Word WordAt(const char* bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof(word));
  return word;
}

template <typename Word>
bool LookUpIndex(std::string_view dictionary, uint64_t index, Word& out) {
  if (index >= dictionary.size() / sizeof(Word)) [[unlikely]] {
    return false;
  }
  out = WordAt<Word>(dictionary.data() + index * sizeof(Word));
  return true;
}

template <uint64_t kBits>
uint64_t PackedIndex(const char* packed, uint64_t number) {
  const uint64_t bit = number * kBits;
  return (WordAt<uint64_t>(packed + bit / 8) >> bit % 8) &
         ((uint64_t{1} << kBits) - 1);
}

// Looks up the packed indices from number `next` up to `end`. Eight of them
// take whole bytes, so within such a group all shifts are constants.
template <typename Word, uint64_t kBits>
bool LookUpPacked(std::string_view dictionary, const char* packed,
                  uint64_t next, uint64_t end, Word* out) {
  constexpr uint64_t kBytesAhead = 4096;
  while (next < end) {
    for (; next % 8 == 0 && next + 8 <= end; next += 8, out += 8) {
      const char* const group = packed + next / 8 * kBits;
      // Where most values are new, the indices mostly rise by one.
      __builtin_prefetch(group + kBytesAhead);
      __builtin_prefetch(dictionary.data() + kBytesAhead +
                         PackedIndex<kBits>(group, 0) * sizeof(Word));
      std::array<Word, 8> values;
#pragma GCC unroll 8
      for (uint64_t i = 0; i < 8; ++i) {
        if (!LookUpIndex(dictionary, PackedIndex<kBits>(group, i), values[i]))
          return false;
      }
#pragma GCC unroll 8
      for (uint64_t i = 0; i < 8; ++i) out[i] = values[i];
    }
    if (next < end &&
        !LookUpIndex(dictionary, PackedIndex<kBits>(packed, next++), *out++))
      return false;
  }
  return true;
}

// LookUpPacked for each number of bits.
template <typename Word, size_t... kBits>
constexpr auto PackedLookUps(std::index_sequence<kBits...> /*bits*/) {
  return std::array{&LookUpPacked<Word, kBits>...};
}

}  // namespace

HybridRun TakeHybridRun(std::string_view& rest, int bits) {
  uint64_t header = 0;
  if (!TakeVarint(rest, header) || header > UINT32_MAX) return {};
  HybridRun run{.count = static_cast<int64_t>(header / 2)};
  int64_t bytes = (bits + 7) / 8;
  if (header % 2 == 1) {
    // Some writers leave out the padding of the last group of eight.
    bytes = std::min(run.count * bits, std::ssize(rest));
    run.count = bits == 0 ? run.count * 8 : bytes * 8 / bits;
    run.packed = rest.data();
  } else if (bytes <= std::ssize(rest)) {
    std::memcpy(&run.value, rest.data(), bytes);
  } else {
    return {};
  }
  rest.remove_prefix(bytes);
  return run;
}

void NumberRuns::AddPlain(const char* values, int64_t count) {
  runs_.push_back({this->count() + count, values, 0, Kind::kPlain});
}

void NumberRuns::AddRepeated(std::string_view dictionary, uint32_t index,
                             int64_t count) {
  dictionary_ = dictionary;
  runs_.push_back({this->count() + count, nullptr, index, Kind::kRepeated});
}

void NumberRuns::AddPacked(std::string_view dictionary, const char* indices,
                           int bits, int64_t first, int64_t count) {
  dictionary_ = dictionary;
  runs_.push_back({this->count() + count, indices, first, Kind::kPacked, bits});
}

void NumberRuns::Keep(std::shared_ptr<const void> memory) {
  memory_.push_back(std::move(memory));
}

absl::Status NumberRuns::Decode(int64_t begin, int64_t end, char* out) const {
  if (value_bytes_ == 4
          ? DecodeWords(begin, end, reinterpret_cast<uint32_t*>(out))
          : DecodeWords(begin, end, reinterpret_cast<uint64_t*>(out))) {
    return absl::OkStatus();
  }
  return absl::DataLossError(
      "a page refers to a value that its dictionary lacks");
}

template <typename Word>
bool NumberRuns::DecodeWords(int64_t begin, int64_t end, Word* out) const {
  static constexpr auto kLookUps =
      PackedLookUps<Word>(std::make_index_sequence<33>());
  for (auto run = std::ranges::upper_bound(runs_, begin, {}, &Run::end);
       begin < end; ++run) {
    const int64_t skipped = begin - (run == runs_.begin() ? 0 : run[-1].end);
    const int64_t count = std::min(run->end, end) - begin;
    if (run->kind == Kind::kPlain) {
      std::memcpy(out, run->data + skipped * sizeof(Word),
                  count * sizeof(Word));
    } else if (run->kind == Kind::kRepeated) {
      Word value = 0;
      if (!LookUpIndex(dictionary_, run->first, value)) return false;
      std::fill_n(out, count, value);
    } else if (const int64_t first = run->first + skipped; !kLookUps[run->bits](
                   dictionary_, run->data, first, first + count, out)) {
      return false;
    }
    begin += count;
    out += count;
  }
  return true;
}

}  // namespace stoker::internal
