#include "data_workers/readers/formats/table/header_names.h"

#include <clocale>
#include <cwctype>
#include <string_view>

#include <absl/strings/ascii.h>

#include "data_workers/readers/columns/numbers.h"

namespace stoker::internal {
namespace {

// Letters of one and two bytes, which are nearly all that have a case, become
// small ones.
std::string LooseName(std::string_view name) {
  static locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  std::string loose;
  for (size_t i = 0; i < name.size(); ++i) {
    const auto byte = static_cast<uint8_t>(name[i]);
    if ((byte & 0xe0) == 0xc0 && i + 1 < name.size()) {
      wint_t code = (byte & 0x1fU) << 6 | (name[++i] & 0x3fU);
      if (unicode != nullptr) code = towlower_l(code, unicode);
      if (code == 0xa0) continue;  // The no-break space.
      loose += {static_cast<char>(0xc0 | code >> 6),
                static_cast<char>(0x80 | (code & 0x3f))};
    } else if (!absl::ascii_isspace(byte) && byte != '_' && byte != '-') {
      loose += absl::ascii_tolower(byte);
    }
  }
  return loose;
}

}  // namespace

HeaderNames::HeaderNames(const std::vector<std::string>& names) {
  for (int i = 0; i < std::ssize(names); ++i) {
    exact_[std::string(TrimBlanks(names[i]))].push_back(i);
    loose_[LooseName(names[i])].push_back(i);
  }
  loose_.erase("");
}

std::vector<int> HeaderNames::Find(const Column& column) const {
  for (const std::string& field : column.fields) {
    if (const auto found = exact_.find(field); found != exact_.end()) {
      return found->second;
    }
    if (const auto found = loose_.find(LooseName(field));
        found != loose_.end()) {
      return found->second;
    }
  }
  return {};
}

const Column* HeaderNames::FirstAbsent(
    const std::vector<Column>& columns) const {
  for (const Column& column : columns) {
    if (Find(column).empty()) return &column;
  }
  return nullptr;
}

}  // namespace stoker::internal
