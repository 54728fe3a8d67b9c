// The formats csv, tsv and text.

#include <fnmatch.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/formats/table/delimited_parser.h"
#include "data_workers/readers/formats/table/doubtful_rows.h"
#include "data_workers/readers/formats/table/header_names.h"
#include "data_workers/readers/formats/table/table_layout.h"
#include "data_workers/readers/storage/paths.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Spark names a shard like part-00000-ID-c000.csv.
bool IsNamedBySpark(const std::string& path) {
  return fnmatch("part-[0-9]*-*c[0-9][0-9][0-9].*",
                 std::string(BaseName(path)).c_str(), 0) == 0;
}

// Settles the columns of all files once, in SetUp. Each file then gets a parser
// for its own layout, so shards may differ in delimiter and column order.
class DelimitedFormat : public RecordFormat {
 public:
  DelimitedFormat(FileSetPtr files, DelimitedOptions options)
      : RecordFormat(std::move(files)),
        options_(std::move(options)),
        takes_all_(options_.columns.empty()) {}

  // Without `columns`, the first file that has rows names them.
  absl::Status SetUp() {
    for (int file = 0; file < files().count() && options_.columns.empty();
         ++file) {
      STOKER_RETURN_IF_ERROR(Annotate(NameColumns(file), files().path(file)));
    }
    std::vector<Column> wanted = options_.columns;
    if (!takes_all_) {
      std::erase_if(wanted, [](const Column& column) {
        return column.name == kUnwantedColumn;
      });
    }
    SetColumns(std::move(wanted));
    return absl::OkStatus();
  }

  std::string FramingKey() const override {
    const TableSettings& table = options_.table;
    // Saved states hold this, so it leaves out which delimiters are tried.
    return Cat("delimited ",
               table.delimiters.size() == 1 ? table.delimiters : "any", " ",
               int{table.quote}, " ", table.quote_stated, table.header,
               options_.keep_blank, " ", table.skip_rows.value_or(-1), " ",
               options_.encoding,
               table.units_row == RowChoice::kSkip ? " no units" : "",
               options_.totals_row == RowChoice::kSkip ? " no totals" : "",
               table.backslash.value_or(false) ? " backslash" : "");
  }

  std::string IndexKey() const override {
    return options_.rows_of_gaps == RowChoice::kUnset ? FramingKey() + " gaps"
                                                      : FramingKey();
  }

 private:
  // Drops the unnamed columns at the end, which are a spreadsheet's padding,
  // and gives the other unnamed ones a default name.
  static std::vector<std::string> FullNames(std::vector<std::string> names) {
    while (!names.empty() && names.back().empty()) names.pop_back();
    for (size_t i = 0; i < names.size(); ++i) {
      if (names[i].empty()) names[i] = DefaultColumnName(i);
    }
    return names;
  }

  // Takes the columns from the file's header or first row, if it has one.
  absl::Status NameColumns(int file) {
    STOKER_ASSIGN_OR_RETURN(const TextHead head,
                            ReadTextHead(files(), file, options_.encoding));
    STOKER_ASSIGN_OR_RETURN(const TableLayout layout,
                            FindTableLayout(head, options_.table, {}));
    if (options_.encoding != kBinaryEncoding) {
      STOKER_RETURN_IF_ERROR(Annotate(CheckUtf8(layout.header_row),
                                      Cat("line ", layout.header_line)));
    }
    const size_t width = options_.table.header || layout.rows.empty()
                             ? layout.names.size()
                             : layout.rows[0].size();
    if (width > kMostInferredColumns) {
      return InvalidArgument(
          "it has ", width,
          " columns; pick some with the option columns, which is needed above ",
          kMostInferredColumns);
    }
    for (const std::string& name : FullNames(layout.names)) {
      options_.columns.push_back(Column::Named(name));
    }
    if (!options_.table.header && !layout.rows.empty()) {
      for (size_t i = 0; i < layout.rows[0].size(); ++i) {
        options_.columns.push_back(Column::Named(DefaultColumnName(i)));
      }
    }
    for (const std::string& name : layout.names) {
      if (!name.empty()) header_columns_.push_back(Column::Named(name));
    }
    named_by_ = file;
    return absl::OkStatus();
  }

