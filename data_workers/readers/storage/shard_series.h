// Checks shards whose names say how many there are, such as
// "train-00003-of-00008".

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_SHARD_SERIES_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_SHARD_SERIES_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include <absl/status/status.h>

namespace stoker::internal {

class ShardSeries {
 public:
  // `pattern` is the name or the glob that led to the file, or null for a file
  // in a folder. Both must outlive this object.
  void Add(std::string_view path, const std::string* pattern);

  // Refuses a series that lacks a shard which a folder or a glob would have
  // given, and two series of one name in one folder.
  absl::Status Check() const;

 private:
  struct Series {
    std::set<int> numbers;
    std::set<const std::string*> patterns;
    std::string_view path;  // That of one shard.
    size_t number_at = 0;   // Where its number starts.
    size_t digits = 0;
    // The hash and path of each number that a pattern gave, if names have one.
    std::map<std::pair<const std::string*, int>,
             std::pair<std::string_view, std::string_view>>
        hashes;

    bool IsSeries(int total) const;
    std::string PathOf(int number) const;
    bool IsAskedFor(int number) const;
    // The path of a shard that is asked for and absent, or else nothing.
    std::string FindMissing(int total) const;
  };

  // By the name before the number, the folder and the count of shards.
  std::map<std::tuple<std::string_view, std::string_view, int>, Series> series_;
  // The paths of two shards that differ only in their hashes.
  std::optional<std::pair<std::string_view, std::string_view>> uploads_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_SHARD_SERIES_H_
