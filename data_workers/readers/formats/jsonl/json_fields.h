// Routes the members of JSON objects to columns, which may reach into nested
// objects, as "user.id" does.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_JSONL_JSON_FIELDS_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_JSONL_JSON_FIELDS_H_

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "data_workers/readers/columns/field_picker.h"
#include "data_workers/readers/formats/jsonl/json_values.h"

namespace stoker::internal {

// A member's field is `prefix` and its key. It is safe for several threads.
class JsonFields {
 public:
  JsonFields() = default;
  explicit JsonFields(const std::vector<Column>& wanted);

  // Whether a column lies within `name`, as "user.id" does in "user".
  bool IsParent(std::string_view name) const { return parents_.contains(name); }

  void Survey(simdjson::dom::object object, const std::string& prefix,
              FieldSurvey& survey) const;
  // Call it between the picker's Begin and End.
  absl::Status AddMembers(simdjson::dom::object object, std::string_view prefix,
                          const FieldPicker& picker, RecordBuffers& out) const;

 private:
  std::set<std::string, std::less<>> parents_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_JSONL_JSON_FIELDS_H_
