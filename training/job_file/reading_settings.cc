#include "training/job_file/reading_settings.h"

#include <algorithm>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "data_workers/readers/option_table.h"
#include "workspace/base/text.h"

namespace stoker::internal {

Settings ReadingSettings(const DataPlan& plan) {
  constexpr std::string_view kChangeValues[] = {
      "decimal", "list_delimiter", "missing", "unknown_id", "unknown_token"};
  Settings settings;
  for (size_t part = 0; part < plan.readers.size(); ++part) {
    const std::string prefix =
        Cat(kOptionSettingPrefix,
            plan.readers.size() > 1 ? Cat("mix[", part, "].") : "");
    for (const auto& [key, value] : plan.readers[part].reader.options) {
      const Option* option = FindOption(key);
      if (option == nullptr) continue;
      if (std::ranges::count(kChangeValues, option->key) > 0) {
        settings[prefix + key] = Quoted(value);
      }
      bool header = absl::AsciiStrToLower(value) != "off";
      if (bool flag = true; absl::SimpleAtob(value, &flag)) header = flag;
      if (option->key == "header" && !header) {
        settings[kColumnsInOrderSetting] = "true";
      }
    }
  }
  return settings;
}

}  // namespace stoker::internal
