#include "workspace/base/json.h"

#include <algorithm>
#include <charconv>
#include <system_error>

#include "workspace/base/errors.h"
#include "workspace/base/text.h"
#include "workspace/base/utf8.h"

namespace stoker::internal {
namespace {

void AppendUtf8Character(uint32_t code, std::string& out) {
  constexpr uint32_t kLeadBits[] = {0, 0xC0, 0xE0, 0xF0};
  const int more = (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) +
                   (code >= 0x10000 ? 1 : 0);
  out += static_cast<char>(kLeadBits[more] | code >> (6 * more));
  for (int i = more - 1; i >= 0; --i) {
    out += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
  }
}

// The characters with an escape of one letter, and those letters.
constexpr std::string_view kEscapedCharacters = "\"\\\b\f\n\r\t/";
constexpr std::string_view kEscapeLetters = "\"\\bfnrt/";

// Consumes JSON from the front of a text. After a call that returns false,
// rest() starts at the fault.
class JsonScanner {
 public:
  explicit JsonScanner(std::string_view text) : rest_(text) {}

  std::string_view rest() const { return rest_; }

  void SkipBlanks() {
    while (TakeOneOf(" \n\r\t")) {
    }
  }

  // Takes `punctuation`, and the blanks around it.
  bool TakeMark(std::string_view punctuation) {
    SkipBlanks();
    const bool taken = TakeOneOf(punctuation);
    SkipBlanks();
    return taken;
  }

  // NOLINTNEXTLINE(misc-no-recursion): `levels` bounds it.
  bool TakeValue(int levels = 128) {
    if (rest_.starts_with('"')) return TakeString(nullptr);
    const bool object = rest_.starts_with('{');
    if (!object && !rest_.starts_with('[')) {
      return Take("true") || Take("false") || Take("null") || TakeNumber();
    }
    if (levels == 0) return false;
    const std::string_view closing = object ? "}" : "]";
    TakeMark("{[");
    if (Take(closing)) return true;
    do {
      if (object && !(TakeString(nullptr) && TakeMark(":"))) return false;
      if (!TakeValue(levels - 1)) return false;
    } while (TakeMark(","));
    return Take(closing);
  }

  // Takes a string, and appends its characters to `out` unless that is null.
  bool TakeString(std::string* out) {
    if (!Take("\"")) return false;
    while (!Take("\"")) {
      if (uint32_t code = 0; Take("\\")) {
        if (!TakeEscape(code)) return false;
        if (out != nullptr) AppendUtf8Character(code, *out);
        continue;
      }
      if (rest_.empty() || static_cast<uint8_t>(rest_[0]) < ' ') return false;
      const size_t size = FirstUtf8Character(rest_).size;
      if (size == 0) return false;
      if (out != nullptr) out->append(rest_.substr(0, size));
      rest_.remove_prefix(size);
    }
    return true;
  }

 private:
  bool Take(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  bool TakeOneOf(std::string_view characters) {
    if (rest_.empty() || std::find(characters.begin(), characters.end(),
                                   rest_[0]) == characters.end()) {
      return false;
    }
    rest_.remove_prefix(1);
    return true;
  }

  bool TakeDigits() {
    const size_t before = rest_.size();
    while (TakeOneOf("0123456789")) {
    }
    return rest_.size() < before;
  }

  bool TakeNumber() {
    Take("-");
    if (!Take("0") && !TakeDigits()) return false;
    if (Take(".") && !TakeDigits()) return false;
    if (!TakeOneOf("eE")) return true;
    TakeOneOf("+-");
    return TakeDigits();
  }

  bool TakeUtf16Unit(uint32_t& unit) {
    if (!Take("u") || rest_.size() < 4) return false;
    const char* end = rest_.data() + 4;
    if (std::from_chars(rest_.data(), end, unit, 16).ptr != end) return false;
    rest_.remove_prefix(4);
    return true;
  }

  // Takes the rest of an escape, after its backslash.
  bool TakeEscape(uint32_t& code) {
    for (size_t i = 0; i < kEscapeLetters.size(); ++i) {
      code = static_cast<uint8_t>(kEscapedCharacters[i]);
      if (Take(kEscapeLetters.substr(i, 1))) return true;
    }
    if (!TakeUtf16Unit(code)) return false;
    if (code < 0xD800 || code > 0xDFFF) return true;
    uint32_t low = 0;
    if (code > 0xDBFF || !Take("\\") || !TakeUtf16Unit(low)) return false;
    code = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF);
    return low >= 0xDC00 && low <= 0xDFFF;
  }

