#include "data_workers/readers/options/options.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"

namespace stoker::internal {
namespace {

// The length of the "BLOB." at the start of `key`, or 0.
size_t BlobPrefixSize(const std::string& key) { return key.rfind('.') + 1; }

void AddKeys(const OptionList& options, bool per_blob_only,
             std::vector<std::string>& keys) {
  for (const Option* option : options) {
    if (option->per_blob || !per_blob_only) keys.emplace_back(option->key);
  }
}

}  // namespace

OptionKey::OptionKey(const Option& declared, std::string_view blob)
    : option(&declared), key(Cat(blob, ".", declared.key)) {
  assert(declared.per_blob);
}

KeyValueOptions::KeyValueOptions(std::map<std::string, std::string> values,
                                 std::string prefix)
    : values_(std::move(values)), prefix_(std::move(prefix)) {}

bool KeyValueOptions::WasRead(const OptionKey& name) const {
  return Has(name) && read_.contains(name.key);
}

bool KeyValueOptions::IsUnclaimed(const OptionKey& name) const {
  return Has(name) && !read_.contains(name.key) &&
         !inapplicable_.contains(name.key);
}

std::string KeyValueOptions::Read(const OptionKey& name) {
  read_.insert(name.key);
  return Has(name) ? values_.at(name.key)
                   : std::string(name.option->default_value);
}

bool KeyValueOptions::Flag(const OptionKey& name) {
  assert(name.option->type == OptionType::kFlag);
  const std::string word =
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(Read(name)));
  bool value = word == "on";
  if (value || word == "off" || absl::SimpleAtob(word, &value)) return value;
  if (Has(name)) Refuse(name, "must be true or false");
  return name.option->default_value == "true";
}

template <typename T, typename Parse>
T KeyValueOptions::ReadInBounds(const OptionKey& name, Parse parse,
                                std::string_view what) {
  const auto min = static_cast<T>(name.option->min);
  const auto max = static_cast<T>(name.option->max);
  T value = 0;
  if (parse(Read(name), &value) && value >= min && value <= max) return value;
  if (Has(name))
    Refuse(name, Cat("must be ", what, " from ", min, " to ", max));
  return parse(ToAbsl(name.option->default_value), &value) ? value : 0;
}

int64_t KeyValueOptions::Integer(const OptionKey& name) {
  assert(name.option->type == OptionType::kInteger);
  return ReadInBounds<int64_t>(name, absl::SimpleAtoi<int64_t>,
                               "a whole number");
}

double KeyValueOptions::Number(const OptionKey& name) {
  assert(name.option->type == OptionType::kNumber);
  return ReadInBounds<double>(name, absl::SimpleAtod, "a number");
}

std::string KeyValueOptions::Choice(const OptionKey& name) {
  assert(name.option->type == OptionType::kChoice);
  const std::vector<std::string> choices =
      absl::StrSplit(ToAbsl(name.option->choices), '|');
  return OneOf(name, choices);
}

std::string KeyValueOptions::OneOf(const OptionKey& name,
                                   std::span<const std::string> choices) {
  // A choice may be a blob's name, which can have capitals.
  const std::string typed(absl::StripAsciiWhitespace(Read(name)));
  for (const std::string& word : {typed, absl::AsciiStrToLower(typed)}) {
    if (std::ranges::count(choices, word) > 0) return word;
  }
  if (Has(name)) Refuse(name, Cat("must be one of ", QuotedList(choices)));
  return std::string(name.option->default_value);
}

std::string KeyValueOptions::Text(const OptionKey& name) {
  assert(name.option->type == OptionType::kText ||
         name.option->type == OptionType::kPath);
  return Read(name);
}

std::optional<std::string> KeyValueOptions::TextIfSet(const OptionKey& name) {
  if (!Has(name)) return std::nullopt;
  return Text(name);
}

std::vector<std::string> KeyValueOptions::List(const OptionKey& name) {
  assert(name.option->type == OptionType::kList);
  const std::string text = Read(name);
  if (text.empty() && !Has(name)) return {};
  std::vector<std::string> items = absl::StrSplit(text, ',');
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

std::optional<std::string> KeyValueOptions::TakeForPlugin(
    const std::string& key) {
  plugin_keys_.push_back(key);
  auto entry = values_.extract(key);
  if (entry.empty()) return std::nullopt;
  return std::move(entry.mapped());
}

KeyValueOptions KeyValueOptions::TakeGroup(const Option& option) {
  const std::string start = Cat(option.key, ".");
  std::map<std::string, std::string> group;
  for (auto item = values_.lower_bound(start);
       item != values_.end() && item->first.starts_with(start);
       item = values_.erase(item)) {
    group[item->first.substr(start.size())] = item->second;
  }
  return KeyValueOptions(std::move(group), prefix_ + start);
}

void KeyValueOptions::Refuse(const OptionKey& name, std::string_view why) {
  const std::string value = Has(name) ? "=" + Quoted(Read(name)) : "";
  status_.Update(OptionError(FullKey(name),
                             Cat("option ", FullKey(name), value, ": ", why)));
}

void KeyValueOptions::Inapplicable(const OptionKey& name,
                                   std::string_view why) {
  inapplicable_[name.key] = why;
}

absl::Status KeyValueOptions::CheckKeys(std::string_view format,
                                        const OptionList& own,
                                        const OptionList& shared) const {
  for (const auto& entry : values_) {
    const std::string& key = entry.first;
    const size_t start = BlobPrefixSize(key);
    std::vector<std::string> known;
    AddKeys(own, /*per_blob_only=*/start > 0, known);
    AddKeys(shared, /*per_blob_only=*/start > 0, known);
    if (std::ranges::count(known, key.substr(start)) > 0) continue;
    if (start == 0) {
      known.insert(known.end(), plugin_keys_.begin(), plugin_keys_.end());
    }
    std::vector<std::string> listed = plugin_keys_;
    AddKeys(own, /*per_blob_only=*/false, listed);
    return OptionError(
        prefix_ + key,
        Cat("option ", Quoted(prefix_ + key), " is unknown for format ", format,
            SuggestionOrStop(key.substr(start), known,
                             prefix_ + key.substr(0, start)),
            " The format's own options are ",
            listed.empty() ? "none" : absl::StrJoin(listed, ", "),
            "; `stoker cat --help` has the others"));
  }
  return absl::OkStatus();
}

absl::Status KeyValueOptions::Finish(std::span<const std::string> blobs) const {
  STOKER_RETURN_IF_ERROR(status_);
  for (const auto& entry : values_) {
    const std::string& key = entry.first;
    if (read_.contains(key)) continue;
    std::string message =
        Cat("option ", Quoted(prefix_ + key), " has no effect here");
    const size_t start = BlobPrefixSize(key);
    if (const auto why = inapplicable_.find(key); why != inapplicable_.end()) {
      message += ": it " + why->second;
    } else if (const std::string blob = key.substr(0, start - 1);
               start > 0 && std::ranges::count(blobs, blob) == 0) {
      message +=
          Cat(": there is no blob ", Quoted(blob),
              SuggestionOrStop(blob, blobs, prefix_, key.substr(start - 1)),
              " The blobs are ", QuotedList(blobs));
    }
    return OptionError(prefix_ + key, message);
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
