#include "training/job_file/option_meanings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/option_table.h"
#include "stoker/images.h"
#include "stoker/sequences.h"
#include "training/checkpoint/model_storage.h"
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

// The value of a sequence's option for `blob`, in the reader or in one that is
// zipped to it. It is empty if the option is not set.
std::string SequenceOption(const ReaderPlan& plan, const std::string& blob,
                           const std::string& key) {
  const auto& options = plan.reader.options;
  for (std::string zip;; zip += "zip.") {
    if (const std::string own = Cat(zip, blob, ".", key);
        options.contains(own)) {
      return options.at(own);
    }
    if (options.contains(zip + key)) {
      // Plain keys are for the blobs in `sequence`, or for the only blob.
      const char* list =
          options.contains(zip + "sequence") ? "sequence" : "columns";
      for (const std::string& item :
           ItemsOfOption(OptionOf(plan, zip + list))) {
        if (item.substr(0, item.find_first_of("=:")) == blob) {
          return options.at(zip + key);
        }
      }
    }
    if (!options.contains(zip + "zip")) return "";
  }
}

// The options that give values their meaning, as BLOB.KEY where that is known.
std::map<std::string, StatedOption> MeaningsOf(const ReaderPlan& plan) {
  std::map<std::string, StatedOption> meanings;
  for (const auto& [name, key] : KeysThatGiveMeaning(plan.reader.options)) {
    meanings[name] = {OptionOf(plan, key), plan.option_places.at(key)};
  }
  return meanings;
}

using ChannelLevels = std::array<float, 3>;

// One number stands for all three.
void ReadChannelLevels(const std::string& value, ChannelLevels& numbers) {
  const std::vector<std::string> items = ItemsOfOption(value);
  for (size_t i = 0; i < numbers.size() && !items.empty(); ++i) {
    if (!absl::SimpleAtof(items[i % items.size()], &numbers[i])) return;
  }
}

std::string WordOf(const std::string& value) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(value));
}

// What the options of one reader amount to. The reader has opened, so they are
// valid.
class ReaderMeanings {
 public:
  ReaderMeanings(const ReaderPlan& plan,
                 const std::vector<std::string>& classes,
                 const std::string& label)
      : plan_(plan),
        classes_(classes),
        label_(label),
        stated_(MeaningsOf(plan)) {}

  const std::map<std::string, StatedOption>& stated() const { return stated_; }

  std::string Value(const std::string& name) const {
    const auto found = stated_.find(name);
    return found != stated_.end() ? found->second.value : "";
  }

  bool StatesVocabulary(const std::string& blob) const {
    return !Of(blob, "vocab").empty() || !Of(blob, "tokens").empty();
  }

  // The tokens, if the job file or the class folders list them.
  std::vector<std::string> Tokens(const std::string& blob) const {
    return blob == label_ && !StatesVocabulary(blob)
               ? classes_
               : ItemsOfOption(Of(blob, "tokens"));
  }

  // It has no tokens if there is none.
  absl::StatusOr<Vocabulary> VocabularyOf(const std::string& blob) const {
    const std::string path = Of(blob, "vocab");
    if (path.empty()) return Vocabulary::FromTokens(Tokens(blob));
    const auto& storage = plan_.reader.file_system;
    return Vocabulary::Load(path, storage ? storage : FileSystemByScheme(),
                            Of(blob, "vocab_encoding"));
  }

  // The id that the options give as a `token` or else as a `number`.
  std::optional<double> Id(const std::string& blob, const std::string& token,
                           const std::string& number) const {
    if (const std::string word = Of(blob, token); !word.empty()) {
      const absl::StatusOr<Vocabulary> vocabulary = VocabularyOf(blob);
      if (vocabulary.ok()) return vocabulary->Find(word);
    }
    double id = 0;
    if (absl::SimpleAtod(Of(blob, number), &id)) return id;
    return std::nullopt;
  }

  double PadValue(const std::string& blob) const {
    if (const auto stated = Id(blob, "pad_token", "pad_value")) return *stated;
    const absl::StatusOr<Vocabulary> vocabulary = VocabularyOf(blob);
    return vocabulary.ok()
               ? static_cast<double>(vocabulary->padding_id().value_or(0))
               : 0;
  }

  std::optional<double> Number(const std::string& name) const {
    double number = 0;
    if (absl::SimpleAtod(Value(name), &number)) return number;
    return std::nullopt;
  }