  // The columns that FindTableLayout is to look for in a file.
  std::vector<Column> ExpectedColumns(int file) const {
    // The file that named the columns must get the same layout as it did then.
    if (file == named_by_) return {};
    if (!options_.table.header) return options_.columns;
    return takes_all_ ? header_columns_ : columns();
  }

  absl::StatusOr<std::unique_ptr<FileParser>> MakeParser(
      int file) const override {
    return MakeTableParser(file);
  }

  absl::StatusOr<std::unique_ptr<DelimitedParser>> MakeTableParser(
      int file) const {
    STOKER_ASSIGN_OR_RETURN(const TextHead head,
                            ReadTextHead(files(), file, options_.encoding));
    STOKER_ASSIGN_OR_RETURN(
        const TableLayout layout,
        FindTableLayout(head, options_.table, ExpectedColumns(file)));
    auto parser = std::make_unique<DelimitedParser>(options_);
    parser->start = layout.start;
    parser->encoding = head.encoding;
    parser->dialect = layout.dialect;
    parser->line_end = head.line_end;
    STOKER_RETURN_IF_ERROR(options_.table.header
                               ? MapColumnsByHeader(layout, *parser)
                               : MapColumnsInOrder(layout, *parser));
    parser->allows_empty_tail = parser->width > 1 || layout.names.size() > 1;
    parser->doubts_quotes = options_.table.QuotesAreInDoubt(layout.dialect);
    parser->doubts_escapes = !options_.table.backslash &&
                             layout.dialect.quote != 0 &&
                             !layout.dialect.backslash &&
                             !HasDoubledQuote(layout.dialect, head.text);
    parser->doubts_backslashes =
        parser->doubts_escapes && IsNamedBySpark(files().path(file));
    RowStarts& starts = parser->doubtful_starts = RowStarts(layout.dialect);
    if (parser->width > 1) {
      for (const std::string& name : layout.names) starts.Add(name);
      for (const std::string_view label : kTotalsLabels) starts.Add(label);
    }
    parser->has_byte_order_mark = head.text.starts_with(kUtf8Mark);
    if (options_.decimal != 0) {
      parser->style = {.decimal = options_.decimal, .stated = true};
    } else {
      parser->marks.emplace(*this, file, layout, parser->field_of_column,
                            [this] { return SomeFileHasDecimalCommas(); });
      parser->style = parser->marks->LikelyStyle();
    }
    return parser;
  }

  // Tells `parser` which field each column reads, going by the header's names.
  absl::Status MapColumnsByHeader(const TableLayout& layout,
                                  DelimitedParser& parser) const {
    parser.names = FullNames(layout.names);
    parser.width = parser.names.size();
    parser.max_filled = takes_all_ ? parser.width : layout.names.size();
    if (parser.width > 1) parser.later_header = LaterHeader(layout);
    if (parser.names.empty()) {
      // The file's head has only blank rows.
      parser.field_of_column.resize(columns().size());
      return absl::OkStatus();
    }
    const std::string place = Cat("line ", layout.header_line, ": the header ");
    const HeaderNames header(parser.names);
    for (const Column& column : columns()) {
      const std::vector<int> found = header.Find(column);
      if (found.size() != 1) {
        return InvalidArgument(
            place, "has ", found.size(), " columns named ",
            Quoted(column.fields[0]),
            "; pick others with the option columns, or name them all with "
            "columns, header=false and skip_rows=",
            layout.header_line);
      }
      parser.field_of_column.push_back(found[0]);
    }
    if (takes_all_ && parser.width != columns().size()) {
      return InvalidArgument(place, "has ", QuotedList(parser.names),
                             ", which is more than ", files().path(named_by_),
                             " has; pick those that all files have with the "
                             "option columns");
    }
    return absl::OkStatus();
  }

  // Does the same for a table without a header, where `columns` lists all
  // fields.
  absl::Status MapColumnsInOrder(const TableLayout& layout,
                                 DelimitedParser& parser) const {
    for (const Column& column : options_.columns) {
      parser.names.push_back(column.name);
    }
    parser.max_filled = parser.width = parser.names.size();
    for (int i = 0; i < std::ssize(parser.names); ++i) {
      if (parser.names[i] != kUnwantedColumn) {
        parser.field_of_column.push_back(i);
      }
    }
    if (!layout.rows.empty() && parser.width > 1 &&
        HeaderNames(layout.rows[0]).FirstAbsent(columns()) == nullptr) {
      return InvalidArgument(
          "its first row holds the columns' names, so it is no data; set "
          "header=true");
    }
    return absl::OkStatus();
  }

