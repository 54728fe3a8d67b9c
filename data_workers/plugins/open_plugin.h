// Opens a plugin whose options are mixed with those of other code, as in
// OpenReader.

#ifndef STOKER_DATA_WORKERS_PLUGINS_OPEN_PLUGIN_H_
#define STOKER_DATA_WORKERS_PLUGINS_OPEN_PLUGIN_H_

#include <span>
#include <string>

#include "data_workers/plugins/host.h"
#include "stoker/data_source.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Works like LoadPlugin, but the plugin gets its options through `lookup`, and
// the caller must report those that nothing asked for.
absl::StatusOr<DataSource> OpenPlugin(const std::string& library,
                                      std::span<const std::string> paths,
                                      const OptionLookup& lookup);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_PLUGINS_OPEN_PLUGIN_H_