  // The means and deviations that may apply to the blob, from the reader and
  // from those that are zipped to it.
  std::vector<std::pair<ChannelLevels, ChannelLevels>> Normalizations(
      const std::string& blob) const {
    std::vector<std::pair<ChannelLevels, ChannelLevels>> all;
    for (std::string part;; part += "zip.") {
      const auto is_stated = [&](const std::string& prefix) {
        return stated_.contains(prefix + "normalize") ||
               stated_.contains(prefix + "mean") ||
               stated_.contains(prefix + "std");
      };
      const std::string own = Cat(part, blob, ".");
      const std::string& prefix = is_stated(own) ? own : part;
      const std::string word = WordOf(Value(prefix + "normalize"));
      if (is_stated(prefix) && word != "none") {
        ImageNormalization numbers =
            word == "imagenet" ? kImageNetNormalization : ImageNormalization();
        ReadChannelLevels(Value(prefix + "mean"), numbers.mean);
        ReadChannelLevels(Value(prefix + "std"), numbers.stddev);
        all.emplace_back(numbers.mean, numbers.stddev);
      }
      if (!plan_.reader.options.contains(part + "zip")) return all;
    }
  }

 private:
  std::string Of(const std::string& blob, const std::string& key) const {
    return SequenceOption(plan_, blob, key);
  }

  const ReaderPlan& plan_;
  const std::vector<std::string>& classes_;
  const std::string& label_;
  const std::map<std::string, StatedOption> stated_;
};

std::optional<double> UnknownIdOf(const ReaderMeanings& reader,
                                  const std::string& blob) {
  return reader.Id(blob, "unknown_token", "unknown_id");
}

bool HaveSameVocabulary(const ReaderMeanings& first,
                        const ReaderMeanings& other, const std::string& blob) {
  const absl::StatusOr<Vocabulary> wanted = first.VocabularyOf(blob);
  const absl::StatusOr<Vocabulary> own = other.VocabularyOf(blob);
  if (!wanted.ok() || !own.ok()) return false;
  if (wanted->fingerprint() == own->fingerprint()) return true;
  // A list may lack the last tokens, if no value can stand in for them.
  const std::vector<std::string> tokens = other.Tokens(blob);
  return !tokens.empty() && !UnknownIdOf(other, blob) &&
         std::ranges::all_of(tokens, [&](const std::string& token) {
           return wanted->Find(token) == own->Find(token);
         });
}

// Whether two readers that state the option `name` differently treat `blob` in
// the same way all the same.
bool AmountToTheSame(const ReaderMeanings& first, const ReaderMeanings& other,
                     const std::string& name, const std::string& blob) {
  // Without such an option the value is an error, and so has no other meaning.
  const auto agree_if_set = [](std::optional<double> one,
                               std::optional<double> two) {
    return !one || !two || *one == *two ||
           (std::isnan(*one) && std::isnan(*two));
  };
  const Option& option = *FindOption(name);
  const std::string_view key = option.key;
  if (key == "vocab" || key == "tokens") {
    return HaveSameVocabulary(first, other, blob);
  }
  if (key == "unknown_token" || key == "unknown_id") {
    return agree_if_set(UnknownIdOf(first, blob), UnknownIdOf(other, blob));
  }
  if (key == "missing")
    return agree_if_set(first.Number(name), other.Number(name));
  if (key == "pad_token" || key == "pad_value") {
    return first.PadValue(blob) == other.PadValue(blob);
  }
  if (key == "normalize" || key == "mean" || key == "std") {
    return first.Normalizations(blob) == other.Normalizations(blob);
  }
  const auto word = [&](const ReaderMeanings& reader) {
    std::string stated = WordOf(reader.Value(name));
    if (!stated.empty()) return stated;
    return std::string(key == "pad" ? "back" : option.default_value);
  };
  return word(first) == word(other);
}

// For "zip.text.vocab" it is "text", and for a key without a blob, nothing.
std::string BlobOfKey(std::string_view name) {
  while (name.starts_with("zip.")) name.remove_prefix(4);
  const size_t dot = name.rfind('.');
  return std::string(dot == name.npos ? "" : name.substr(0, dot));
}

std::string Remedy(const std::string& option) {
  return Cat(
      ". Make the two agree. Only if these files store the same values in "
      "another way, which the option makes up for, add may_differ = [",
      Quoted(option), "] to this table");
}

// The fields of each blob that the option `columns` renames.
std::map<std::string, std::vector<std::string>> RenamedFields(
    const ReaderPlan& plan) {
  std::map<std::string, std::vector<std::string>> fields;
  for (const std::string& item : ItemsOfOption(OptionOf(plan, "columns"))) {
    const size_t sign = item.find('=');
    if (sign == item.npos) continue;
    const std::string typed = item.substr(sign + 1);
    fields[item.substr(0, sign)] =
        absl::StrSplit(typed.substr(0, typed.rfind(':')), '|');
  }
  return fields;
}

