#include "data_workers/readers/storage/encoding.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

class ConvertedBytes : public ByteStream {
 public:
  ConvertedBytes(ByteStreamPtr source, std::string encoding, iconv_t converter)
      : input_(std::move(source)),
        encoding_(std::move(encoding)),
        converter_(converter) {}
  ~ConvertedBytes() override { iconv_close(converter_); }

 private:
  absl::StatusOr<size_t> ReadSome(std::span<char> out) override {
    while (given_ == text_.size()) {
      constexpr size_t kLongestCharacter = 16;
      STOKER_RETURN_IF_ERROR(input_.Want(kLongestCharacter));
      const bool at_end = input_.bytes().empty();
      STOKER_RETURN_IF_ERROR(Convert());
      if (at_end && text_.empty()) return 0;
    }
    const size_t count = text_.copy(out.data(), out.size(), given_);
    given_ += count;
    return count;
  }

  // Converts the next part of the input into `text_`. At the end it flushes
  // iconv, since some encodings hold a letter back until they see whether an
  // accent follows.
  absl::Status Convert() {
    text_.resize(kStreamStepBytes);
    char* from = input_.bytes().data();
    size_t unread = input_.bytes().size();
    char* to = text_.data();
    size_t room = text_.size();
    const bool at_end = unread == 0;
    iconv(converter_, at_end ? nullptr : &from, &unread, &to, &room);
    const bool incomplete = errno == EINVAL;
    const size_t used = input_.bytes().size() - unread;
    text_.resize(text_.size() - room);
    given_ = 0;
    input_.Consume(used);
    offset_ += used;
    if (used > 0 || at_end) return absl::OkStatus();
    return absl::DataLossError(
        incomplete ? Cat("the ", encoding_, " text is cut short")
                   : Cat("byte ", offset_, " is not valid ", encoding_));
  }

  InputWindow input_;
  const std::string encoding_;
  iconv_t converter_;
  size_t offset_ = 0;
  std::string text_;
  size_t given_ = 0;
};

class HeldBytes : public ByteStream {
 public:
  explicit HeldBytes(std::string bytes) : bytes_(std::move(bytes)) {}

 private:
  absl::StatusOr<size_t> ReadSome(std::span<char> out) override {
    const size_t count = bytes_.copy(out.data(), out.size(), given_);
    given_ += count;
    return count;
  }

  const std::string bytes_;
  size_t given_ = 0;
};

// U+0A00, which is no character.
constexpr std::string_view kSwappedLineBreak = "\xE0\xA8\x80";

// UTF-16 without a line break need have no zero in what seems its first line.
// But each letter of Cyrillic, Arabic, Thai or an Indic script has the byte of
// a control character.
bool MayBeOneWideLine(std::string_view text) {
  constexpr size_t kInspectedBytes = 256;
  if (text.size() % 2 != 0 || text.ends_with('\n') || text.ends_with('\r')) {
    return false;
  }
  const bool is_short = text.size() <= kInspectedBytes;
  text = text.substr(0, kInspectedBytes);
  const size_t controls = std::ranges::count_if(text, [](char byte) {
    // Text has these as delimiters, colours and end marks.
    constexpr std::string_view kUsual = "\x01\t\n\f\r\x1a\x1b\x1c\x1d\x1e\x1f";
    return static_cast<uint8_t>(byte) < ' ' &&
           kUsual.find(byte) == std::string_view::npos;
  });
  if (controls > 0 && (is_short ? 8 : 3) * controls >= text.size()) return true;
  // Devanagari and Bengali have the byte of a tab.
  const auto has_tabs_from = [text](size_t at) {
    while (at < text.size() && text[at] == '\t') at += 2;
    return at >= text.size();
  };
  return text.size() > 2 && text.find("\t\t") == std::string_view::npos &&
         (has_tabs_from(0) || has_tabs_from(1));
}

}  // namespace

