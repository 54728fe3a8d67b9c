// A job in words, for comparing it between ranks and with a checkpoint's.

#ifndef STOKER_TRAINING_RUN_SETTINGS_H_
#define STOKER_TRAINING_RUN_SETTINGS_H_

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

// The shortest text that reads back as `number`.
std::string ExactText(double number);

// A list as the value of a setting, and back.
std::string NamesAsJson(const std::vector<std::string>& names);
absl::StatusOr<std::vector<std::string>> NamesFromJson(const std::string& text);

// What the weights depend on. Checkpoints store it, so later releases must put
// the same job in the same words, whatever operators they build it from.
Settings TrainingSettings(const TrainingJob& job);

// Whether TrainingSettings fills that one from a field of the job.
bool IsSettingOfFields(const std::string& name);

// A digest of the net's operators and constants. Its name holds the release, as
// another may build the same net otherwise, so only that release compares it.
Settings::value_type OperatorsSetting(const Model& model);

// An error on all ranks, naming each difference, unless they have the same job.
absl::Status AgreeOnJob(const TrainingJob& job, Communicator& world);

// Compares a checkpoint's settings with the job's. Another net, other data or
// another order of samples is an error. Returns the other changes, in words.
absl::StatusOr<std::vector<std::string>> CompareForResume(
    const Settings& saved, const Settings& present);

// Every rank's `text`, which has no zero bytes, in the order of the ranks.
absl::StatusOr<std::vector<std::string>> GatherText(Communicator& world,
                                                    const std::string& name,
                                                    const std::string& text);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_RUN_SETTINGS_H_
