#include "data_workers/readers/formats/table/decimal_marks.h"

#include <algorithm>
#include <set>
#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// A quick test for text such as "12.345", which shows no decimal mark.
bool HasThreeDecimals(std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(1);
  if (text.size() < 5 || text.size() > 7) return false;
  const char* const end = text.data() + text.size();
  const auto is_digit = [](char byte) { return byte >= '0' && byte <= '9'; };
  return end[-4] == '.' && text[0] != '0' &&
         std::all_of(end - 3, end, is_digit) &&
         std::all_of(text.data(), end - 4, is_digit);
}

// An address such as "192.168.100.200" does not show it.
bool ShowsDecimalComma(std::string_view text) {
  return ImpliedMark(text) == ',' && LooksLikeNumber(text) &&
         (text.find(',') != std::string_view::npos ||
          std::ranges::count(text, '.') != 3);
}

}  // namespace

template <typename Cells>
void DecimalMarks::AddRow(const Cells& cells, TableEvidence& evidence) const {
  for (size_t i = 0; i < fields_.size(); ++i) {
    const Column& column = format_.columns()[i];
    const auto field = static_cast<size_t>(fields_[i]);
    if (column.type == DataType::kBytes || field >= cells.size()) continue;
    MarkEvidence& own = evidence.columns[i];
    const char mark = HasThreeDecimals(cells[field])
                          ? kAmbiguousMark
                          : ImpliedMark(cells[field]);
    if (mark == kAmbiguousMark) {
      own.has_ambiguous = true;
    } else if (mark == '.' && !own.points && LooksLikeNumber(cells[field])) {
      own.points = evidence.all.points = true;
    } else if (mark == ',' && !own.commas &&
               column.has_one_value() &&  // In a list, it may part values.
               LooksLikeNumber(cells[field])) {
      own.commas = evidence.all.commas = true;
    }
  }
}

DecimalMarks::DecimalMarks(
    const RecordFormat& format, int file, const TableLayout& layout,
    std::vector<int> fields,
    std::function<absl::StatusOr<bool>()> others_have_commas)
    : format_(format),
      file_(file),
      dialect_(layout.dialect),
      fields_(std::move(fields)),
      others_have_commas_(std::move(others_have_commas)),
      takes_points_(fields_.size()) {
  head_.columns.resize(fields_.size());
  std::set<size_t> lists;  // Fields in which a comma may part values.
  for (size_t i = 0; i < fields_.size(); ++i) {
    if (!format.columns()[i].has_one_value()) lists.insert(fields_[i]);
  }
  for (const std::vector<std::string>& row : layout.rows) {
    AddRow(row, head_);
    if (head_.all.any()) continue;
    for (size_t i = 0; i < row.size() && !has_any_commas_; ++i) {
      has_any_commas_ = ShowsDecimalComma(row[i]) && !lists.contains(i);
    }
  }
}

NumberStyle DecimalMarks::LikelyStyle() const {
  if (head_.all.any()) return {.decimal = head_.all.mark(), .shown = true};
  // Spreadsheets write semicolons where the comma marks decimals.
  return {dialect_.delimiter == ';' ? ',' : '.'};
}

absl::StatusOr<const TableEvidence*> DecimalMarks::ReadAhead(
    bool whole, const FetchContext* call) const {
  constexpr int64_t kEnoughBytes = 4 << 20;
  LazyEvidence& lazy = whole ? whole_ : start_;
  if (lazy.is_ready.load(std::memory_order_acquire)) return &lazy.evidence;
  const MutexLock lock(reading_);
  if (lazy.is_ready) return &lazy.evidence;
  const auto cancelled = [call] {
    return call != nullptr && call->cancelled();
  };
  TableEvidence evidence = head_;
  RecordScanner scanner(format_, file_);
  ByteArena arena;
  std::vector<std::string_view> cells;
  for (bool more = true; more;) {
    if (cancelled()) return ReadingStopped();
    RecordBlock block;
    const absl::Status status = scanner.Next(
        format_.files().environment().context->pool(), block, cancelled);
    // Damage is left for the reading itself to report, at its place.
    if (!status.ok() && !IsFaultOfRecord(status)) return status;
    for (const RawRecord& record : block.records) {
      if (!whole && evidence.all.any() &&
          record.position.offset > kEnoughBytes) {
        more = false;
        break;
      }
      arena.Clear();
      if (dialect_.Split(WithoutUtf8Mark(record.bytes), arena, cells).ok()) {
        AddRow(cells, evidence);
      }
    }
    more = more && status.ok() && !block.records.empty();
  }
  lazy.evidence = std::move(evidence);
  lazy.is_ready.store(true, std::memory_order_release);
  return &lazy.evidence;
}

absl::StatusOr<NumberStyle> DecimalMarks::StyleForAmbiguous(
    size_t column, const TableEvidence& start) const {
  // Only the column's own numbers prove that a mark groups thousands.
  if (start.all.any()) {
    return NumberStyle{start.MarkOf(column),
                       /*stated=*/start.columns[column].mark() != 0,
                       /*shown=*/true};
  }
  // Nothing tells. A point then marks decimals, as in any program's output,
  // unless there is a sign of a country that writes commas.
  if (dialect_.delimiter == ';' || has_any_commas_) return NumberStyle{0};
  STOKER_ASSIGN_OR_RETURN(const bool commas, others_have_commas_());
  return NumberStyle{commas ? '\0' : '.'};
}

absl::StatusOr<NumberStyle> DecimalMarks::StyleFor(
    size_t column, std::string_view text, const FetchContext* call) const {
  const char implied = ImpliedMark(text);
  const NumberStyle own = {implied == ',' ? ',' : '.'};
  const char first = head_.columns[column].mark();
  if (implied == 0 || implied == first) return own;
  if (implied != kAmbiguousMark && !LooksLikeNumber(text)) return own;
  STOKER_ASSIGN_OR_RETURN(const TableEvidence* start, ReadAhead(false, call));
  if (implied == kAmbiguousMark) {
    STOKER_ASSIGN_OR_RETURN(const NumberStyle style,
                            StyleForAmbiguous(column, *start));
    if (style.decimal == '.') {
      takes_points_[column].store(true, std::memory_order_relaxed);
    }
    return style;
  }
  const char assumed = first == '.' ? first : start->MarkOf(column);
  if (assumed == 0 || assumed == implied) return own;
  STOKER_ASSIGN_OR_RETURN(const TableEvidence* whole, ReadAhead(true, call));
  if (!whole->columns[column].has_ambiguous) return own;
  return FaultOfFile(InvalidArgument(
      QuotedStart(text), " has the decimal mark \"", std::string(1, implied),
      "\" and earlier numbers have the other, so those like 1.234 or 1,234 are "
      "ambiguous; set decimal=. or decimal=, for this column's mark"));
}

}  // namespace stoker::internal
