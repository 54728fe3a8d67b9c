// LoadPlugin for a caller who shares the options among several takers.

#ifndef STOKER_DATA_WORKERS_PLUGINS_OPEN_PLUGIN_H_
#define STOKER_DATA_WORKERS_PLUGINS_OPEN_PLUGIN_H_

#include <span>
#include <string>

#include "data_workers/plugins/host.h"
#include "stoker/data_source.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

absl::StatusOr<DataSource> OpenPlugin(const std::string& library,
                                      std::span<const std::string> paths,
                                      const OptionLookup& lookup);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_PLUGINS_OPEN_PLUGIN_H_
