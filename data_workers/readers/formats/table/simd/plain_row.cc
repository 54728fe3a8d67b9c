#include "data_workers/readers/formats/table/simd/plain_row.h"

#include <algorithm>
#include <bit>
#include <cstdint>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "data_workers/readers/formats/table/simd/plain_row.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace stoker::internal::HWY_NAMESPACE {

static_assert(std::endian::native == std::endian::little);

RowTraits SplitPlainRowKernel(std::string_view row, char delimiter, char quote,
                              std::vector<std::string_view>& fields) {
  namespace hn = hwy::HWY_NAMESPACE;
  // Wider vectors slow some processors' clocks, for all the code around them.
  constexpr hn::CappedTag<uint8_t, 32> kTag;
  constexpr size_t kLanes = hn::MaxLanes(kTag);
  constexpr size_t kStep = 2 * kLanes;
  const auto* bytes = reinterpret_cast<const uint8_t*>(row.data());
  uint8_t padded[kStep];
  if (row.size() < kStep) {
    char plain = 0;
    while (plain == delimiter || plain == quote) ++plain;
    std::fill_n(padded, kStep, plain);
    std::copy_n(bytes, row.size(), padded);
    bytes = padded;
  }
  const size_t last_step = HWY_MAX(row.size(), kStep) - kStep;
  const auto delimiters = hn::Set(kTag, static_cast<uint8_t>(delimiter));
  const auto quotes = hn::Set(kTag, static_cast<uint8_t>(quote));
  const auto zero = hn::Zero(kTag);
  auto all_bits = zero;
  bool has_quote = false;
  size_t begin = 0;
  fields.clear();
  for (size_t at = 0; at < row.size(); at += kStep) {
    // The last step overlaps the one before it.
    const size_t from = HWY_MIN(at, last_step);
    const auto low = hn::LoadU(kTag, bytes + from);
    const auto high = hn::LoadU(kTag, bytes + from + kLanes);
    all_bits = hn::Or(all_bits, hn::Or(low, high));
    // A lane of these vectors is zero where either half has a quote, or a
    // delimiter.
    const auto quoted = hn::Min(hn::Xor(low, quotes), hn::Xor(high, quotes));
    const auto parted =
        hn::Min(hn::Xor(low, delimiters), hn::Xor(high, delimiters));
    if (hn::AllFalse(kTag, hn::Eq(hn::Min(quoted, parted), zero))) continue;

    has_quote |= !hn::AllFalse(kTag, hn::Eq(quoted, zero));
    uint64_t halves[2] = {};
    hn::StoreMaskBits(kTag, hn::Eq(low, delimiters),
                      reinterpret_cast<uint8_t*>(&halves[0]));
    hn::StoreMaskBits(kTag, hn::Eq(high, delimiters),
                      reinterpret_cast<uint8_t*>(&halves[1]));
    uint64_t found = (halves[0] | halves[1] << kLanes) >> (at - from);
    for (; found != 0; found &= found - 1) {
      const size_t end = at + std::countr_zero(found);
      fields.emplace_back(row.data() + begin, end - begin);
      begin = end + 1;
    }
  }
  fields.emplace_back(row.data() + begin, row.size() - begin);
  return {hn::AllFalse(kTag, hn::TestBit(all_bits, hn::Set(kTag, 0x80))),
          has_quote};
}

}  // namespace stoker::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::internal {

HWY_EXPORT(SplitPlainRowKernel);
RowTraits SplitPlainRow(std::string_view row, char delimiter, char quote,
                        std::vector<std::string_view>& fields) {
  const auto kernel = HWY_DYNAMIC_DISPATCH(SplitPlainRowKernel);
  return kernel(row, delimiter, quote, fields);
}

}  // namespace stoker::internal
#endif
