// Loads a fetch plugin, as a source for DataWorkers::AddSource. To write one,
// see stoker/plugin.h.

#ifndef STOKER_LOAD_PLUGIN_H_
#define STOKER_LOAD_PLUGIN_H_

#include <map>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/data_source.h"

namespace stoker {
#pragma GCC visibility push(default)

struct PluginOptions {
  // The path of a shared library. The system's folders are not searched.
  std::string library;
  // For the plugin. An option that it does not ask for is an error.
  std::vector<std::string> paths;
  std::map<std::string, std::string> options;
};

// Opens a new instance of the plugin, on the caller's thread. The instance and
// its library live as long as any copy of the result, or any source made from
// it; batches need neither. One that saves state has one cursor, so give each
// source an instance of its own. A plugin is native code, with your rights.
absl::StatusOr<DataSource> LoadPlugin(const PluginOptions& options);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_LOAD_PLUGIN_H_