absl::StatusOr<std::string> EncodingOf(std::string_view start,
                                       const std::string& stated) {
  using std::string_view_literals::operator""sv;
  // UTF-32LE's mark starts with UTF-16LE's, so it comes first.
  constexpr std::pair<std::string_view, const char*> kMarks[] = {
      {kUtf8Mark, ""},
      {"\xFF\xFE\0\0"sv, "UTF-32LE"},
      {"\0\0\xFE\xFF"sv, "UTF-32BE"},
      {"\xFF\xFE", "UTF-16LE"},
      {"\xFE\xFF", "UTF-16BE"}};
  for (const auto& [mark, encoding] : kMarks) {
    if (start.starts_with(mark)) return encoding;
  }
  const std::string name =
      absl::StrReplaceAll(absl::AsciiStrToLower(stated), {{"-", ""}});
  // Without a mark, iconv would assume this host's byte order, and silently
  // garble text in the other one.
  if ((name == "utf16" || name == "utf32") && !start.empty()) {
    return InvalidArgument(
        "it has no byte-order mark, so its encoding must be stated as ", stated,
        "le or ", stated, "be");
  }
  return name == "utf8" ? "" : stated;
}

absl::StatusOr<ByteStreamPtr> ConvertedToUtf8(ByteStreamPtr text,
                                              const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return InvalidArgument("the encoding ", Quoted(encoding),
                           " is unknown; `iconv -l` lists the known ones");
  }
  return std::make_unique<ConvertedBytes>(std::move(text), encoding, converter);
}

absl::Status CheckIsText(std::string_view text, const std::string& stated,
                         std::string_view advice) {
  using std::string_view_literals::operator""sv;
  const auto has = [text](std::string_view bytes) {
    return text.find(bytes) != std::string_view::npos;
  };
  if (!stated.empty() && !has("\n") && has(kSwappedLineBreak)) {
    return InvalidArgument("it is not ", stated,
                           ", but has the other byte order");
  }
  if (has("\0"sv) && text.find('\0') < text.find_first_of("\r\n")) {
    return InvalidArgument(
        "line 1 has a zero byte, so it is not text, or its encoding is UTF-16 "
        "or "
        "UTF-32 without a byte-order mark; ",
        advice);
  }
  if (!stated.empty() || text.starts_with(kUtf8Mark)) return absl::OkStatus();
  if (MayBeOneWideLine(text)) {
    return InvalidArgument(
        "it has control characters and no final line break, so its encoding "
        "may be UTF-16 without a byte-order mark, rather than utf-8; ",
        advice);
  }
  // Letters such as U+4E0A hold the byte of a line break, so the first line may
  // seem to end before any zero.
  if (!has("\0"sv) ||
      std::ranges::none_of(std::array{"\n\0"sv, "\0\n"sv, "\r\0"sv, "\0\r"sv},
                           has)) {
    return absl::OkStatus();
  }
  return InvalidArgument(
      "a line break has a zero byte beside it, so its encoding may be UTF-16 "
      "or "
      "UTF-32 without a byte-order mark, rather than utf-8; ",
      advice);
}

absl::StatusOr<std::string> DecodeText(std::string bytes,
                                       const std::string& stated,
                                       std::string_view advice) {
  STOKER_ASSIGN_OR_RETURN(const std::string encoding,
                          EncodingOf(bytes, stated));
  std::string text;
  if (encoding.empty()) {
    text = std::move(bytes);
  } else {
    STOKER_ASSIGN_OR_RETURN(
        const ByteStreamPtr stream,
        ConvertedToUtf8(std::make_unique<HeldBytes>(std::move(bytes)),
                        encoding));
    STOKER_RETURN_IF_ERROR(stream->ReadUpTo(text.max_size(), text));
  }
  STOKER_RETURN_IF_ERROR(CheckIsText(text, stated, advice));
  text.erase(0, text.size() - WithoutUtf8Mark(text).size());
  return text;
}

}  // namespace stoker::internal
