#include "data_workers/readers/records/scattered_members.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <utility>

#include "data_workers/readers/records/tar_walker.h"
#include "data_workers/readers/storage/paths.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr char kPackingAdvice[] =
    ". Pack them side by side under one name or, if they are samples of one "
    "field, name it as in columns=image=jpg|png";

// Takes runs of members with one key. Two runs are parts of one sample if they
// have the same key and no field in common. Otherwise they are two samples, as
// in archives that each count from 0.
class MemberRuns {
 public:
  MemberRuns(absl::flat_hash_map<std::string, int> column_of_field,
             size_t columns)
      : bits_(std::move(column_of_field)),
        next_bit_(columns),
        wanted_((uint64_t{1} << std::min<size_t>(columns, 63)) - 1) {}

  const std::string& key() const { return key_; }
  // How many columns have had a member.
  size_t seen_columns() const { return std::popcount(all_fields_ & wanted_); }

  void Add(const TarWalker& member) {
    key_ = member.key();
    const auto [bit, is_new] = bits_.try_emplace(member.field(), next_bit_);
    if (is_new) ++next_bit_;
    fields_ |= uint64_t{1} << bit->second % 64;
    all_fields_ |= fields_;
  }

  absl::Status EndRun() {
    if (fields_ == 0) return absl::OkStatus();
    uint64_t& earlier = fields_by_key_[HashBytes(key_)];
    if (earlier != 0 && (earlier & fields_) == 0) {
      return absl::AbortedError(
          Cat("the members of sample ", QuotedStart(key_),
              " lie apart, so each would be taken for a sample of its own. "
              "Pack them side by side, as `tar --sort=name` does with a "
              "folder"));
    }
    if (const uint64_t own = fields_ & wanted_; own != 0) {
      kinds_.try_emplace(fields_, key_);
      const uint64_t first =
          first_by_name_.try_emplace(HashBytes(BaseName(key_)), own)
              .first->second;
      if ((first & ~own) != 0 && (own & ~first) != 0) {
        namesakes_.try_emplace({first & ~own, own & ~first}, key_);
      }
    }
    earlier |= std::exchange(fields_, 0);
    key_.clear();
    return absl::OkStatus();
  }

  // Finds fields that have folders or names of their own, as in images/1.jpg
  // and labels/1.cls. The runs then fall into groups that share no field.
  absl::Status CheckJoined() const {
    if (kinds_.empty()) return absl::OkStatus();
    const auto& [first, first_key] = *kinds_.begin();
    uint64_t joined = first;
    for (uint64_t before = 0; std::exchange(before, joined) != joined;) {
      for (const auto& [kind, key] : kinds_) {
        if ((kind & joined) != 0) joined |= kind;
      }
    }
    for (const auto& [kind, key] : kinds_) {
      if ((kind & joined) != 0) continue;
      return absl::AbortedError(
          Cat("no sample has the fields of both ", QuotedStart(first_key),
              " and ", QuotedStart(key),
              ", as when a sample's members lie in several folders or have "
              "several names",
              kPackingAdvice));
    }
    return absl::OkStatus();
  }

  // Finds such folders even if a field is in each, as a sidecar may be. Runs of
  // one name then differ in columns that no run has together.
  absl::Status CheckNamesakes() const {
    for (const auto& entry : namesakes_) {
      if (std::ranges::any_of(kinds_, [&](const auto& kind) {
            return (kind.first & entry.first.first) != 0 &&
                   (kind.first & entry.first.second) != 0;
          })) {
        continue;
      }
      return absl::AbortedError(Cat("the members of sample ",
                                    QuotedStart(entry.second),
                                    " lie in several folders", kPackingAdvice));
    }
    return absl::OkStatus();
  }

 private:
  absl::flat_hash_map<std::string, int> bits_;
  size_t next_bit_;
  // Sets of fields have a bit for each column, and then for each other field.
  const uint64_t wanted_;
  absl::flat_hash_map<uint64_t, uint64_t> fields_by_key_;
  // Each set of fields that a run with a column has had, and the first key.
  std::map<uint64_t, std::string> kinds_;
  absl::flat_hash_map<uint64_t, uint64_t> first_by_name_;
  // A key for each two sets of columns in which runs of one name have differed.
  std::map<std::pair<uint64_t, uint64_t>, std::string> namesakes_;
  std::string key_;
  uint64_t fields_ = 0;
  uint64_t all_fields_ = 0;
};

// Runs `scan` unless it has passed before.
template <typename Check>
absl::Status PassOnce(Check& check, absl::FunctionRef<absl::Status()> scan) {
  if (check.has_passed) return absl::OkStatus();
  const MutexLock lock(check.mutex);
  if (!check.has_passed) STOKER_RETURN_IF_ERROR(scan());
  check.has_passed = true;
  return absl::OkStatus();
}

}  // namespace

void ScatteredMembers::SetColumns(const std::vector<Column>& columns) {
  columns_ = columns.size();
  for (int i = 0; i < std::ssize(columns); ++i) {
    for (const std::string& field : columns[i].fields) {
      column_of_field_[field] = i;
    }
  }
}

absl::Status ScatteredMembers::Check(
    int file, std::string_view root,
    absl::FunctionRef<bool()> cancelled) const {
  return PassOnce(checks_[file],
                  [&] { return ScanFile(file, root, cancelled); });
}

absl::Status ScatteredMembers::ScanFile(
    int file, std::string_view root,
    absl::FunctionRef<bool()> cancelled) const {
  MemberRuns runs(column_of_field_, columns_);
  absl::Status found;
  STOKER_RETURN_IF_ERROR(
      ScanTarHeaders(files_, file, root, [&](const TarWalker& member) {
        if (cancelled()) found = ReadingStopped();
        if (!found.ok() || member.key().empty()) return found.ok();
        if (member.key() != runs.key()) found = runs.EndRun();
        runs.Add(member);
        return found.ok();
      }));
  STOKER_RETURN_IF_ERROR(found.ok() ? runs.EndRun() : found);
  STOKER_RETURN_IF_ERROR(runs.CheckJoined());
  STOKER_RETURN_IF_ERROR(runs.CheckNamesakes());
  // The key's column has no member.
  if (runs.seen_columns() + 1 >= std::min<size_t>(columns_, 63))
    return absl::OkStatus();
  return PassOnce(across_files_,
                  [&] { return CompareFirstSamples(cancelled); });
}

absl::Status ScatteredMembers::CompareFirstSamples(
    absl::FunctionRef<bool()> cancelled) const {
  MemberRuns runs(column_of_field_, columns_);
  Prefetched starts;
  for (int file = 0; file < files_.count(); ++file) {
    if (cancelled()) return ReadingStopped();
    starts = files_.PrefetchStartsFrom(file);
    absl::Status status =
        ScanTarHeaders(files_, file, "", [&](const TarWalker& member) {
          if (member.key().empty()) return true;
          if (!runs.key().empty() && member.key() != runs.key()) return false;
          runs.Add(member);
          return true;
        });
    if (status.ok()) status = runs.EndRun();
    STOKER_RETURN_IF_ERROR(Annotate(status, Cat("with ", files_.path(file))));
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
