// Turns the members of a tar archive into values: it decompresses them, picks
// keys from JSON, and reads NumPy arrays and numbers in text.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TAR_TAR_MEMBERS_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TAR_TAR_MEMBERS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data_workers/readers/formats/jsonl/json_fields.h"
#include "data_workers/readers/records/tar_walker.h"

namespace stoker::internal {

// The member that a column's field is in: "meta.json" for "meta.json.label",
// and "cls" for "cls". It is in lower case.
std::string MemberOfField(std::string_view field);

// It is safe for several threads.
class TarMembers {
 public:
  TarMembers() = default;
  // A member may unpack to `most_bytes`.
  TarMembers(const std::vector<Column>& columns, int64_t most_bytes)
      : json_(columns), most_bytes_(most_bytes) {}

  // Adds the keys of a JSON member that columns reach into.
  void Survey(const TarWalker& member, FieldSurvey& survey) const;
  // Gives a member to the columns that take it, and returns whether there are
  // any.
  absl::StatusOr<bool> Add(const TarWalker& member, const FieldPicker& picker,
                           RecordBuffers& out) const;

 private:
  bool HasWantedKeys(const std::string& field) const;
  // The result lies in the archive or in `arena`.
  absl::StatusOr<std::string_view> Unpack(const TarWalker& member,
                                          ByteArena& arena) const;
  absl::StatusOr<simdjson::dom::object> ParseJson(const TarWalker& member,
                                                  ByteArena& arena) const;
  absl::Status AddWhole(const TarWalker& member, ColumnBuffer& column,
                        ByteArena& arena) const;

  JsonFields json_;
  int64_t most_bytes_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TAR_TAR_MEMBERS_H_
