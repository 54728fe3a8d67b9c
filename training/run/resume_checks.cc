#include "training/run/resume_checks.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "stoker/version.h"
#include "training/run/column_changes.h"
#include "training/run/graph_digest.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// Release 1.0.0 has this in place of kGraphSetting: the NetDef::Fingerprint of
// the forward pass.
constexpr char kOperatorsSetting[] = "operators_in_1.0.0";

std::string ChangeText(const std::string& name, const Settings& saved,
                       const Settings& present) {
  return Cat(name, " was ", SettingOf(saved, name), " and is now ",
             SettingOf(present, name));
}

// In a setting with a digest, that is the last word.
std::string_view LastWord(std::string_view text) {
  return text.substr(text.rfind(' ') + 1);
}

// The settings that describe the net, without kNetSettingPrefix.
Settings NetSettingsIn(const Settings& settings) {
  Settings net;
  for (const auto& [name, value] : settings) {
    absl::string_view rest = name;
    if (absl::ConsumePrefix(&rest, kNetSettingPrefix)) net.emplace(rest, value);
  }
  return net;
}

// There is no error if either side does not state its net.
absl::Status CheckSameStatedNet(const Settings& before, const Settings& now) {
  if (before.empty() || now.empty() || before == now) return absl::OkStatus();
  Settings both = before;
  both.insert(now.begin(), now.end());
  std::vector<std::string> changes;
  for (const auto& entry : both) {
    const std::string& name = entry.first;
    if (SettingOf(before, name) == SettingOf(now, name)) continue;
    changes.push_back(ChangeText(name, before, now));
  }
  return FailedPrecondition("it is another net's: ",
                            absl::StrJoin(changes, "; "));
}

// The sizes in a blob's setting, without those of 1.
std::vector<std::string> SizesInSetting(const std::string& text) {
  std::vector<std::string> words = absl::StrSplit(text, ' ');
  words.erase(words.begin());
  std::erase(words, "1");
  return words;
}

// A class may get another name, but not another number.
bool RenumbersAClass(const std::string& saved, const std::string& present) {
  const auto before = NamesFromJson(saved);
  const auto now = NamesFromJson(present);
  if (!before.ok() || !now.ok()) return true;
  std::map<std::string, size_t> numbers;
  for (size_t i = 0; i < before->size(); ++i) numbers[(*before)[i]] = i;
  for (size_t i = 0; i < now->size(); ++i) {
    if (numbers.emplace((*now)[i], i).first->second != i) return true;
  }
  return false;
}

// Returns what to add to the words of a change that a resume refuses, and
// nothing for one that it allows.
std::optional<std::string> Objection(const std::string& name,
                                     const Settings& saved,
                                     const Settings& present) {
  const std::string& before = saved.at(name);
  const std::string& now = present.at(name);
  if (name == "train_data" && LastWord(before) != LastWord(now)) {
    return " (the files, a vocabulary or an image option have changed; to get "
           "past a bad record, keep its file and set the option on_error=skip)";
  }
  if (name == kColumnsSetting) {
    const std::vector<std::string> blobs = BlobsOfOtherFields(
        before, now,
        NamesFromJson(SettingOf(present, Cat(kNetSettingPrefix, "blobs")))
            .value_or(std::vector<std::string>()),
        present.contains(kColumnsInOrderSetting));
    if (blobs.empty()) return std::nullopt;
    return Cat(", which reads ", QuotedList(blobs), " from another field");
  }
  const bool must_stay = name == "seed" || name == "shuffle" ||
                         name.starts_with(kOptionSettingPrefix) ||
                         (name == "classes" && RenumbersAClass(before, now)) ||
                         (name.starts_with("blob.") &&
                          SizesInSetting(before) != SizesInSetting(now));
  return must_stay ? std::optional<std::string>("") : std::nullopt;
}

}  // namespace

Settings::value_type GraphSetting(const Model& model,
                                  const NamedTensors& weights,
                                  const OperatorRegistry& registry) {
  return {kGraphSetting, Cat(kVersion, " ",
                             absl::Hex(GraphDigest(model, weights, registry),
                                       absl::kZeroPad16))};
}

absl::Status CheckSameNet(const Checkpoint& checkpoint, const Model& model,
                          const Settings& present,
                          const OperatorRegistry& registry) {
  const Settings& saved = checkpoint.settings;
  const Settings stated_before = NetSettingsIn(saved);
  const Settings stated_now = NetSettingsIn(present);
  STOKER_RETURN_IF_ERROR(CheckSameStatedNet(stated_before, stated_now));
  if (!saved.contains(kGraphSetting) && !saved.contains(kOperatorsSetting)) {
    return absl::OkStatus();  // No Trainer wrote it.
  }
  const std::string graph(
      LastWord(GraphSetting(model, checkpoint.weights, registry).second));
  const std::string saved_graph = SettingOf(saved, kGraphSetting);
  if (LastWord(saved_graph) == graph ||
      SettingOf(present, kSameGraphSetting) == graph) {
    return absl::OkStatus();
  }
  if (saved_graph.starts_with(Cat(kVersion, " "))) {
    return FailedPrecondition(
        "it is another net's: its weights were trained in another graph than "
        "this one, ",
        graph,
        ", whose operators, constants or inputs differ; go back to that "
        "model, or train this one in another checkpoint_dir");
  }
  // Another release may build the same net from other operators, so what the
  // net was built from decides.
  if ((!stated_now.empty() && stated_before == stated_now &&
       SettingOf(saved, "model") == SettingOf(present, "model")) ||
      SettingOf(saved, kOperatorsSetting) ==
          FingerprintText(model.forward.Fingerprint())) {
    return absl::OkStatus();
  }
  return FailedPrecondition(
      "it may be another net's: it is from another release, and the model is "
      "not the one that it was trained with. Go back to that one. Only if "
      "both compute the same, set ",
      kSameGraphSetting, " = ", Quoted(graph));
}

absl::StatusOr<std::vector<std::string>> CompareForResume(
    const Settings& saved, const Settings& present) {
  std::vector<std::string> changes;
  std::vector<std::string> conflicts;
  for (const auto& [name, value] : present) {
    // A setting that the checkpoint lacks was added later, and is not a change.
    if (!saved.contains(name) || saved.at(name) == value) continue;
    const std::optional<std::string> objection =
        Objection(name, saved, present);
    (objection ? conflicts : changes)
        .push_back(ChangeText(name, saved, present) + objection.value_or(""));
  }
  if (conflicts.empty()) return changes;
  return FailedPrecondition(absl::StrJoin(conflicts, "; "));
}

}  // namespace stoker::internal
