// A job's settings as text, for comparing them between ranks and with a
// checkpoint's.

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

// These convert a list of names to the value of a setting, and back.
std::string NamesAsJson(const std::vector<std::string>& names);
absl::StatusOr<std::vector<std::string>> NamesFromJson(const std::string& text);

// The settings that the trained weights depend on. Checkpoints store them, so
// later releases must give the same text for the same job, whatever operators
// they build it from.
Settings TrainingSettings(const TrainingJob& job);

// Whether TrainingSettings fills the setting `name` from a field of the job.
bool IsSettingOfFields(const std::string& name);

// A setting with a digest of the net's operators and constants. Another release
// may build the same net from other operators, so the name holds the version,
// and only that release compares it.
Settings::value_type OperatorsSetting(const Model& model);

// Compares the ranks' jobs. If they differ, every rank gets an error that names
// each difference.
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
