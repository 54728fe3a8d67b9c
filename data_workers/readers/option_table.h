// The table of options: every declaration, for those who check or list them.

#ifndef STOKER_DATA_WORKERS_READERS_OPTION_TABLE_H_
#define STOKER_DATA_WORKERS_READERS_OPTION_TABLE_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "data_workers/readers/options/option.h"

namespace stoker::internal {

struct OptionGroup {
  std::string_view title;
  OptionList options;
};

// The options that are no format's own, and that any format takes.
std::vector<OptionGroup> SharedOptionGroups();

// Each declaration once, with those of the formats first.
const OptionList& AllOptions();

// The key as a user writes it, such as "[BLOB.]vocab".
std::string DescribeKey(const Option& option);
// Such as "integer", or "`skip` or `keep`" for a choice.
std::string DescribeType(const Option& option);

#pragma GCC visibility push(default)  // Other parts call these.

// The declaration behind a key such as "vocab", "text.vocab" or "zip.columns",
// or null. Declarations that share a key agree on being a path, and on their
// effect and meaning.
const Option* FindOption(std::string_view key);

// The keys among `options` that say what values stand for. Each is listed under
// BLOB.KEY where the options tell its blob, and otherwise under itself.
std::map<std::string, std::string> KeysThatGiveMeaning(
    const std::map<std::string, std::string>& options);

// Text for a terminal on the options that `format` takes. If that is not a
// format's name, it lists the formats and the options that all of them take.
std::string ReaderHelp(std::string_view format);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_OPTION_TABLE_H_
