// Reading a job's tables key by key. The keys that are asked for are the valid
// ones, so no second list of them has to be kept.

#ifndef STOKER_TRAINING_JOB_FILE_TABLE_H_
#define STOKER_TRAINING_JOB_FILE_TABLE_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "stoker/tensor.h"
#include "training/job_file/value.h"

namespace stoker::internal {

struct IntegerRange {
  int64_t min = 0;
  int64_t max = std::numeric_limits<int32_t>::max();
};

struct NumberRange {
  static constexpr double kLargest = std::numeric_limits<float>::max();
  double min = -kLargest;
  double max = kLargest;
  bool excludes_min = false;
  bool excludes_max = false;
};

inline constexpr IntegerRange kPositiveInteger = {.min = 1};
inline constexpr NumberRange kPositive = {.min = 0, .excludes_min = true};
inline constexpr NumberRange kNotNegative = {.min = 0};
inline constexpr NumberRange kBelowOne = {0, 1, /*excludes_min=*/false, true};

// Each Read leaves `value` alone if the key is absent or wrong, and returns
// whether it set it. Errors are kept for Finish.
class JobTable {
 public:
  // `value` must outlive this. `path` is empty for the top level.
  explicit JobTable(const JobValue& value, std::string path = "");

  bool ReadBool(std::string_view key, bool& value);
  bool ReadInteger(std::string_view key, int64_t& value, IntegerRange range);
  bool ReadInteger(std::string_view key, int& value, IntegerRange range);
  bool ReadNumber(std::string_view key, double& value, NumberRange range = {});
  bool ReadString(std::string_view key, std::string& value);
  bool ReadPath(std::string_view key, std::string& value);
  // These three take one value, or a list that is not empty.
  bool ReadStrings(std::string_view key, std::vector<std::string>& values);
  bool ReadPaths(std::string_view key, std::vector<std::string>& values);
  bool ReadNumbers(std::string_view key, std::vector<double>& values,
                   NumberRange range = {});
  bool ReadChoice(std::string_view key, std::string& value,
                  const std::vector<std::string>& choices);
  bool ReadShape(std::string_view key, Shape& value);

  // The results live as long as this table. An absent table reads as an empty
  // one.
  JobTable& Table(std::string_view key);
  std::vector<JobTable*> Tables(std::string_view key);

  // For tables whose keys are the user's, and values that no Read fits. Take
  // marks `key` as valid, and gives its value if it has one.
  std::vector<std::string> Keys() const;
  const JobValue* Take(std::string_view key);

  const JobValue& value() const { return value_; }
  // The table without the keys that only restate their defaults.
  JobValue WithoutDefaults() const;
  bool Has(std::string_view key) const { return entries_.contains(key); }
  void Require(std::string_view key);
  // Keeps the error "PLACE: KEY `complaint`".
  void Reject(std::string_view key, std::string_view complaint);
  // "mlp.toml:12: optimizer.momentum". An empty key stands for the table.
  std::string Locate(std::string_view key = "") const;

  // The first error in this table and those below it. A key that nobody asked
  // for comes first, since it is the likely cause of any other.
  absl::Status Finish() const;
  // The first error in this table's own values so far.
  const absl::Status& status() const { return status_; }

 private:
  template <typename Value>
  bool Accept(std::string_view key, const Value& read, Value& value);
  bool RejectValue(const JobValue& found, std::string_view wanted);
  // `found` is the value of `key`, or one in its list.
  bool RejectValue(std::string_view key, const JobValue& found,
                   std::string_view wanted);
  bool ToNumber(std::string_view key, const JobValue& found, NumberRange range,
                double& value);
  bool ToPath(std::string_view key, const JobValue& found, std::string& value);
  std::span<const JobValue> TakeOneOrMore(std::string_view key);
  const JobValue* Find(std::string_view key) const;
  std::string PathOf(std::string_view key) const;
  void Collect(std::vector<const JobTable*>& tables) const;
  absl::Status UnknownKey(const JobValue& entry,
                          const std::vector<const JobTable*>& all) const;

  const JobValue& value_;
  const std::string path_;
  std::map<std::string_view, const JobValue*> entries_;
  std::vector<std::string> valid_keys_;  // In the order they were asked for.
  std::set<std::string, std::less<>> taken_keys_;  // The same, for look-up.
  std::set<std::string> keys_at_default_;
  std::list<JobValue> absent_tables_;
  std::list<JobTable> children_;
  absl::Status status_;
};

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_TABLE_H_
