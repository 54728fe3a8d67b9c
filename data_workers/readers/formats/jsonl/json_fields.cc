#include "data_workers/readers/formats/jsonl/json_fields.h"

#include "workspace/base/errors.h"

namespace stoker::internal {

JsonFields::JsonFields(const std::vector<Column>& wanted) {
  for (const Column& column : wanted) {
    for (const std::string& field : column.fields) {
      for (size_t dot = field.find('.'); dot != std::string::npos;
           dot = field.find('.', dot + 1)) {
        parents_.insert(field.substr(0, dot));
      }
    }
  }
}

void JsonFields::Survey(simdjson::dom::object object, const std::string& prefix,
                        FieldSurvey& survey) const {
  for (const simdjson::dom::key_value_pair member : object) {
    const std::string name = Cat(prefix, member.key);
    survey.Add(ColumnForJson(name, member.value));
    if (member.value.is_object() && IsParent(name)) {
      Survey(member.value.get_object().value_unsafe(), name + ".", survey);
    }
  }
}

absl::Status JsonFields::AddMembers(simdjson::dom::object object,
                                    std::string_view prefix,
                                    const FieldPicker& picker,
                                    RecordBuffers& out) const {
  std::string joined;
  for (const simdjson::dom::key_value_pair member : object) {
    const std::string_view name =
        prefix.empty() ? member.key : joined = Cat(prefix, member.key);
    STOKER_ASSIGN_OR_RETURN(ColumnBuffer * column, picker.Take(name, out));
    if (column != nullptr) {
      STOKER_RETURN_IF_ERROR(InField(
          AddJsonSample(member.value, *column, out.arena, picker.missing()),
          name));
    }
    if (member.value.is_object() && IsParent(name)) {
      STOKER_RETURN_IF_ERROR(
          AddMembers(member.value.get_object().value_unsafe(), Cat(name, "."),
                     picker, out));
    }
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