// Whether the first record of the reader's files has the field.
bool FilesHaveField(const ReaderPlan& plan, const std::string& field,
                    absl::Duration timeout) {
  // Without a header, `columns` makes the names up.
  if (bool header = true;
      !plan.reader.plugin.empty() ||
      (absl::SimpleAtob(OptionOf(plan, "header"), &header) && !header)) {
    return false;
  }
  ReaderPlan probe = plan;
  std::erase_if(probe.reader.options, [](const auto& option) {
    return !absl::StrContains(" header delimiter quote encoding skip_rows ",
                              Cat(" ", option.first, " "));
  });
  probe.reader.options["columns"] = field;
  probe.reader.prefer_index = false;
  return OpenData({.readers = {probe}}, {}, QuietContext(), timeout).ok();
}

absl::Status CheckSameFields(const JobMeanings& job, const DataPlan& data) {
  const auto wanted_fields = RenamedFields(job.first);
  for (const ReaderPlan& part : data.readers) {
    if (std::ranges::count(part.may_differ, "columns") > 0) continue;
    const auto own_fields = RenamedFields(part);
    for (const std::string& blob : job.blobs) {
      const auto fields_in = [&](const auto& renamed) {
        return renamed.contains(blob) ? renamed.at(blob) : std::vector{blob};
      };
      const std::vector<std::string> wanted = fields_in(wanted_fields);
      const std::vector<std::string> own = fields_in(own_fields);
      if (std::ranges::find_first_of(own, wanted) != own.end() ||
          !FilesHaveField(part, wanted[0], job.timeout)) {
        continue;
      }
      return InvalidArgument(
          part.place, ": the blob ", Quoted(blob), " is the field ",
          Quoted(own[0]), ", but for the job's first data it is ",
          Quoted(wanted[0]), ", which these files have too", Remedy("columns"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSameOptions(const JobMeanings& job, const DataPlan& data,
                              const std::vector<std::string>& classes) {
  const auto shown = [](const std::string& value) {
    return value.empty() ? "not set" : QuotedPath(value);
  };
  const ReaderMeanings first(job.first, job.classes, job.label);
  for (const ReaderPlan& part : data.readers) {
    const ReaderMeanings other(part, classes, job.label);
    std::map<std::string, StatedOption> stated = other.stated();
    for (const auto& option : first.stated()) {
      stated.emplace(option.first, StatedOption{.place = part.place});
    }
    for (const auto& entry : stated) {
      const std::string& name = entry.first;
      const StatedOption& own = entry.second;
      const std::string named = BlobOfKey(name);
      const auto differs = [&](const std::string& blob) {
        return (named.empty() ? blob != job.label : blob == named) &&
               !AmountToTheSame(first, other, name, blob);
      };
      if (own.value == first.Value(name) ||
          std::ranges::count(part.may_differ, name) > 0 ||
          std::ranges::none_of(job.blobs, differs)) {
        continue;
      }
      const bool has_folders = named == job.label && !job.classes.empty() &&
                               !first.StatesVocabulary(job.label);
      return InvalidArgument(
          own.place, ": the option ", Quoted(name), " is ", shown(own.value),
          has_folders
              ? Cat(", but the job's classes are ", QuotedList(job.classes))
              : Cat(", but for the job's first data it is ",
                    shown(first.Value(name))),
          ", so the same values would mean something else", Remedy(name));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckSameMeanings(const JobMeanings& job, const DataPlan& data,
                               const std::vector<std::string>& classes) {
  STOKER_RETURN_IF_ERROR(CheckSameOptions(job, data, classes));
  return CheckSameFields(job, data);
}

std::optional<SequencePadding> PaddingOf(const ReaderPlan& plan,
                                         const std::string& blob) {
  const auto option = [&](const char* key) {
    return WordOf(SequenceOption(plan, blob, key));
  };
  const std::string side = option("pad");
  if (side == "none" ||
      (side + option("max_length") + option("pad_to")).empty()) {
    return std::nullopt;
  }
  const std::string lengths = SequenceOption(plan, blob, "lengths");
  return SequencePadding{lengths.empty() ? blob + "_length" : lengths,
                         side == "front"};
}

PaddingId PaddingIdOf(const ReaderPlan& plan, const std::string& blob) {
  const std::vector<std::string> no_classes;
  const std::string no_label;
  const ReaderMeanings reader(plan, no_classes, no_label);
  // The bound keeps the cast defined, and is beyond any embedding's rows.
  constexpr double kBound = 1e18;
  const double value = std::clamp(reader.PadValue(blob), -kBound, kBound);
  PaddingId padding = {.id = static_cast<int64_t>(value),
                       .is_of_a_token = UnknownIdOf(reader, blob) == value};
  if (!SequenceOption(plan, blob, "pad_value").empty()) {
    const absl::StatusOr<Vocabulary> vocabulary = reader.VocabularyOf(blob);
    padding.is_of_a_token |= vocabulary.ok() &&
                             padding.id < vocabulary->size() &&
                             vocabulary->padding_id() != padding.id;
  }
  return padding;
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
