// The options that a user gave to a reader, read by their declarations.

#ifndef STOKER_DATA_WORKERS_READERS_OPTIONS_OPTIONS_H_
#define STOKER_DATA_WORKERS_READERS_OPTIONS_OPTIONS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "data_workers/readers/options/option.h"
#include "data_workers/readers/options/option_errors.h"

namespace stoker::internal {

// A declared option, and the key under which to look for it.
struct OptionKey {
  // NOLINTNEXTLINE(google-explicit-constructor): an option stands for its key.
  OptionKey(const Option& declared) : option(&declared), key(declared.key) {}
  OptionKey(const Option& declared, std::string_view blob);  // As BLOB.KEY.

  const Option* option;
  std::string key;
};

// Holds a source's options as text. The code that applies an option reads it
// with the getter for its type, and Finish then refuses the options that nobody
// read. A getter gives the declared default, or else zero or an empty value,
// for an option that is absent or bad. status() has the first bad one.
class KeyValueOptions {
 public:
  explicit KeyValueOptions(std::map<std::string, std::string> values,
                           std::string prefix = "");

  // These three do not count as reading the option.
  bool Has(const OptionKey& name) const { return values_.contains(name.key); }
  bool WasRead(const OptionKey& name) const;
  // Whether it is set, and nobody has read it or said why it does not apply.
  bool IsUnclaimed(const OptionKey& name) const;

  bool Flag(const OptionKey& name);
  int64_t Integer(const OptionKey& name);
  double Number(const OptionKey& name);
  std::string Choice(const OptionKey& name);
  std::string Text(const OptionKey& name);               // For a path too.
  std::vector<std::string> List(const OptionKey& name);  // Items are trimmed.
  // For text where an empty value differs from none.
  std::optional<std::string> TextIfSet(const OptionKey& name);
  // For text that must be one of `choices`, which only the data can tell.
  std::string OneOf(const OptionKey& name,
                    std::span<const std::string> choices);

  // Removes an option that a plugin asks for, so that nobody else sees it.
  std::optional<std::string> TakeForPlugin(const std::string& key);
  // Removes the options "KEY.NAME", and returns them as "NAME".
  KeyValueOptions TakeGroup(const Option& option);

  // Records that the option's value is bad: `why` is like "must be even".
  void Refuse(const OptionKey& name, std::string_view why);
  // Says why an option does not apply, in case it is set: "needs crop=random".
  void Inapplicable(const OptionKey& name, std::string_view why);

  // The key as the user writes it, such as "zip.columns".
  std::string FullKey(const OptionKey& name) const {
    return prefix_ + name.key;
  }
  const absl::Status& status() const { return status_; }

  // Refuses a key that is in neither list, before any file is read for it.
  // `own` are the options of `format`, and `shared` those that any format takes
  // here.
  absl::Status CheckKeys(std::string_view format, const OptionList& own,
                         const OptionList& shared) const;
  // Gives status(), or else an error for an option that nobody read. `blobs`
  // are those of the source.
  absl::Status Finish(std::span<const std::string> blobs) const;

 private:
  // Marks the option as read, and returns its value or its default.
  std::string Read(const OptionKey& name);
  template <typename T, typename Parse>
  T ReadInBounds(const OptionKey& name, Parse parse, std::string_view what);

  std::map<std::string, std::string> values_;
  std::string prefix_;
  std::set<std::string> read_;
  std::vector<std::string> plugin_keys_;
  std::map<std::string, std::string> inapplicable_;
  absl::Status status_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_OPTIONS_OPTIONS_H_
