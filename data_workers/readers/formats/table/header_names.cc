#include "data_workers/readers/formats/table/header_names.h"

#include <utf8proc.h>

#include <cstdlib>
#include <memory>
#include <new>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include "data_workers/readers/columns/numbers.h"
#include "workspace/base/text.h"

namespace stoker::internal {

std::string LooseName(std::string_view name) {
  utf8proc_uint8_t* folded = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(name.data()), std::ssize(name),
      &folded,
      static_cast<utf8proc_option_t>(UTF8PROC_CASEFOLD | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, void (*)(void*)> owner(folded, std::free);
  if (size == UTF8PROC_ERROR_NOMEM) throw std::bad_alloc();
  if (size <= 0) return "";
  std::string loose = absl::StrReplaceAll(std::string(folded, folded + size),
                                          {{ToAbsl(kNoBreakSpace), ""}});
  std::erase_if(loose, [](char letter) {
    return absl::ascii_isspace(letter) || letter == '_' || letter == '-';
  });
  return loose;
}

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
