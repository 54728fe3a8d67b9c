// Parses a record of JSON, and adds its values to columns.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_JSONL_JSON_VALUES_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_JSONL_JSON_VALUES_H_

#include <simdjson.h>

#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "data_workers/readers/columns/column_buffer.h"

namespace stoker::internal {

using JsonElement = simdjson::dom::element;

// Parses a line that must hold one object. The result is valid until this
// thread's next call.
absl::StatusOr<simdjson::dom::object> ParseJsonLine(std::string_view line);

// The same for an object of a larger document. Bad syntax is a fault of the
// file, as it leaves in doubt where records end.
absl::StatusOr<simdjson::dom::object> ParseJsonObject(std::string_view text);

// Infers a column from one value, for FieldSurvey::Add. A value that fits no
// tensor gives a column of strings, which will hold its JSON text.
Column ColumnForJson(const std::string& name, JsonElement value);

// Adds and ends a sample. `missing` is the option of that name.
absl::Status AddJsonSample(JsonElement value, ColumnBuffer& column,
                           ByteArena& arena,
                           const std::optional<std::string>& missing);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_JSONL_JSON_VALUES_H_
