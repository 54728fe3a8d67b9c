#include "data_workers/readers/formats/table/delimited_options.h"

#include <algorithm>
#include <map>

#include <absl/strings/ascii.h>

#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// An option that is one character, or one of the words for it.
std::optional<char> CharacterOption(KeyValueOptions& options,
                                    std::string_view key,
                                    const std::map<std::string, char>& words) {
  const std::optional<std::string> text = options.Text(key);
  if (!text) return std::nullopt;
  if (const auto word = words.find(absl::AsciiStrToLower(*text));
      word != words.end()) {
    return word->second;
  }
  if (text->size() == 1 && text->find_first_of("\r\n") != 0) return (*text)[0];
  std::vector<std::string> names;
  names.reserve(words.size());
  for (const auto& [name, character] : words) names.push_back(name);
  options.Refuse(key,
                 "must be one ASCII character, or one of " + QuotedList(names));
  return std::nullopt;
}

std::optional<char> ReadDelimiterOption(KeyValueOptions& options,
                                        std::string_view key) {
  return CharacterOption(options, key,
                         {{"tab", '\t'},
                          {"\\t", '\t'},
                          {"space", ' '},
                          {"comma", ','},
                          {"semicolon", ';'},
                          {"none", 0}});
}

char ReadListDelimiterOption(KeyValueOptions& options,
                             const DelimitedOptions& chosen) {
  if (std::ranges::all_of(chosen.columns, &Column::has_one_value)) {
    options.Inapplicable("list_delimiter",
                         "needs a list among the columns, as in tags:string[]");
    return 0;
  }
  const std::optional<char> delimiter =
      ReadDelimiterOption(options, "list_delimiter");
  if (delimiter == 0 || delimiter == (chosen.decimal == ',' ? ',' : '.')) {
    options.Refuse("list_delimiter",
                   "must be a character other than the decimal mark");
  }
  return delimiter.value_or(0);
}

char ReadDecimalOption(KeyValueOptions& options) {
  const char decimal =
      CharacterOption(options, "decimal", {{"point", '.'}, {"comma", ','}})
          .value_or(0);
  if (decimal != 0 && decimal != '.' && decimal != ',') {
    options.Refuse("decimal", "must be . or ,");
  }
  return decimal;
}

}  // namespace

DelimitedOptions ReadDelimitedOptions(std::string_view format,
                                      KeyValueOptions& options) {
  DelimitedOptions chosen{.columns = ParseColumns(options),
                          .encoding = options.Text("encoding").value_or(""),
                          .decimal = ReadDecimalOption(options),
                          .missing = options.Text("missing")};
  const std::optional<char> delimiter =
      ReadDelimiterOption(options, "delimiter");
  const std::optional<char> quote = CharacterOption(options, "quote",
                                                    {{"true", '"'},
                                                     {"on", '"'},
                                                     {"yes", '"'},
                                                     {"1", '"'},
                                                     {"false", 0},
                                                     {"off", 0},
                                                     {"no", 0},
                                                     {"0", 0},
                                                     {"none", 0}});
  chosen.list_delimiter = ReadListDelimiterOption(options, chosen);
  const std::optional<bool> header = options.Flag("header");

  // A spreadsheet's "text" is a table, and naming several columns says so.
  const bool lines = format == "text" && chosen.columns.size() < 2 &&
                     delimiter.value_or(0) == 0;
  TableSettings& table = chosen.table;
  if (delimiter || lines) {
    table.delimiters = {delimiter.value_or(0)};
  } else if (format == "tsv") {
    table.delimiters = "\t";
    table.may_be_csv = true;
  } else {
    table.delimiters = format == "text"        ? "\t,;|"
                       : chosen.decimal == ',' ? ";,\t|"
                                               : ",;\t|";
  }
  table.quote = quote.value_or(format == "csv" ? '"' : 0);
  table.quote_stated = quote.has_value();
  table.header = header.value_or(!lines);
  table.header_stated = header.has_value();
  table.skip_rows = options.Integer("skip_rows", 0, 1 << 16);
  if (table.quote != 0 && table.delimiters[0] == table.quote) {
    options.Refuse("quote", "must differ from the delimiter");
  }
  if (lines) {
    chosen.keep_blank =
        options.Choice("blank_lines", {"skip", "keep"}) == "keep";
    if (chosen.columns.empty() && !table.header) {
      chosen.columns.push_back(Column::Named("text"));
    }
  }
  if (!chosen.columns.empty() &&
      std::ranges::all_of(chosen.columns, [](const Column& column) {
        return column.name == kUnwantedColumn;
      })) {
    options.Refuse("columns", "it leaves out every column");
  }
  return chosen;
}

}  // namespace stoker::internal
