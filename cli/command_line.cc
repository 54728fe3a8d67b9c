#include "cli/command_line.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include <CLI/CLI.hpp>
#include <absl/strings/numbers.h>

#include "cli/output.h"
#include "stoker/version.h"
#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"
#include "workspace/base/text.h"

namespace stoker::cli {
namespace {

using internal::Cat;
using internal::Quoted;
using Words = std::vector<std::string>;

// "--ranks" of "-n,--ranks".
std::string LongName(const Argument& argument) {
  return argument.name.substr(argument.name.find(',') + 1);
}

bool IsPositional(const Argument& argument) {
  return !argument.name.starts_with('-');
}

// Read here, since CLI11 would take "010" for eight.
absl::StatusOr<int64_t> ParseInteger(const Argument& argument,
                                     const std::string& word) {
  int64_t value = 0;
  if (!absl::SimpleAtoi(word, &value)) {
    return UsageError(
        Cat(LongName(argument), " takes a whole number, not ", Quoted(word)));
  }
  if (value < argument.min) {
    return UsageError(Cat(LongName(argument), " must be at least ",
                          argument.min, ", not ", word));
  }
  if (value > argument.max) {
    return UsageError(Cat(LongName(argument), " must be at most ", argument.max,
                          ", not ", word));
  }
  return value;
}

absl::Status Store(const Argument& argument, const Words& words) {
  if (words.empty()) {
    return argument.required
               ? UsageError(Cat(LongName(argument), " is required"))
               : absl::OkStatus();
  }
  const std::string& word = words.back();
  const Words& choices = argument.choices;
  if (const auto* list = std::get_if<Words*>(&argument.target)) {
    **list = words;
  } else if (const auto* flag = std::get_if<bool*>(&argument.target)) {
    **flag = true;
  } else if (const auto* text = std::get_if<std::string*>(&argument.target)) {
    if (!choices.empty() && std::ranges::find(choices, word) == choices.end()) {
      return UsageError(Cat(LongName(argument), " must be one of ",
                            internal::QuotedList(choices), ", not ",
                            Quoted(word)));
    }
    **text = word;
  } else if (const auto* number = std::get_if<int64_t*>(&argument.target)) {
    STOKER_ASSIGN_OR_RETURN(**number, ParseInteger(argument, word));
  } else {
    STOKER_ASSIGN_OR_RETURN(*std::get<std::optional<int64_t>*>(argument.target),
                            ParseInteger(argument, word));
  }
  return absl::OkStatus();
}

// One subcommand's place in the parser.
class Subcommand {
 public:
  Subcommand(CLI::App& app, Command& command)
      : command_(&command),
        usage_(command.Describe()),
        parser_(app.add_subcommand(usage_.name, usage_.summary)) {
    for (const Argument& argument : usage_.arguments) {
      options_.push_back(AddOption(argument));
    }
    parser_->footer(usage_.hint);
  }

  const std::string& name() const { return usage_.name; }
  const std::string& hint() const { return usage_.hint; }
  bool chosen() const { return parser_->parsed(); }

  // `usual` is the parser's help on this subcommand.
  absl::Status PrintHelp(const std::string& usual) const {
    for (size_t i = 0; i < options_.size(); ++i) {
      const Argument& argument = usage_.arguments[i];
      if (options_[i]->count() > 0 &&
          std::holds_alternative<std::string*>(argument.target)) {
        STOKER_RETURN_IF_ERROR(Store(argument, options_[i]->results()));
      }
    }
    return PrintResult(usual + command_->MoreHelp());
  }

  // `literal` are the words after "--", which the parser must not see: it would
  // split one in square brackets at its commas.
  absl::Status Run(const Words& literal) const {
    auto next = literal.begin();
    for (size_t i = 0; i < options_.size(); ++i) {
      const Argument& argument = usage_.arguments[i];
      const bool is_list = std::holds_alternative<Words*>(argument.target);
      Words words = options_[i]->results();
      while (IsPositional(argument) && next != literal.end() &&
             (is_list || words.empty())) {
        words.push_back(*next++);
      }
      STOKER_RETURN_IF_ERROR(Store(argument, words));
    }
    if (next != literal.end()) {
      return UsageError(Cat("unexpected argument ", Quoted(*next)));
    }
    return command_->Run();
  }

 private:
  CLI::Option* AddOption(const Argument& argument) {
    if (std::holds_alternative<bool*>(argument.target)) {
      return parser_->add_flag(argument.name)
          ->description(argument.help)
          ->disable_flag_override();
    }
    CLI::Option* option = parser_->add_option(argument.name)
                              ->description(argument.help)
                              ->type_name(argument.value_name);
    if (!std::holds_alternative<Words*>(argument.target)) {
      return option->take_last();
    }
    if (IsPositional(argument)) option->expected(1, -1)->allow_extra_args();
    return option->take_all();
  }

  Command* command_;
  Usage usage_;
  CLI::App* parser_;
  std::vector<CLI::Option*> options_;
};

absl::Status UnknownCommand(const std::string& word,
                            const std::vector<Subcommand>& subcommands) {
  Words names;
  names.reserve(subcommands.size());
  for (const Subcommand& subcommand : subcommands) {
    names.push_back(subcommand.name());
  }
  if (std::ranges::find(names, word) != names.end()) return absl::OkStatus();
  return UsageError(Cat("there is no command ", Quoted(word),
                        internal::SuggestionOrStop(word, names),
                        " The commands are ", internal::QuotedList(names)));
}

absl::Status UnexpectedWord(const std::string& word,
                            const std::vector<Subcommand>& subcommands) {
  const auto chosen = std::ranges::find_if(subcommands, &Subcommand::chosen);
  const std::string hint = chosen != subcommands.end() ? chosen->hint() : "";
  return UsageError(Cat("unexpected argument ", Quoted(word), "; see --help",
                        hint.empty() ? "" : ". ", hint));
}

}  // namespace

absl::Status RunCommandLine(
    const std::vector<std::unique_ptr<Command>>& commands, Words words) {
  CLI::App app("Stoker keeps nets fed.", "stoker");
  app.set_version_flag("--version", std::string("stoker ") + kVersion);
  app.require_subcommand(0, 1);
  std::vector<Subcommand> subcommands;
  subcommands.reserve(commands.size());
  for (const auto& command : commands) subcommands.emplace_back(app, *command);

  if (!words.empty() && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  if (!words.empty() && !words[0].starts_with('-')) {
    STOKER_RETURN_IF_ERROR(UnknownCommand(words[0], subcommands));
  }
  Words literal;
  if (const auto dashes = std::ranges::find(words, "--");
      dashes != words.end()) {
    literal.assign(std::next(dashes), words.end());
    words.erase(dashes, words.end());
  }
  std::ranges::reverse(words);  // CLI11 takes them from the back.
  try {
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    const auto chosen = std::ranges::find_if(subcommands, &Subcommand::chosen);
    return chosen != subcommands.end() ? chosen->PrintHelp(app.help())
                                       : PrintResult(app.help());
  } catch (const CLI::CallForVersion& version) {
    return PrintResult(Cat(version.what(), "\n"));
  } catch (const CLI::ExtrasError&) {
    return UnexpectedWord(app.remaining(/*recurse=*/true).front(), subcommands);
  } catch (const CLI::ParseError& error) {
    return UsageError(Cat(error.what(), "; see --help"));
  }
  for (const Subcommand& subcommand : subcommands) {
    if (subcommand.chosen()) return subcommand.Run(literal);
  }
  PrintMessage(app.help());
  return QuietExit(2);
}

}  // namespace stoker::cli
