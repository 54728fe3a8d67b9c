#include "data_workers/readers/formats/table/delimited_options.h"

#include <algorithm>
#include <map>
#include <utility>

#include <absl/strings/ascii.h>

#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

constexpr Option kHeaderOption = {
    .key = "header",
    .type = OptionType::kFlag,
    .help =
        "Whether a row names the columns. The default is `true`, except for "
        "plain lines of `text`."};
constexpr Option kDelimiterOption = {
    .key = "delimiter",
    .help =
        "A character, `tab`, `space`, `comma`, `semicolon` or `none`. By "
        "default, `csv` detects a comma, "
        "semicolon, tab or bar in each file, and `tsv` takes tabs, or the "
        "header's delimiter in a file without any."};
constexpr Option kQuoteOption = {
    .key = "quote",
    .help =
        "`true`, `false` or the character. The default is `true` for `csv`, "
        "and for a file whose header quotes every name."};
constexpr Option kEscapeOption = {
    .key = "escape",
    .type = OptionType::kChoice,
    .help =
        "How a quote is written within quotes: `double`, or after a "
        "`backslash` as by Spark. "
        "It turns quotes on. The default is `double`, unless a file's first "
        "rows need the other.",
    .choices = "double|backslash"};
constexpr Option kListDelimiterOption = {
    .key = "list_delimiter",
    .help =
        "What separates the values of a list: a character, `comma`, "
        "`semicolon`, `tab` or `space`. "
        "The default is spaces. Blanks around a value are dropped.",
    .effect = OptionEffect::kResumable};
constexpr Option kSkipRowsOption = {
    .key = "skip_rows",
    .type = OptionType::kInteger,
    .help =
        "The lines above the table, within the first 64 KiB. By default, "
        "titles are found.",
    .min = 0,
    .max = 1 << 16};
constexpr Option kBlankLinesOption = {
    .key = "blank_lines",
    .type = OptionType::kChoice,
    .help =
        "`keep` makes a sample of each blank line of a single column, and of "
        "each row of empty cells. The default is `skip`, but zipped lines of "
        "`text` are kept, and so are rows of empty cells with `missing`.",
    .choices = "skip|keep"};
constexpr Option kUnitsRowOption = {
    .key = "units_row",
    .type = OptionType::kChoice,
    .help =
        "What to do with a row of words between the header and numbers. By "
        "default it is an error.",
    .choices = "skip|keep"};
constexpr Option kTotalsRowOption = {
    .key = "totals_row",
    .type = OptionType::kChoice,
    .help =
        "What to do with a last row of numbers that is labelled like `Total`. "
        "By default it is an error.",
    .choices = "skip|keep"};

RowChoice ReadRowChoice(KeyValueOptions& options, const Option& option) {
  if (!options.Has(option)) return RowChoice::kUnset;
  return options.Choice(option) == "keep" ? RowChoice::kKeep : RowChoice::kSkip;
}

// Reads an option that is one character, or one of the words for it.
std::optional<char> CharacterOption(KeyValueOptions& options,
                                    const Option& option,
                                    const std::map<std::string, char>& words) {
  const std::optional<std::string> text = options.TextIfSet(option);
  if (!text) return std::nullopt;
  if (const auto word = words.find(absl::AsciiStrToLower(*text));
      word != words.end()) {
    return word->second;
  }
  if (text->size() == 1 && text->find_first_of("\r\n") != 0) return (*text)[0];
  std::vector<std::string> names;
  names.reserve(words.size());
  for (const auto& [name, character] : words) names.push_back(name);
  options.Refuse(option,
                 "must be one ASCII character, or one of " + QuotedList(names));
  return std::nullopt;
}

