// Looks for each column's field in the records, so that a misspelt name is not
// read as a column of gaps.

#include <algorithm>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include <absl/strings/str_join.h>

#include "data_workers/readers/records/record_format.h"
#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"

namespace stoker::internal {
namespace {

// Parses records, and notes which columns' fields none of them has had.
class FieldSearch {
 public:
  explicit FieldSearch(const RecordFormat& format)
      : format_(format), absent_(format.columns().size()) {
    std::iota(absent_.begin(), absent_.end(), 0);
    buffers_.columns.resize(absent_.size());
    buffers_.unwanted_fields = &unwanted_;
  }

  // Reads a file, or only its first block, until the search is over.
  absl::Status Search(int file, bool whole) {
    RecordScanner scanner(format_, file);
    RecordBlock block;
    do {
      block = {};
      const absl::Status status =
          scanner.Next(format_.files().environment().context->pool(), block);
      for (const RawRecord& record : block.records) {
        STOKER_RETURN_IF_ERROR(Add(file, record.bytes));
        if (is_over()) return absl::OkStatus();
      }
      STOKER_RETURN_IF_ERROR(status);
    } while (whole && !block.records.empty());
    return absl::OkStatus();
  }

  // Where no gap is filled, the records are bad ones and speak for themselves.
  bool is_over() const {
    constexpr int64_t kMostBadRecords = 1000;
    return absent_.empty() || (!fills_gaps_ && records_ >= kMostBadRecords);
  }
  // Whether a record that lacks the absent fields has given a sample.
  bool fills_gaps() const { return fills_gaps_; }
  const std::vector<size_t>& absent() const { return absent_; }
  std::vector<std::string> unwanted() const {
    return {unwanted_.begin(), unwanted_.end()};
  }

  // Names the first absent field, and what the user may have meant.
  std::string DescribeAbsent() const {
    const Column& column = format_.columns()[absent_[0]];
    const std::vector<std::string> names = unwanted();
    return Cat("field ", Quoted(absl::StrJoin(column.fields, "|")),
               SuggestionOrStop(column.fields[0], names),
               names.empty()
                   ? ""
                   : " The other fields are " + QuotedList(names) + ".");
  }

 private:
  absl::Status Add(int file, std::string_view record) {
    constexpr size_t kLongSearchBytes = 256 << 20;
    STOKER_ASSIGN_OR_RETURN(const auto parser, format_.Parser(file));
    buffers_.arena.Clear();
    for (size_t i = 0; i < buffers_.columns.size(); ++i) {
      buffers_.columns[i].Reset(format_.columns()[i]);
    }
    const absl::Status status = parser->Parse(record, buffers_);
    if (!status.ok() && !IsFaultOfRecord(status)) {
      return Annotate(status, format_.files().path(file));
    }
    ++records_;
    fills_gaps_ = fills_gaps_ || status.ok();
    // Only a FieldPicker sets the flags. Other parsers fill no gaps.
    std::erase_if(absent_, [&](size_t column) {
      return buffers_.seen.empty() ? status.ok() : buffers_.seen[column] != 0;
    });
    const bool was_short = bytes_ < kLongSearchBytes;
    bytes_ += record.size();
    if (was_short && bytes_ >= kLongSearchBytes && !is_over()) {
      format_.files().environment().context->Log(
          LogLevel::kWarning,
          Cat(format_.files().path(0),
              ": opening goes on until a record has the ", DescribeAbsent()));
    }
    return absl::OkStatus();
  }

  const RecordFormat& format_;
  std::vector<size_t> absent_;  // Indices of columns.
  std::set<std::string, std::less<>> unwanted_;
  RecordBuffers buffers_;
  int64_t records_ = 0;
  size_t bytes_ = 0;
  bool fills_gaps_ = false;
};

}  // namespace

absl::Status RecordFormat::CheckFieldsOccur() {
  FieldSearch search(*this);
  absl::Status status;
  Prefetched starts;
  // A field that whole shards lack is found sooner at the start of another.
  for (const bool whole : {false, true}) {
    for (int file = 0;
         file < files().count() && status.ok() && !search.is_over(); ++file) {
      if (file > 0) starts = files().PrefetchStartsFrom(file);
      status = search.Search(file, whole);
    }
  }
  if (!status.ok() && (search.fills_gaps() || !IsFaultOfRecord(status))) {
    return status;
  }
  if (search.absent().empty()) return absl::OkStatus();
  if (!search.fills_gaps()) {
    Column& column = columns_[search.absent()[0]];
    if (const auto near = NearSpelling(column.fields[0], search.unwanted())) {
      column.gap_advice = Cat("did you mean ", Quoted(*near),
                              "? If not, the option missing fills such gaps");
    }
    return absl::OkStatus();
  }
  return InvalidArgument(files().path(0),
                         files().count() > 1 ? " and the other files" : "",
                         ": no record has the ", search.DescribeAbsent(),
                         " Change the option columns");
}

}  // namespace stoker::internal