  std::string_view rest_;
};

template <typename Number>
std::optional<Number> WholeTextAs(std::string_view text) {
  Number number = 0;
  const char* end = text.data() + text.size();
  const std::from_chars_result read = std::from_chars(text.data(), end, number);
  if (read.ec != std::errc() || read.ptr != end) return std::nullopt;
  return number;
}

}  // namespace

char* WriteJsonString(std::string_view text, char* out) {
  *out++ = '"';
  for (size_t size = 0; !text.empty(); text.remove_prefix(size)) {
    const auto byte = static_cast<uint8_t>(text[0]);
    size = 1;
    if (byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\') {
      *out++ = text[0];
    } else if (byte >= 0x80) {
      const size_t valid = FirstUtf8Character(text).size;
      out = valid > 0 ? std::copy_n(text.data(), valid, out)
                      : std::copy_n("\\ufffd", 6, out);
      size = std::max<size_t>(valid, 1);
    } else if (const size_t index = kEscapedCharacters.find(text[0]);
               index != std::string_view::npos) {
      *out++ = '\\';
      *out++ = kEscapeLetters[index];
    } else {
      out = std::copy_n(byte < 16 ? "\\u000" : "\\u001", 5, out);
      *out++ = "0123456789abcdef"[byte % 16];
    }
  }
  *out++ = '"';
  return out;
}

std::string JsonString(std::string_view text) {
  std::string json(MaxJsonStringSize(text.size()), '\0');
  json.resize(WriteJsonString(text, json.data()) - json.data());
  return json;
}

absl::StatusOr<JsonView> JsonView::Parse(std::string_view text) {
  JsonScanner scanner(text);
  scanner.SkipBlanks();
  std::string_view value = scanner.rest();
  if (scanner.TakeValue()) {
    value.remove_suffix(scanner.rest().size());
    scanner.SkipBlanks();
    if (scanner.rest().empty()) return JsonView(value);
  }
  return absl::DataLossError(Cat(
      "not valid JSON, after ", text.size() - scanner.rest().size(), " bytes"));
}

std::optional<std::string> JsonView::AsString() const {
  std::string value;
  if (!JsonScanner(text_).TakeString(&value)) return std::nullopt;
  return value;
}

std::optional<int64_t> JsonView::AsCount() const {
  return text_.front() == '-' ? std::nullopt : WholeTextAs<int64_t>(text_);
}

std::optional<double> JsonView::AsNumber() const {
  return WholeTextAs<double>(text_);
}

absl::Status JsonView::ForEach(
    absl::FunctionRef<absl::Status(const std::string& key, JsonView value)>
        visit) const {
  JsonScanner scanner(text_);
  if (!scanner.TakeMark("{[") || scanner.TakeMark("]}")) {
    return absl::OkStatus();
  }
  do {
    std::string key;
    if (is_object()) {
      scanner.TakeString(&key);
      scanner.TakeMark(":");
    }
    std::string_view value = scanner.rest();
    scanner.TakeValue();
    value.remove_suffix(scanner.rest().size());
    STOKER_RETURN_IF_ERROR(visit(key, JsonView(value)));
  } while (scanner.TakeMark(","));
  return absl::OkStatus();
}

JsonView JsonView::Member(std::string_view name) const {
  JsonView found("null");
  ForEach([&](const std::string& key, JsonView value) {
    if (is_object() && key == name) found = value;
    return absl::OkStatus();
  }).IgnoreError();
  return found;
}

}  // namespace stoker::internal
