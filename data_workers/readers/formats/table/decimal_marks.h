// Decides what "1,234" and "1.234" mean in a table that has no option
// `decimal`, from the table's other numbers.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DECIMAL_MARKS_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DECIMAL_MARKS_H_

#include <atomic>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/formats/table/table_layout.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// What some numbers show.
struct MarkEvidence {
  bool points = false;
  bool commas = false;
  bool has_ambiguous = false;

  bool any() const { return points || commas; }
  // The decimal mark, or 0 if they show none or both.
  char mark() const { return points == commas ? '\0' : points ? '.' : ','; }
};

// The evidence in some rows of a table, for each column and for all together.
struct TableEvidence {
  std::vector<MarkEvidence> columns;
  MarkEvidence all;

  // What the column's own numbers show, or else what all do.
  char MarkOf(size_t column) const {
    return columns[column].any() ? columns[column].mark() : all.mark();
  }
};

// The marks of one file. Its first rows usually tell. If a number comes that
// they do not settle, the file is read ahead, once. It is safe for several
// threads.
class DecimalMarks {
 public:
  // `fields` has each column's field. `others_have_commas` tells whether the
  // source's other files show decimal commas. The format must outlive this.
  DecimalMarks(const RecordFormat& format, int file, const TableLayout& layout,
               std::vector<int> fields,
               std::function<absl::StatusOr<bool>()> others_have_commas);

  const TableEvidence& head() const { return head_; }
  // The style that the first rows suggest, which is for lists.
  NumberStyle LikelyStyle() const;

  // Whether `text` needs no style, if it is a number as programs write it.
  bool IsPlain(size_t column, std::string_view text) const {
    const MarkEvidence& own = head_.columns[column];
    return !own.commas &&
           (own.points || text.size() < 5 || text[text.size() - 4] != '.' ||
            takes_points_[column].load(std::memory_order_relaxed));
  }
  // The style for `text`, a single real number. It fails if `text` disproves
  // the mark that other numbers of its column are read with.
  absl::StatusOr<NumberStyle> StyleFor(size_t column, std::string_view text,
                                       const FetchContext* call) const;

 private:
  // Evidence that is read on first use. It does not change once it is ready.
  struct LazyEvidence {
    std::atomic<bool> is_ready = false;
    TableEvidence evidence;
  };

  // The style for a number such as "1.234", given what the file's start shows.
  absl::StatusOr<NumberStyle> StyleForAmbiguous(
      size_t column, const TableEvidence& start) const;
  template <typename Cells>
  void AddRow(const Cells& cells, TableEvidence& evidence) const;
  // Reads the whole file, or stops once it has read enough to show a mark.
  absl::StatusOr<const TableEvidence*> ReadAhead(
      bool whole, const FetchContext* call) const;

  const RecordFormat& format_;
  const int file_;
  const Dialect dialect_;
  const std::vector<int> fields_;
  const std::function<absl::StatusOr<bool>()> others_have_commas_;
  TableEvidence head_;
  // The first rows have a decimal comma in a field that is not read as a
  // number.
  bool has_any_commas_ = false;
  // For each column, whether "1.234" has turned out to have a decimal point.
  mutable std::vector<std::atomic<bool>> takes_points_;

  mutable Mutex reading_;  // Held while a LazyEvidence is made.
  mutable LazyEvidence start_;
  mutable LazyEvidence whole_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DECIMAL_MARKS_H_
