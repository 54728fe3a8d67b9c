#include "workspace/base/printable.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include <absl/strings/escaping.h>

#include "workspace/base/text.h"
#include "workspace/base/utf8.h"

namespace stoker::internal {
namespace {

bool IsPrintableCode(uint32_t code) {
  constexpr std::pair<uint32_t, uint32_t> kEscaped[] = {
      {0x00, 0x1F},      // Controls.
      {0x7F, 0x9F},      // More controls; 0x9B opens an escape sequence.
      {0x2028, 0x202E},  // Line breaks, and overrides of the text's direction.
      {0x2066, 0x2069},  // Isolates of the text's direction.
      {0xFFFE, 0xFFFF},  // Not allowed in XML, and so in SVG.
  };
  return std::ranges::none_of(kEscaped, [code](const auto& range) {
    return code >= range.first && code <= range.second;
  });
}

std::string EscapeUnprintable(std::string_view text, bool keep_newlines) {
  std::string printable;
  while (!text.empty()) {
    const Utf8Character next = FirstUtf8Character(text);
    const std::string_view bytes =
        text.substr(0, std::max<size_t>(next.size, 1));
    if ((next.size > 0 && IsPrintableCode(next.code)) ||
        (keep_newlines && bytes == "\n")) {
      printable += bytes;
    } else {
      printable += absl::CEscape(ToAbsl(bytes));
    }
    text.remove_prefix(bytes.size());
  }
  return printable;
}

}  // namespace

std::string Printable(std::string_view text) {
  return EscapeUnprintable(text, /*keep_newlines=*/false);
}

std::string PrintableLines(std::string_view text) {
  return EscapeUnprintable(text, /*keep_newlines=*/true);
}

}  // namespace stoker::internal
