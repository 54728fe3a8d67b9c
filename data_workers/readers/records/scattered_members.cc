#include "data_workers/readers/records/scattered_members.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "data_workers/readers/records/tar_walker.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Takes runs of members with one key. Two runs are parts of one sample if they
// have the same key and no field in common. Otherwise they are two samples, as
// in archives that each count from 0.
class MemberRuns {
 public:
  MemberRuns(absl::flat_hash_map<std::string, int> column_of_field,
             size_t columns)
      : bits_(std::move(column_of_field)), next_bit_(columns) {}

  const std::string& key() const { return key_; }
  // A bit for each column, and then for each other field, that was seen.
  uint64_t all_fields() const { return all_fields_; }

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
    earlier |= std::exchange(fields_, 0);
    key_.clear();
    return absl::OkStatus();
  }

 private:
  absl::flat_hash_map<std::string, int> bits_;
  size_t next_bit_;
  absl::flat_hash_map<uint64_t, uint64_t> fields_by_key_;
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

absl::Status ScatteredMembers::Check(int file, std::string_view root) const {
  return PassOnce(checks_[file], [&] { return ScanFile(file, root); });
}

absl::Status ScatteredMembers::ScanFile(int file, std::string_view root) const {
  MemberRuns runs(column_of_field_, columns_);
  absl::Status found;
  STOKER_RETURN_IF_ERROR(
      ScanTarHeaders(files_, file, root, [&](const TarWalker& member) {
        if (member.key().empty()) return true;
        if (member.key() != runs.key()) found = runs.EndRun();
        runs.Add(member);
        return found.ok();
      }));
  STOKER_RETURN_IF_ERROR(found.ok() ? runs.EndRun() : found);
  // The key's column has no member.
  const size_t wanted = std::min<size_t>(columns_, 63);
  const size_t seen =
      std::popcount(runs.all_fields() & ((uint64_t{1} << wanted) - 1));
  if (seen + 1 >= wanted) return absl::OkStatus();
  return PassOnce(across_files_, [&] { return CompareFirstSamples(); });
}

absl::Status ScatteredMembers::CompareFirstSamples() const {
  MemberRuns runs(column_of_field_, columns_);
  for (int file = 0; file < files_.count(); ++file) {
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
