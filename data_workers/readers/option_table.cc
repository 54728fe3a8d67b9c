#include "data_workers/readers/option_table.h"

#include <algorithm>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/common_options.h"
#include "data_workers/readers/formats/format_table.h"
#include "data_workers/readers/images/image_options.h"
#include "data_workers/readers/sequences/sequence_options.h"
#include "data_workers/readers/storage/remote/remote_storage.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// Breaks `text` into indented lines that fit a terminal.
std::string WrappedHelp(std::string_view text) {
  constexpr size_t kWidth = 80;
  constexpr std::string_view kIndent = "     ";
  std::string lines;
  std::string line(kIndent);
  for (const absl::string_view word : absl::StrSplit(ToAbsl(text), ' ')) {
    if (line.size() + 1 + word.size() > kWidth) {
      lines += line + "\n";
      line = kIndent;
    }
    line += Cat(" ", word);
  }
  return Cat(lines, line, "\n");
}

std::string HelpOnGroup(std::string_view title, const OptionList& options) {
  std::string text = Cat("\n", title, ":\n");
  for (const Option* option : options) {
    text += Cat("  ", DescribeKey(*option), " (", DescribeType(*option),
                option->default_value.empty() ? "" : "; default: ",
                option->default_value, ")\n", WrappedHelp(option->help));
  }
  return text;
}

OptionList CollectOptions() {
  OptionList all;
  const auto add = [&all](const OptionList& options) {
    for (const Option* option : options) {
      if (std::ranges::count(all, option) == 0) all.push_back(option);
    }
  };
  for (const Format& format : AllFormats()) add(format.options);
  for (const OptionGroup& group : SharedOptionGroups()) add(group.options);
  return all;
}

}  // namespace

std::vector<OptionGroup> SharedOptionGroups() {
  return {{"Options of every format",
           {&kIndexOption, &kInterleaveOption, &kShuffleBufferOption,
            &kShuffleBytesOption, &kOnErrorOption, &kMaxBadRecordsOption,
            &kMaxRecordBytesOption, &kZipOption, &kZipFormatOption}},
          {"Options for remote files", RemoteOptionList()},
          {"Options for images", ImageOptionList()},
          {"Options for sequences", SequenceOptionList()},
          {"Options for buckets", BucketOptionList()}};
}

const OptionList& AllOptions() {
  static const auto& all = *new OptionList(CollectOptions());
  return all;
}

std::string DescribeKey(const Option& option) {
  if (&option == &kZipFormatOption) return Cat(kZipOption.key, ".", option.key);
  return Cat(option.per_blob ? "[BLOB.]" : "", option.key);
}

std::string DescribeType(const Option& option) {
  switch (option.type) {
    case OptionType::kFlag:
      return "`true` or `false`";
    case OptionType::kInteger:
      return "integer";
    case OptionType::kNumber:
      return "number";
    case OptionType::kChoice: {
      const size_t last = option.choices.rfind('|');
      return Cat("`",
                 absl::StrReplaceAll(ToAbsl(option.choices.substr(0, last)),
                                     {{"|", "`, `"}}),
                 "` or `", option.choices.substr(last + 1), "`");
    }
    case OptionType::kList:
      return "list";
    case OptionType::kPath:
      return "path";
    case OptionType::kText:
      break;
  }
  return "text";
}

const Option* FindOption(std::string_view key) {
  const OptionList& all = AllOptions();
  const auto found =
      std::ranges::find(all, key.substr(key.rfind('.') + 1), &Option::key);
  return found != all.end() ? *found : nullptr;
}

std::map<std::string, std::string> KeysThatGiveMeaning(
    const std::map<std::string, std::string>& options) {
  const std::vector<std::string> sequences =
      NamedSequences(KeyValueOptions(options));
  const OptionList of_sequences = SequenceOptionList();
  std::map<std::string, std::string> keys;
  for (const auto& entry : options) {
    const std::string& key = entry.first;
    const Option* option = FindOption(key);
    if (option == nullptr || !option->gives_meaning) continue;
    if (key == option->key && !sequences.empty() &&
        std::ranges::count(of_sequences, option) > 0) {
      for (const std::string& blob : sequences)
        keys.emplace(Cat(blob, ".", key), key);
    } else {
      keys[key] = key;
    }
  }
  return keys;
}

std::string ReaderHelp(std::string_view format) {
  std::string text;
  if (const absl::StatusOr<const Format*> named = FindFormat(format);
      named.ok()) {
    text =
        HelpOnGroup(Cat("Options of the format ", format), (*named)->options);
  } else {
    text = "\nFormats (add --format F to list the options of one):\n";
    for (const Format& one : AllFormats()) {
      text += absl::StrFormat(
          "  %-13s.%s\n", ToAbsl(one.name),
          absl::StrJoin(one.extensions, " .", absl::StreamFormatter()));
    }
  }
  for (const OptionGroup& group : SharedOptionGroups()) {
    text += HelpOnGroup(group.title, group.options);
  }
  return text;
}

}  // namespace stoker::internal
