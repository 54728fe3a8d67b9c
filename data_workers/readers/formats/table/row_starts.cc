#include "data_workers/readers/formats/table/row_starts.h"

#include <absl/strings/ascii.h>

#include "data_workers/readers/storage/encoding.h"

namespace stoker::internal {

RowStarts::RowStarts(const Dialect& dialect) : fillers_(dialect.Fillers()) {
  for (const char filler : fillers_) filler_bits_ |= BitOf(filler);
  for (const char filler : fillers_) seconds_[ClassOf(filler)] = filler_bits_;
  seconds_[ClassOf(kUtf8Mark[0])] |= BitOf(kUtf8Mark[1]);
}

void RowStarts::Add(std::string_view word) {
  const size_t start = word.find_first_not_of(fillers_);
  if (start == std::string_view::npos) return;
  const auto add = [this](char first, uint64_t seconds) {
    seconds_[ClassOf(first)] |= seconds;
    for (const char filler : fillers_)
      seconds_[ClassOf(filler)] |= BitOf(first);
  };
  if (!absl::ascii_isascii(word[start])) {
    // The other case of such a letter may start with the neighbouring byte.
    add(word[start], UINT64_MAX);
    add(static_cast<char>(word[start] ^ 1), UINT64_MAX);
    return;
  }
  const size_t next = word.find_first_not_of(fillers_, start + 1);
  add(word[start],
      filler_bits_ | (next == std::string_view::npos ? 0 : BitOf(word[next])));
}

}  // namespace stoker::internal
