#include <algorithm>
#include <limits>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/storage/encoding.h"
#include "data_workers/readers/storage/remote/retries.h"
#include "data_workers/readers/storage/remote/secrets.h"
#include "data_workers/readers/storage/stand_ins.h"
#include "stoker/random.h"
#include "stoker/sequences.h"
#include "workspace/base/errors.h"
#include "workspace/base/json.h"
#include "workspace/base/utf8.h"

namespace stoker {

struct Vocabulary::Table {
  // Returns the token's earlier id, if it has one.
  std::optional<int64_t> Add(std::string_view token, int64_t id) {
    const auto [entry, is_new] = ids.try_emplace(std::string(token), id);
    size = std::max(size, id + 1);
    uses_zero = uses_zero || id == 0;
    fingerprint += HashBytes(token, id);
    return is_new ? std::nullopt : std::optional(entry->second);
  }

  absl::Status AddJson(std::string_view text);
  absl::Status AddLines(std::string_view text);

  absl::flat_hash_map<std::string, int64_t> ids;
  int64_t size = 0;
  bool uses_zero = false;
  uint64_t fingerprint = 0;  // A sum, so the order in a file does not count.
};

namespace internal {
namespace {

constexpr std::string_view kVocabularyEncodingAdvice =
    "save it as UTF-8, or name its encoding with the option vocab_encoding";

// The file's content, decompressed. The caller names the file.
absl::StatusOr<std::string> ReadVocabularyFile(
    std::shared_ptr<const FileSystem> file_system, const std::string& path) {
  constexpr int64_t kMaxBytes = int64_t{1} << 31;
  if (!file_system->IsLocal(path)) {
    file_system =
        WithRetries(std::move(file_system),
                    Context::Create({.timeline_from_environment = false}));
  }
  STOKER_ASSIGN_OR_RETURN(const FileInfo info, file_system->Stat(path));
  if (info.is_folder) return InvalidArgument("it is a folder");
  if (info.size <= kMaxBytes) {
    const FileSet files({std::move(file_system)}, {{path, info}}, 1);
    STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream, OpenBytes(files, 0));
    std::string bytes;
    STOKER_RETURN_IF_ERROR(stream->ReadUpTo(kMaxBytes + 1, bytes));
    STOKER_RETURN_IF_ERROR(CheckNotStandIn(bytes));
    if (std::ssize(bytes) <= kMaxBytes) return bytes;
  }
  return InvalidArgument("it holds more than the limit of ",
                         FormatBytes(static_cast<double>(kMaxBytes)));
}

std::string_view WithoutSpaceAround(std::string_view text) {
  return FromAbsl(absl::StripAsciiWhitespace(ToAbsl(text)));
}

// "{" and "[" are tokens too, so it takes more than the first character.
bool IsJsonVocabulary(std::string_view text) {
  const std::string_view body = WithoutSpaceAround(text);
  if (body.starts_with('[')) return JsonView::Parse(body).ok();
  return body.starts_with('{') &&
         WithoutSpaceAround(body.substr(1)).starts_with('"') &&
         (body.find("\":") != std::string_view::npos ||
          body.find("\" :") != std::string_view::npos);
}

// Such a line shows a JSON object whose start is hidden by a comment or a code
// fence.
bool LooksLikeJsonMember(std::string_view line) {
  return line.starts_with("{\"")
             ? line.find("\":", 2) != std::string_view::npos
             : line.starts_with('"') &&
                   line.find("\": ", 1) != std::string_view::npos;
}

// Such a line shows a JSON array that a stray comma, a comment or Python's
// quotes have spoilt. Real tokens such as `["` and `",` are too short to match.
bool LooksLikeJsonElements(const std::vector<std::string_view>& lines,
                           size_t index) {
  std::string_view line = lines[index];
  size_t start = index;
  if (line.starts_with('[')) {
    line = WithoutSpaceAround(line.substr(1));
  } else if (index == 0 || lines[--start] != "[") {
    return false;
  }
  return (line.starts_with('"') &&
          line.find("\",", 2) != std::string_view::npos) ||
         (start == 0 && line.starts_with('\'') &&
          line.find("',", 2) != std::string_view::npos);
}

// Whether the lines are like "the 1234": different words, each with a number.
// The first may be a header.
bool HasColumnOfNumbers(const std::vector<std::string_view>& lines) {
  constexpr std::string_view kSeparators = " ,;|";
  absl::flat_hash_set<absl::string_view> words;
  for (size_t i = 1; i < lines.size(); ++i) {
    const size_t gap = lines[i].find_last_not_of("0123456789");
    if (gap == std::string_view::npos || gap + 1 == lines[i].size() ||
        kSeparators.find(lines[i][gap]) == std::string_view::npos ||
        !words.insert(ToAbsl(lines[i].substr(0, gap))).second) {
      return false;
    }
  }
  return words.size() > 1;
}

}  // namespace
}  // namespace internal

absl::Status Vocabulary::Table::AddJson(std::string_view text) {
  STOKER_ASSIGN_OR_RETURN(const internal::JsonView json,
                          internal::JsonView::Parse(text));
  return json.ForEach([&](const std::string& key, internal::JsonView value) {
    const std::optional<std::string> listed = value.AsString();
    if (json.is_array() && !listed.has_value()) {
      return internal::InvalidArgument("element ", size, " is not a string");
    }
    const std::string token = json.is_array() ? listed.value_or("") : key;
    const std::optional<int64_t> id = json.is_array() ? size : value.AsCount();
    if (!id.has_value() || *id == std::numeric_limits<int64_t>::max()) {
      return internal::InvalidArgument("the id of ", internal::Quoted(token),
                                       " must be a whole number from 0 on");
    }
    if (!Add(token, *id).has_value()) return absl::OkStatus();
    return internal::InvalidArgument(internal::Quoted(token), " comes twice");
  });
}

