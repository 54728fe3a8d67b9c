#include "data_workers/readers/formats/table/later_header.h"

#include <algorithm>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "data_workers/readers/formats/table/header_names.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// The weight of a byte that the header does not have.
constexpr uint8_t kForeignByte = 255;

// A name loses its "-" when it is made loose, and a number must not.
std::string ComparableName(std::string_view name) {
  std::string loose = LooksLikeNumber(name) ? "" : LooseName(name);
  return loose.empty() ? std::string(TrimBlanks(name)) : loose;
}

// Leaves out the empty cells at the end.
template <typename Cells>
std::vector<std::string> ComparableNames(const Cells& cells) {
  std::vector<std::string> names;
  names.reserve(cells.size());
  for (const auto& cell : cells) names.push_back(ComparableName(cell));
  while (!names.empty() && names.back().empty()) names.pop_back();
  return names;
}

// Whether each column has a whole number in some row unlike the header.
bool HasWholeNumbers(const TableLayout& layout, size_t width) {
  for (size_t i = 0; i < width; ++i) {
    if (std::ranges::none_of(layout.rows, [&](const auto& row) {
          int64_t value = 0;
          return i < row.size() && absl::SimpleAtoi(row[i], &value) &&
                 row != layout.names;
        })) {
      return false;
    }
  }
  return true;
}

absl::Status OtherColumnsError() {
  return InvalidArgument(
      "this is another header, whose columns differ from the first one's or "
      "have another order; split the file here, since separate files are "
      "matched by name");
}

}  // namespace

LaterHeader::LaterHeader(const TableLayout& layout)
    : dialect_(layout.dialect),
      names_(ComparableNames(layout.names)),
      has_words_(!std::ranges::all_of(names_, LooksLikeNumber)),
      line_(layout.header_line) {
  may_be_data_ = !has_words_ && HasWholeNumbers(layout, names_.size());
  weights_.fill(kForeignByte);
  // A letter beyond ASCII counts once, at its first byte.
  constexpr int kFirstLead = 0xC0;
  const bool is_ascii =
      std::ranges::all_of(layout.header_row, absl::ascii_isascii);
  for (int byte = 0x80; byte < 0x100 && !is_ascii; ++byte) {
    weights_[byte] = byte < kFirstLead ? 0 : 1;
  }
  for (const uint8_t byte : layout.header_row) {
    if (!absl::ascii_isascii(byte)) continue;
    const uint8_t lower = absl::ascii_tolower(byte);
    weights_[lower] =
        weights_[static_cast<uint8_t>(absl::ascii_toupper(byte))] = lower;
  }
  for (const uint8_t byte : dialect_.Fillers()) weights_[byte] = 0;
  for (const uint8_t byte : layout.header_row) weight_ += weights_[byte];
}

bool LaterHeader::MayBe(std::string_view row) const {
  if (names_.empty()) return false;
  size_t sum = 0;
  for (const uint8_t byte : WithoutUtf8Mark(row)) {
    const uint8_t weight = weights_[byte];
    sum += weight;
    if (weight == kForeignByte || sum > weight_) return false;
  }
  return sum == weight_;
}

absl::StatusOr<bool> LaterHeader::Is(std::string_view row) const {
  ByteArena arena(row.size());
  std::vector<std::string_view> fields;
  if (!dialect_.Split(WithoutUtf8Mark(row), arena, fields).ok()) return false;
  if (dialect_.quote == 0) {
    for (std::string_view& field : fields) {
      if (IsInQuotes(field)) field = field.substr(1, field.size() - 2);
    }
  }
  std::vector<std::string> names = ComparableNames(fields);
  const std::string as_data =
      Cat("If it is data, name all fields in columns, and set header=false and "
          "skip_rows=",
          line_);
  if (names == names_) {
    if (!may_be_data_) return true;
    return InvalidArgument("this row may be data, or the header again. ",
                           as_data, "; if not, split the file here");
  }
  if (!has_words_ || names.size() != names_.size()) return false;
  std::vector<std::string> first = names_;
  std::ranges::sort(first);
  std::ranges::sort(names);
  if (names != first) return false;
  return InvalidArgument(OtherColumnsError().message(), ". ", as_data);
}

absl::Status LaterHeader::CheckBadRecord(
    std::span<const std::string_view> fields) const {
  if (names_.empty() || fields.size() < names_.size() ||
      std::ranges::any_of(fields, LooksLikeNumber)) {
    return absl::OkStatus();
  }
  const std::vector<std::string> names = ComparableNames(fields);
  const std::set<std::string_view> known(names_.begin(), names_.end());
  size_t matches = 0;
  bool has_moved = false;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty() || !known.contains(names[i])) continue;
    ++matches;
    has_moved = has_moved || i >= names_.size() || names[i] != names_[i];
  }
  return has_moved && 2 * matches >= names_.size()
             ? FaultOfFile(OtherColumnsError())
             : absl::OkStatus();
}

}  // namespace stoker::internal
