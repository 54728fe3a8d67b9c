#include "data_workers/readers/storage/shard_series.h"

#include <fnmatch.h>

#include <algorithm>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include "data_workers/readers/storage/paths.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// The hash that the Hugging Face Hub puts after a shard's count, as in
// "-of-00002-8d5b1e7c0a3f9b42.csv", or else nothing.
std::string_view HashAfterCount(std::string_view rest) {
  constexpr size_t kShortestHash = 8;
  if (!rest.starts_with('-')) return "";
  const std::string_view hash = rest.substr(1, rest.find('.') - 1);
  const bool is_hash = hash.size() >= kShortestHash &&
                       std::ranges::all_of(hash, absl::ascii_isxdigit) &&
                       !std::ranges::all_of(hash, absl::ascii_isdigit);
  return is_hash ? hash : "";
}

}  // namespace

void ShardSeries::Add(std::string_view path, const std::string* pattern) {
  constexpr char kDigits[] = "0123456789";
  constexpr size_t kMostDigits = 6;
  const std::string_view name = BaseName(path);
  const size_t of = std::min(name.rfind("-of-"), name.rfind("_of_"));
  if (of == name.npos) return;
  const size_t begin = name.substr(0, of).find_last_not_of(kDigits) + 1;
  const std::string_view after = name.substr(of + 4);
  const std::string_view count =
      after.substr(0, after.find_first_not_of(kDigits));
  int number = 0;
  int total = 0;
  if (count.size() > kMostDigits ||
      !absl::SimpleAtoi(ToAbsl(name.substr(begin, of - begin)), &number) ||
      !absl::SimpleAtoi(ToAbsl(count), &total) || number > total) {
    return;
  }
  const std::string_view folder = FolderOf(path);
  Series& series = series_[{name.substr(0, begin), folder, total}];
  series.numbers.insert(number);
  // A file that was written out asks for no other.
  if (pattern == nullptr || *pattern != path) series.patterns.insert(pattern);
  // The shortest number shows how wide all are padded.
  if (series.path.empty() || of - begin < series.digits) {
    series.path = path;
    series.number_at = folder.size() + begin;
    series.digits = of - begin;
  }
  const std::string_view hash = HashAfterCount(after.substr(count.size()));
  if (hash.empty()) return;
  const auto [other_hash, other_path] =
      series.hashes.try_emplace({pattern, number}, hash, path).first->second;
  if (other_hash != hash) uploads_ = {other_path, path};
}

bool ShardSeries::Series::IsSeries(int total) const {
  // Names such as "week-01-of-2023" end in a year.
  if (total >= 1900 && total <= 2100 && digits < 4 && *numbers.rbegin() <= 366)
    return false;
  // One name such as "top-10-of-50" makes no series.
  return numbers.size() > 1 || path[number_at] == '0';
}

std::string ShardSeries::Series::PathOf(int number) const {
  return std::string(path).replace(
      number_at, digits,
      absl::StrFormat("%0*d", static_cast<int>(digits), number));
}

bool ShardSeries::Series::IsAskedFor(int number) const {
  const std::string name(BaseName(PathOf(number)));
  return std::ranges::any_of(patterns, [&](const std::string* pattern) {
    return pattern == nullptr ||
           fnmatch(std::string(BaseName(*pattern)).c_str(), name.c_str(), 0) ==
               0;
  });
}

std::string ShardSeries::Series::FindMissing(int total) const {
  if (!IsSeries(total) || patterns.empty() || std::ssize(numbers) >= total)
    return "";
  for (int number = 1; number < total; ++number) {
    if (!numbers.contains(number) && IsAskedFor(number)) return PathOf(number);
  }
  // The shards may count from 0 or from 1.
  const bool lacks_an_end = !numbers.contains(0) && !numbers.contains(total) &&
                            IsAskedFor(0) && IsAskedFor(total);
  return lacks_an_end ? Cat(PathOf(0), " or ", BaseName(PathOf(total))) : "";
}

absl::Status ShardSeries::Check() const {
  if (uploads_) {
    return InvalidArgument(
        uploads_->first, " and ", uploads_->second,
        " are the same shard of two series, as when data is uploaded again. "
        "Remove the old series, or name the files that you want");
  }
  // A series may be spread over folders, which then hold each shard once.
  std::map<std::pair<std::string_view, int>, std::multiset<int>> spread;
  for (const auto& [key, series] : series_) {
    const auto& [name, folder, total] = key;
    if (std::ssize(series.numbers) >= total) continue;
    spread[{name, total}].insert(series.numbers.begin(), series.numbers.end());
  }
  std::erase_if(spread, [](const auto& entry) {
    return std::ssize(entry.second) != entry.first.second ||
           std::ranges::adjacent_find(entry.second) != entry.second.end();
  });
  const Series* previous = nullptr;
  for (const auto& [key, series] : series_) {
    const auto& [name, folder, total] = key;
    if (previous != nullptr && !previous->patterns.empty() &&
        previous->patterns == series.patterns &&
        previous->path.substr(0, previous->number_at) ==
            series.path.substr(0, series.number_at) &&
        series.IsSeries(total)) {
      return InvalidArgument(
          previous->path, " and ", series.path,
          " are of two series of one name, as when data is written again in "
          "another number of shards. Name each series that you want with a "
          "glob of its own");
    }
    previous = &series;
    if (spread.contains({name, total})) continue;
    if (const std::string missing = series.FindMissing(total);
        !missing.empty()) {
      return absl::NotFoundError(
          Cat(missing, " is missing: there are ", series.numbers.size(), " of ",
              total,
              " shards. To read only some, name those with braces, as in "
              "{00000..00003}"));
    }
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
