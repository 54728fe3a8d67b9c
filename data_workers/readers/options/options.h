// A reader's key-value options, which notice the ones that nobody asked for.

#ifndef STOKER_DATA_WORKERS_READERS_OPTIONS_OPTIONS_H_
#define STOKER_DATA_WORKERS_READERS_OPTIONS_OPTIONS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

namespace stoker::internal {

// Ask for each option that applies, whether or not it is set, and only for
// those. A getter gives nothing for an option that is absent or bad; status()
// then has the first bad one. Errors start with "option ".
class KeyValueOptions {
 public:
  explicit KeyValueOptions(std::map<std::string, std::string> values,
                           std::string prefix = "");

  // Does not count as asking.
  bool Has(std::string_view key) const;
  // Whether it is set, and someone has asked for it.
  bool IsTaken(std::string_view key) const;

  std::optional<std::string> Text(std::string_view key);
  std::optional<bool> Flag(std::string_view key);
  std::optional<int64_t> Integer(std::string_view key, int64_t min,
                                 int64_t max);
  std::optional<double> Number(std::string_view key, double min, double max);
  std::optional<std::string> Choice(std::string_view key,
                                    const std::vector<std::string>& choices);
  // Split at commas, with spaces trimmed. Empty if absent.
  std::vector<std::string> List(std::string_view key);
  // As Text, but it removes the option, so nobody else sees it.
  std::optional<std::string> Take(std::string_view key);
  // Removes the options "`key`.NAME", and returns them as "NAME".
  KeyValueOptions TakeGroup(std::string_view key);

  // Sets the option unless it is set. Nobody need ask for it.
  void SetDefault(std::string_view key, std::string_view value);

  // Records that the option's value is bad: `why` is like "must be even".
  void Refuse(std::string_view key, std::string_view why);
  // Says why an option does not apply, in case it is set: "needs crop=random".
  void Inapplicable(std::string_view key, std::string_view why);

  // What the user writes before a key, such as "zip.".
  const std::string& prefix() const { return prefix_; }
  const absl::Status& status() const { return status_; }
  // status(), or else an error for an option that nobody asked for.
  absl::Status Finish(std::string_view format) const;

 private:
  std::map<std::string, std::string> values_;
  std::string prefix_;
  std::set<std::string> asked_;
  std::map<std::string, std::string> inapplicable_;
  absl::Status status_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_OPTIONS_OPTIONS_H_