std::optional<char> ReadDelimiterOption(KeyValueOptions& options,
                                        const Option& option) {
  return CharacterOption(options, option,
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
    options.Inapplicable(kListDelimiterOption,
                         "needs a list among the columns, as in tags:string[]");
    return 0;
  }
  const std::optional<char> delimiter =
      ReadDelimiterOption(options, kListDelimiterOption);
  if (delimiter == 0 || delimiter == (chosen.decimal == ',' ? ',' : '.')) {
    options.Refuse(kListDelimiterOption,
                   "must be a character other than the decimal mark");
  }
  return delimiter.value_or(0);
}

}  // namespace

OptionList OptionsOfTable() {
  return WithRecordOptions(
      {&kColumnsOption, &kMissingOption, &kEncodingOption, &kHeaderOption,
       &kDelimiterOption, &kQuoteOption, &kEscapeOption, &kListDelimiterOption,
       &kDecimalOption, &kSkipRowsOption, &kBlankLinesOption, &kUnitsRowOption,
       &kTotalsRowOption});
}

DelimitedOptions ReadDelimitedOptions(TableKind kind, bool is_zipped,
                                      KeyValueOptions& options) {
  DelimitedOptions chosen{.columns = ParseColumns(options),
                          .encoding = options.Text(kEncodingOption),
                          .decimal = ReadDecimalOption(options),
                          .missing = options.TextIfSet(kMissingOption)};
  const std::optional<char> delimiter =
      ReadDelimiterOption(options, kDelimiterOption);
  const std::optional<char> quote = CharacterOption(options, kQuoteOption,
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

  // `text` is read as plain lines, unless a delimiter or several columns show
  // that it is a table, such as a spreadsheet's "text" export.
  const bool lines = kind == TableKind::kText && chosen.columns.size() < 2 &&
                     delimiter.value_or(0) == 0;
  TableSettings& table = chosen.table;
  if (delimiter || lines) {
    table.delimiters = {delimiter.value_or(0)};
  } else if (kind == TableKind::kTsv) {
    table.delimiters = "\t";
    table.may_be_csv = true;
  } else {
    table.delimiters = kind == TableKind::kText ? "\t,;|"
                       : chosen.decimal == ','  ? ";,\t|"
                                                : ",;\t|";
  }
  options.Inapplicable(kEscapeOption, "does not go with quote=false");
  if (quote != 0 && options.Has(kEscapeOption)) {
    table.backslash = options.Choice(kEscapeOption) == "backslash";
  }
  table.quote =
      quote.value_or(kind == TableKind::kCsv || table.backslash ? '"' : 0);
  table.quote_stated = quote || table.backslash;
  table.header_stated = options.Has(kHeaderOption);
  table.header = table.header_stated ? options.Flag(kHeaderOption) : !lines;
  if (options.Has(kSkipRowsOption)) {
    table.skip_rows = options.Integer(kSkipRowsOption);
  }
  if (table.quote != 0 && table.delimiters[0] == table.quote) {
    options.Refuse(kQuoteOption, "must differ from the delimiter");
  }
  options.Inapplicable(kUnitsRowOption, "is for a table with a header");
  options.Inapplicable(kTotalsRowOption, "is for a table");
  if (table.header) table.units_row = ReadRowChoice(options, kUnitsRowOption);
  const RowChoice blank = ReadRowChoice(options, kBlankLinesOption);
  // Zipped files are paired by line number, so their blank lines count.
  chosen.keep_blank = blank == RowChoice::kKeep ||
                      (blank == RowChoice::kUnset && lines && is_zipped);
  if (!lines) {
    chosen.rows_of_gaps = blank == RowChoice::kUnset && !chosen.missing
                              ? RowChoice::kSkip
                              : blank;
    chosen.totals_row = ReadRowChoice(options, kTotalsRowOption);
  } else if (chosen.columns.empty() && !table.header) {
    chosen.columns.push_back(Column::Named("text"));
  }
  if (!chosen.columns.empty() &&
      std::ranges::all_of(chosen.columns, [](const Column& column) {
        return column.name == kUnwantedColumn;
      })) {
    options.Refuse(kColumnsOption, "it leaves out every column");
  }
  return chosen;
}

}  // namespace stoker::internal
