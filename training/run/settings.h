// A job's settings as text, for comparing them between ranks and with a
// checkpoint's.

#ifndef STOKER_TRAINING_RUN_SETTINGS_H_
#define STOKER_TRAINING_RUN_SETTINGS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/communicator.h"
#include "stoker/training_job.h"

namespace stoker::internal {

using Settings = std::map<std::string, std::string>;

// Starts the names of the settings that say what the net is.
inline constexpr char kNetSettingPrefix[] = "net.";
// The release that wrote a checkpoint, and the GraphDigest of its model.
inline constexpr char kGraphSetting[] = "graph";
// The digest of a graph that the user declares to be the checkpoint's.
inline constexpr char kSameGraphSetting[] = "same_graph";
// The readers' `columns`. The second is set if they go by their places.
inline constexpr char kColumnsSetting[] = "columns";
inline constexpr char kColumnsInOrderSetting[] = "columns_in_order";
// Starts the names of the readers' options that must keep their values.
inline constexpr char kOptionSettingPrefix[] = "options.";

// The setting's value, or "nothing".
std::string SettingOf(const Settings& settings, const std::string& name);

std::string FingerprintText(uint64_t fingerprint);

// The shortest text that reads back as `number`.
std::string ExactText(double number);

// These convert a list of names to the value of a setting, and back.
std::string NamesAsJson(const std::vector<std::string>& names);
absl::StatusOr<std::vector<std::string>> NamesFromJson(const std::string& text);

// The settings that the trained weights depend on. Checkpoints store them, so
// later releases must give the same text for the same job, whatever operators
// they build it from.
Settings TrainingSettings(const TrainingJob& job);

// Whether the Trainer fills the setting `name` from the fields of the job.
bool IsSettingOfFields(const std::string& name);

// Compares the ranks' jobs. If they differ, every rank gets an error that names
// each difference.
absl::Status AgreeOnJob(const TrainingJob& job, Communicator& world);

// Every rank's `text`, which has no zero bytes, in the order of the ranks.
absl::StatusOr<std::vector<std::string>> GatherText(Communicator& world,
                                                    const std::string& name,
                                                    const std::string& text);

// Unlike GatherText, this costs a rank no more when there are more ranks.
absl::StatusOr<bool> IsSameOnAllRanks(Communicator& world,
                                      const std::string& name,
                                      const std::string& text);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_RUN_SETTINGS_H_
