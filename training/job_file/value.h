// A job file and its overrides as one tree, in which every value knows where it
// came from.

#ifndef STOKER_TRAINING_JOB_FILE_VALUE_H_
#define STOKER_TRAINING_JOB_FILE_VALUE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

namespace stoker::internal {

struct JobValue {
  enum class Kind { kBool, kInteger, kFloat, kString, kDate, kList, kTable };

  // A table's entry; null if there is none.
  const JobValue* Find(std::string_view name) const;
  // For messages: "the string "ten"", "2.5", "a table".
  std::string Describe() const;
  // The whole value, such as {type="fc", units=12}, whatever its spacing, the
  // order of its keys and the spelling of its numbers. Checkpoints store this.
  std::string CanonicalText() const;

  Kind kind = Kind::kTable;
  std::string key;      // Its key in its table.
  int64_t integer = 0;  // For a bool, 0 or 1.
  double number = 0;    // It is set for an integer too.
  // A string's text. An override needs no quotes, so there it holds any scalar
  // as it was typed.
  std::optional<std::string> text;
  std::vector<JobValue> children;

  std::string origin;  // "mlp.toml:12" or "--set "epochs=3"".
  std::string folder;  // Relative paths start here.
};

absl::StatusOr<JobValue> ParseJobFile(const std::string& path);

// `assignment` is KEY=VALUE, with a key such as "layers[1].units". The value is
// TOML, or else a string.
absl::Status ApplyOverride(const std::string& assignment, JobValue& root);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_VALUE_H_
