#include "training/job_file/option_meanings.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <string_view>
#include <system_error>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/option_table.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

struct StatedOption {
  std::string value;  // Empty if it is not set.
  std::string place;
};

std::string OptionOf(const ReaderPlan& plan, const std::string& option) {
  const auto found = plan.reader.options.find(option);
  return found != plan.reader.options.end() ? found->second : "";
}

std::vector<std::string> ItemsOfOption(const std::string& value) {
  if (value.empty()) return {};
  std::vector<std::string> items = absl::StrSplit(value, ',');
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

// The options that give values their meaning, as BLOB.KEY where that is known.
std::map<std::string, StatedOption> MeaningsOf(const ReaderPlan& plan) {
  std::map<std::string, StatedOption> meanings;
  for (const auto& [name, key] : KeysThatGiveMeaning(plan.reader.options)) {
    meanings[name] = {OptionOf(plan, key), plan.option_places.at(key)};
  }
  return meanings;
}

bool MeanTheSame(const Option& option, const std::string& one,
                 const std::string& other) {
  const auto is_default = [&option](const std::string& value) {
    return value.empty() || value == option.default_value;
  };
  std::error_code ignored;
  return ItemsOfOption(one) == ItemsOfOption(other) ||
         (is_default(one) && is_default(other)) ||
         (option.type == OptionType::kPath &&
          std::filesystem::equivalent(one, other, ignored));
}

}  // namespace

std::vector<std::string> DifferencesInMeaning(const DataPlan& train,
                                              const DataPlan& other) {
  const auto shown = [](const std::string& value) {
    return value.empty() ? "not set" : Quoted(value);
  };
  std::vector<std::string> warnings;
  for (const ReaderPlan& part : other.readers) {
    std::map<std::string, StatedOption> wanted = MeaningsOf(train.readers[0]);
    std::map<std::string, StatedOption> own = MeaningsOf(part);
    for (const auto& option : wanted) {
      own.emplace(option.first, StatedOption{.place = part.place});
    }
    for (const auto& [option, stated] : own) {
      const std::string& first = wanted[option].value;
      if (MeanTheSame(*FindOption(option), stated.value, first)) continue;
      warnings.push_back(
          Cat(stated.place, ": the option ", Quoted(option), " is ",
              shown(stated.value), ", but for the job's first data it is ",
              shown(first), ", so values may differ in meaning"));
    }
  }
  return warnings;
}

std::vector<std::string> TokensOf(const DataPlan& plan,
                                  const std::string& blob) {
  std::vector<std::string> tokens;
  for (const ReaderPlan& part : plan.readers) {
    const std::vector<std::string> own =
        ItemsOfOption(MeaningsOf(part)[blob + ".tokens"].value);
    if (own.empty() || (!tokens.empty() && own != tokens)) return {};
    tokens = own;
  }
  return tokens;
}

std::string ColumnsSetting(const DataPlan& plan) {
  std::vector<std::string> all;
  if (plan.is_idx_pair) return QuotedList(all);
  for (const ReaderPlan& part : plan.readers) {
    std::string columns = OptionOf(part, "columns");
    for (std::string zip = "zip"; part.reader.options.contains(zip);
         zip += ".zip") {
      columns += Cat(" zip ", OptionOf(part, zip + ".columns"));
    }
    if (std::ranges::count(all, columns) == 0) all.push_back(columns);
  }
  return QuotedList(all);
}

}  // namespace stoker::internal
