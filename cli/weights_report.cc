#include "cli/weights_report.h"

#include <utility>

#include "workspace/base/text.h"

namespace stoker::cli {

std::string DescribeWeightRoles(const TrainingResult& result,
                                const Model& model) {
  using internal::Cat;
  using internal::QuotedList;
  std::string text = Cat("trained     ", QuotedList(result.trained), "\n");
  if (!result.frozen.empty()) {
    text += Cat("frozen      ", QuotedList(result.frozen), "\n");
  }
  if (!model.folded.empty()) {
    text += Cat("folded      ", QuotedList(model.folded),
                " (computed by the exporter, so they do not load into the "
                "PyTorch module)\n");
  }
  return text;
}

void WriteWeightRoles(const TrainingResult& result, const Model& model,
                      internal::JsonWriter& json) {
  for (const auto& [key, names] : {std::pair("trained", &result.trained),
                                   std::pair("frozen", &result.frozen),
                                   std::pair("folded", &model.folded)}) {
    json.Key(key).BeginArray();
    for (const std::string& name : *names) json.String(name);
    json.EndArray();
  }
}

}  // namespace stoker::cli
