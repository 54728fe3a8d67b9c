// The host's side of the plugin interface: the state behind a StokerCall.

#ifndef STOKER_DATA_WORKERS_PLUGINS_HOST_H_
#define STOKER_DATA_WORKERS_PLUGINS_HOST_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "stoker/fetch.h"
#include "stoker/plugin.h"

namespace stoker::internal {

// An option's value, if it is set.
using OptionLookup =
    std::function<std::optional<std::string>(const std::string& key)>;

// What a plugin says of its data while it opens.
struct PluginDeclarations {
  std::vector<std::string> blobs;
  std::vector<DataType> types;
  std::optional<int64_t> size;
  std::optional<uint64_t> fingerprint;
};

// The state of a plugin's `open`.
struct PluginOpening {
  std::span<const std::string> paths;
  OptionLookup lookup;
  std::map<std::string, std::optional<std::string>> asked;
  PluginDeclarations declared;
  std::set<std::string> blob_names;  // To find a repeated one.
};

const StokerHost& PluginHost();

// One call into a plugin. The members that are set decide which of the host's
// functions work.
struct PluginCall : StokerCall {
  PluginCall() : StokerCall{&PluginHost()} {}

  // The outcome of the plugin's `function`, which returned `result`.
  absl::Status Conclude(const char* function, int result) const;

  PluginOpening* opening = nullptr;
  // It is set together with `context` and `out`.
  const PluginDeclarations* declared = nullptr;
  FetchContext* context = nullptr;
  Chunk* out = nullptr;
  int64_t records = 0;  // The number of records, during `read`.
  std::string* state = nullptr;
  absl::Status error;  // The first error of a host's function.
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_PLUGINS_HOST_H_