  // Whether the first rows of some files show decimal commas. It looks at a few
  // that are spread over the source, once.
  absl::StatusOr<bool> SomeFileHasDecimalCommas() const {
    constexpr int kMostFiles = 16;
    if (looked_for_commas_.load(std::memory_order_acquire))
      return has_commas_.load();
    const int count = std::min(files().count(), kMostFiles);
    for (int64_t i = 0; count > 1 && i < count && !has_commas_; ++i) {
      const auto parser = MakeTableParser(
          static_cast<int>(i * (files().count() - 1) / (count - 1)));
      if (!parser.ok() && !IsFaultOfRecord(parser.status())) {
        return parser.status();
      }
      if (parser.ok() && (*parser)->marks->head().all.commas)
        has_commas_ = true;
    }
    looked_for_commas_.store(true, std::memory_order_release);
    return has_commas_.load();
  }

  DelimitedOptions options_;
  // The user chose no columns.
  const bool takes_all_;
  // With `takes_all_`, the file that named the columns.
  int named_by_ = -1;
  // The columns that have a name in that file's header.
  std::vector<Column> header_columns_;
  // The answer of SomeFileHasDecimalCommas, which threads may work out at once.
  mutable std::atomic<bool> has_commas_ = false;
  mutable std::atomic<bool> looked_for_commas_ = false;
};

template <TableKind kKind>
absl::StatusOr<OpenedFilesPtr> OpenTable(FormatInput input,
                                         KeyValueOptions& options) {
  DelimitedOptions chosen =
      ReadDelimitedOptions(kKind, input.is_zipped, options);
  auto format = std::make_shared<DelimitedFormat>(
      MakeFileSet(std::move(input), options), std::move(chosen));
  STOKER_RETURN_IF_ERROR(options.status());
  STOKER_RETURN_IF_ERROR(format->SetUp());
  return OpenedRecords(std::move(format));
}

// Whether there are several lines, and each has `delimiter` as often as the
// first.
bool SplitsEvenly(std::span<const std::string> lines, char delimiter) {
  if (lines.size() < 2) return false;
  const auto count = std::ranges::count(lines[0], delimiter);
  return count > 0 && std::ranges::all_of(lines, [&](const std::string& line) {
           return std::ranges::count(line, delimiter) == count;
         });
}

Likeness ProbeCsv(std::span<const std::string> lines) {
  return SplitsEvenly(lines, ',') || SplitsEvenly(lines, ';') ? Likeness::kWeak
                                                              : Likeness::kNone;
}

Likeness ProbeTsv(std::span<const std::string> lines) {
  return SplitsEvenly(lines, '\t') ? Likeness::kStrong : Likeness::kNone;
}

// Lines with an uneven number of delimiters may be prose or a table, so no
// format claims them.
Likeness ProbePlainText(std::span<const std::string> lines) {
  return lines.empty() || lines[0].find_first_of("\t;,") == std::string::npos
             ? Likeness::kWeak
             : Likeness::kNone;
}

}  // namespace

std::vector<Format> TableFormats() {
  return {{.name = "csv",
           .blobs = "One for each column",
           .extensions = {"csv"},
           .probe_text = ProbeCsv,
           .holds_only_text = true,
           .options = OptionsOfTable(),
           .open = OpenTable<TableKind::kCsv>},
          {.name = "tsv",
           .blobs = "One for each column",
           .extensions = {"tsv", "tab"},
           .probe_text = ProbeTsv,
           .holds_only_text = true,
           .options = OptionsOfTable(),
           .open = OpenTable<TableKind::kTsv>},
          {.name = "text",
           .blobs = "`text`, a line",
           .extensions = {"txt", "text", "log"},
           .probe_text = ProbePlainText,
           .holds_only_text = true,
           .zip_advice = "; blank lines of text count, unless blank_lines=skip "
                         "or zip.blank_lines=skip",
           .options = OptionsOfTable(),
           .open = OpenTable<TableKind::kText>}};
}

}  // namespace stoker::internal
