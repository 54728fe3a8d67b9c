// The declaration of a reader's option. Each stands beside the code that reads
// the option. Checks, suggestions, job files, `stoker cat --help` and the
// manual's reference page all come from the declarations.

#ifndef STOKER_DATA_WORKERS_READERS_OPTIONS_OPTION_H_
#define STOKER_DATA_WORKERS_READERS_OPTIONS_OPTION_H_

#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

namespace stoker::internal {

enum class OptionType {
  kFlag,
  kInteger,
  kNumber,
  kChoice,
  kText,
  kList,  // Its items are parted by commas.
  kPath,  // In a job file, it starts at the file's folder.
};

// What another value of an option does to a source.
enum class OptionEffect {
  // It changes the samples or their order, so a saved state must refuse it. A
  // test holds the fingerprints to this.
  kChangesStream,
  // It may change the samples, but a saved state allows it. Mostly an error
  // asks for such an option, and the user must then be able to go on.
  kResumable,
  kNone,  // It changes only speed, memory or a limit.
};

struct Option {
  std::string_view key;
  OptionType type = OptionType::kText;
  // As a user would type it. It is empty if there is none, or if it depends on
  // something else, which the help then says.
  std::string_view default_value;
  std::string_view help;  // Whole sentences, in Markdown.
  // The bounds of an integer or a number. This type holds any int64_t exactly.
  long double min = 1;
  long double max = std::numeric_limits<int32_t>::max();
  std::string_view choices;  // For a choice, parted by "|".
  OptionEffect effect = OptionEffect::kChangesStream;
  bool per_blob = false;  // It may be set for one blob, as BLOB.KEY.
  // It says what values stand for, as a vocabulary does, so all of a job's data
  // should agree on it.
  bool gives_meaning = false;
  bool needs_shuffle = false;  // It does nothing unless the source is shuffled.
};

using OptionList = std::vector<const Option*>;

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_OPTIONS_OPTION_H_
