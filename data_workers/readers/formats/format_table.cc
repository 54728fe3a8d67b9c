#include "data_workers/readers/formats/format_table.h"

#include <algorithm>

#include "stoker/reader.h"
#include "stoker_all_formats.h"
#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"

namespace stoker {
namespace internal {

const std::vector<Format>& AllFormats() {
  static const std::vector<Format>* const formats = [] {
    auto* all = new std::vector<Format>(CollectFormats());
    std::ranges::sort(*all, {}, &Format::name);
    return all;
  }();
  return *formats;
}

absl::StatusOr<const Format*> FindFormat(std::string_view name) {
  const auto found = std::ranges::find(AllFormats(), name, &Format::name);
  if (found != AllFormats().end()) return &*found;
  const std::vector<std::string> names = ReaderFormats();
  return InvalidArgument("there is no format ", Quoted(name),
                         SuggestionOrStop(name, names), " The formats are ",
                         QuotedList(names));
}

const Format* FormatOfExtension(std::string_view extension) {
  for (const Format& format : AllFormats()) {
    if (std::ranges::count(format.extensions, extension) > 0) return &format;
  }
  return nullptr;
}

bool StartsWithLengthOfFormat(std::string_view head) {
  return std::ranges::any_of(AllFormats(), [head](const Format& format) {
    return format.starts_with_length && format.probe(head) != Likeness::kNone;
  });
}

}  // namespace internal

std::vector<std::string> ReaderFormats() {
  std::vector<std::string> names;
  for (const internal::Format& format : internal::AllFormats()) {
    names.emplace_back(format.name);
  }
  return names;
}

}  // namespace stoker