// Refuses any line that would make the ids ambiguous.
absl::Status Vocabulary::Table::AddLines(std::string_view text) {
  constexpr std::string_view kOneColumn =
      "; a vocabulary has a token a line and no other column, or is a JSON "
      "object of tokens and ids";
  const std::string plain = absl::StrReplaceAll(
      internal::ToAbsl(text), {{"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}});
  std::vector<std::string_view> lines;
  for (const absl::string_view line : absl::StrSplit(plain, '\n')) {
    lines.push_back(internal::WithoutSpaceAround(internal::FromAbsl(line)));
  }
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  if (internal::HasColumnOfNumbers(lines)) {
    return internal::InvalidArgument("its lines end in numbers, as in ",
                                     internal::Quoted(lines[1]), kOneColumn);
  }
  for (int64_t id = 0; id < std::ssize(lines); ++id) {
    const std::string_view token = lines[id];
    const auto refuse = [id](const auto&... why) {
      return internal::InvalidArgument("line ", id + 1, why...);
    };
    if (token.empty()) {
      return refuse(
          " is blank, which leaves the later ids in doubt; remove "
          "it, or put a token there");
    }
    if (!internal::IsValidUtf8(token)) {
      return refuse(" is not UTF-8; ", internal::kVocabularyEncodingAdvice);
    }
    if (internal::LooksLikeJsonMember(token)) {
      return refuse(" looks like JSON, but the file does not start as JSON");
    }
    if (internal::LooksLikeJsonElements(lines, id)) {
      return refuse(" looks like a JSON array, but the file is not valid JSON");
    }
    if (token.find('\t') != std::string_view::npos) {
      return refuse(" has a tab", kOneColumn);
    }
    if (const std::optional<int64_t> earlier = Add(token, id)) {
      return refuse(" repeats ", internal::Quoted(token), " from line ",
                    *earlier + 1);
    }
  }
  return absl::OkStatus();
}

Vocabulary::Vocabulary(std::shared_ptr<const Table> table)
    : table_(std::move(table)) {}

absl::StatusOr<Vocabulary> Vocabulary::FromTokens(
    const std::vector<std::string>& tokens) {
  auto table = std::make_shared<Table>();
  STOKER_RETURN_IF_ERROR(internal::CallCatching([&] {
    for (const std::string& token : tokens) {
      if (table->Add(token, table->size).has_value()) {
        return internal::InvalidArgument(internal::Quoted(token),
                                         " comes twice");
      }
    }
    return absl::OkStatus();
  }));
  return Vocabulary(std::move(table));
}

absl::StatusOr<Vocabulary> Vocabulary::Parse(std::string_view text) {
  text = internal::WithoutUtf8Mark(text);
  auto table = std::make_shared<Table>();
  STOKER_RETURN_IF_ERROR(internal::CallCatching([&] {
    return internal::IsJsonVocabulary(text) ? table->AddJson(text)
                                            : table->AddLines(text);
  }));
  if (table->size == 0) return internal::InvalidArgument("it has no token");
  return Vocabulary(std::move(table));
}

absl::StatusOr<Vocabulary> Vocabulary::Load(
    const std::string& path, std::shared_ptr<const FileSystem> file_system,
    const std::string& encoding) {
  std::string text;
  const absl::Status read = internal::CallCatching([&]() -> absl::Status {
    STOKER_ASSIGN_OR_RETURN(
        text, internal::ReadVocabularyFile(std::move(file_system), path));
    STOKER_ASSIGN_OR_RETURN(
        text, internal::DecodeText(std::move(text), encoding,
                                   internal::kVocabularyEncodingAdvice));
    return absl::OkStatus();
  });
  absl::StatusOr<Vocabulary> vocabulary = read.ok() ? Parse(text) : read;
  if (!vocabulary.ok())
    return internal::Annotate(vocabulary.status(),
                              internal::WithoutSecrets(path));
  return vocabulary;
}

int64_t Vocabulary::size() const { return table_->size; }

std::optional<int64_t> Vocabulary::padding_id() const {
  // Real words or pieces may be spelt like these, but would not come first.
  constexpr std::string_view kPaddingIfFirst[] = {"", "PAD", "_PAD", "PADDING"};
  constexpr std::string_view kPaddingTokens[] = {
      "<pad>",     "[PAD]",       "<PAD>",   "[pad]",      "<|pad|>",
      "<padding>", "<|padding|>", "<blank>", "__PAD__",    "__pad__",
      "_PAD_",     "_pad_",       "xxpad",   "@@PADDING@@"};
  const auto is_first = [this](std::string_view token) {
    return Find(token) == 0;
  };
  if (!table_->uses_zero || std::ranges::any_of(kPaddingIfFirst, is_first) ||
      std::ranges::any_of(kPaddingTokens, is_first)) {
    return 0;
  }
  for (const std::string_view token : kPaddingTokens) {
    if (const std::optional<int64_t> id = Find(token)) return id;
  }
  return std::nullopt;
}

uint64_t Vocabulary::fingerprint() const { return table_->fingerprint; }

std::optional<int64_t> Vocabulary::Find(std::string_view token) const {
  const auto found = table_->ids.find(internal::ToAbsl(token));
  if (found == table_->ids.end()) return std::nullopt;
  return found->second;
}

}  // namespace stoker
