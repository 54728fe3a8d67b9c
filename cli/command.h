// What a subcommand is. It describes its arguments as plain data, so that only
// one file has to compile the parser.

#ifndef STOKER_CLI_COMMAND_H_
#define STOKER_CLI_COMMAND_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <absl/status/status.h>

namespace stoker::cli {

struct Argument {
  // "--threads", "-n,--ranks", or "PATH" for a positional argument. The last
  // positional list also takes all that follows "--", word for word.
  std::string name;
  // Where the value goes; left alone if none is given. A bool makes a flag, and
  // a list makes an option that may be repeated.
  std::variant<bool*, int64_t*, std::optional<int64_t>*, std::string*,
               std::vector<std::string>*>
      target;
  std::string help;
  std::string value_name;  // For the help, such as "N" or "KEY=VALUE".
  bool required = false;
  int64_t min = std::numeric_limits<int64_t>::min();  // For an integer.
  int64_t max = std::numeric_limits<int64_t>::max();
  std::vector<std::string> choices;  // For a string; empty allows any.
};

struct Usage {
  std::string name;
  std::string summary;
  std::vector<Argument> arguments;
  // A sentence that ends the help, and the error for a word that is not known.
  std::string hint;
};

class Command {
 public:
  virtual ~Command() = default;

  // The targets point into this object.
  virtual Usage Describe() = 0;
  // What follows the arguments in the help. The text arguments that were given
  // beside --help have been stored.
  virtual std::string MoreHelp() const { return ""; }
  // An error is shown on stderr and gives exit status 1, unless it is one of
  // those that cli/output.h makes.
  virtual absl::Status Run() = 0;
};

}  // namespace stoker::cli

#endif  // STOKER_CLI_COMMAND_H_
