#include "data_workers/plugins/open_plugin.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <memory>
#include <utility>

#include "stoker/load_plugin.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

// The size of the table in the first release.
constexpr size_t kSmallestPluginTable =
    offsetof(StokerPlugin, restore) + sizeof(StokerPlugin::restore);

absl::StatusOr<StokerPlugin> ReadPluginTable(void* library) {
  const auto entry = reinterpret_cast<decltype(&stoker_plugin)>(
      dlsym(library, "stoker_plugin"));
  if (entry == nullptr) {
    return InvalidArgument(
        "it is no Stoker plugin, for it does not export stoker_plugin()");
  }
  const StokerPlugin* given = entry();
  if (given == nullptr) return InvalidArgument("stoker_plugin() returned null");
  if (given->abi_version != STOKER_PLUGIN_ABI_VERSION) {
    return FailedPrecondition("it has plugin ABI version ", given->abi_version,
                              ", but this Stoker has version ",
                              STOKER_PLUGIN_ABI_VERSION);
  }
  if (given->struct_size < kSmallestPluginTable) {
    return InvalidArgument("its struct_size is ", given->struct_size,
                           "; set it to sizeof(StokerPlugin)");
  }
  StokerPlugin table = {};
  std::memcpy(&table, given,
              std::min<size_t>(given->struct_size, sizeof(table)));
  if (table.open == nullptr ||
      (table.fetch == nullptr) == (table.read == nullptr)) {
    return InvalidArgument(
        "it must have `open`, and one of `fetch` and `read`");
  }
  if ((table.save == nullptr) != (table.restore == nullptr) ||
      (table.save != nullptr && table.fetch == nullptr)) {
    return InvalidArgument("`save` and `restore` go together, with `fetch`");
  }
  return table;
}

// Makes a path canonical for the fingerprint, so that a run resumes from any
// working folder. A plugin's path need not name a file, and is then left as it
// is.
std::string CanonicalIfFile(const std::string& path) {
  std::error_code error;
  const std::filesystem::path whole = std::filesystem::canonical(path, error);
  return error ? path : whole.string();
}

// An open plugin, which keeps its library loaded. Its Dataset methods may be
// used only if the plugin has `read`. Otherwise OpenPlugin wraps it in a
// Fetcher.
class PluginInstance final : public Dataset {
 public:
  PluginInstance() = default;
  PluginInstance(const PluginInstance&) = delete;
  PluginInstance& operator=(const PluginInstance&) = delete;
  ~PluginInstance() override {
    if (is_open_ && table_.close != nullptr) table_.close(self_);
    if (library_ != nullptr) dlclose(library_);
  }

  absl::Status Open(const std::string& path, PluginOpening opening) {
    label_ = Cat("plugin ", Quoted(path));
    return Annotate(LoadAndOpen(path, opening), label_);
  }
  const StokerPlugin& table() const { return table_; }

  int64_t size() const override { return declared_.size.value_or(0); }
  std::vector<std::string> blobs() const override { return declared_.blobs; }
  uint64_t fingerprint() const override { return fingerprint_; }

  absl::Status Read(FetchContext& ctx, std::span<const int64_t> records,
                    Chunk& out) const override {
    PluginCall call = CallFor(ctx, out);
    call.records = std::ssize(records);
    return Finish(call, "read",
                  table_.read(&call, self_, records.data(), call.records));
  }

  absl::Status Fetch(FetchContext& ctx, Chunk& out) const {
    PluginCall call = CallFor(ctx, out);
    const int result = table_.fetch(&call, self_);
    if (result == STOKER_END && call.error.ok()) return ctx.EndOfData();
    return Finish(call, "fetch", result);
  }

  absl::StatusOr<std::string> Save() const {
    std::string state;
    PluginCall call;
    call.state = &state;
    STOKER_RETURN_IF_ERROR(Finish(call, "save", table_.save(&call, self_)));
    return state;
  }

  absl::Status Restore(std::string_view state) const {
    PluginCall call;
    return Finish(call, "restore",
                  table_.restore(&call, self_, state.data(), state.size()));
  }

 private:
  absl::Status LoadAndOpen(const std::string& path, PluginOpening& opening) {
    // Without a slash, dlopen would search the system's folders instead.
    const std::string file =
        path.find('/') == std::string::npos ? "./" + path : path;
    library_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library_ == nullptr) return InvalidArgument(dlerror());
    STOKER_ASSIGN_OR_RETURN(table_, ReadPluginTable(library_));

    PluginCall call;
    call.opening = &opening;
    const int result = table_.open(&call, &self_);
    is_open_ = result == STOKER_OK;
    STOKER_RETURN_IF_ERROR(call.Conclude("open", result));
    declared_ = opening.declared;
    if (declared_.blobs.empty()) return InvalidArgument("it declared no blobs");
    if (declared_.size.has_value() != (table_.read != nullptr)) {
      return InvalidArgument(
          "it must declare a size if it has `read`, and only then");
    }
    fingerprint_ = FingerprintAfter(opening);
    return absl::OkStatus();
  }

  uint64_t FingerprintAfter(const PluginOpening& opening) const {
    uint64_t digest =
        HashBytes(table_.name != nullptr ? table_.name : "", size());
    for (const std::string& blob : declared_.blobs)
      digest = HashBytes(blob, digest);
    if (declared_.fingerprint)
      return CombineKeys({digest, *declared_.fingerprint});
    for (const std::string& path : opening.paths) {
      digest = HashBytes(CanonicalIfFile(path), digest);
    }
    for (const auto& [key, value] : opening.asked) {
      if (value.has_value()) digest = HashBytes(*value, HashBytes(key, digest));
    }
    return digest;
  }

  PluginCall CallFor(FetchContext& ctx, Chunk& out) const {
    PluginCall call;
    call.declared = &declared_;
    call.context = &ctx;
    call.out = &out;
    return call;
  }

  absl::Status Finish(const PluginCall& call, const char* function,
                      int result) const {
    if (result == STOKER_OK && call.error.ok()) return absl::OkStatus();
    return Annotate(call.Conclude(function, result), label_);
  }

  std::string label_;
  void* library_ = nullptr;
  StokerPlugin table_ = {};
  void* self_ = nullptr;
  bool is_open_ = false;
  PluginDeclarations declared_;
  uint64_t fingerprint_ = 0;
};

}  // namespace

absl::StatusOr<DataSource> OpenPlugin(const std::string& library,
                                      std::span<const std::string> paths,
                                      const OptionLookup& lookup) {
  const auto plugin = std::make_shared<PluginInstance>();
  STOKER_RETURN_IF_ERROR(plugin->Open(library, {paths, lookup}));
  if (plugin->table().read != nullptr) return DataSource(plugin);
  Fetcher fetcher{plugin->blobs(),
                  [plugin](FetchContext& ctx, Chunk& out) {
                    return plugin->Fetch(ctx, out);
                  },
                  plugin->fingerprint()};
  if (plugin->table().save != nullptr) {
    fetcher.save = [plugin] { return plugin->Save(); };
    fetcher.restore = [plugin](std::string_view state) {
      return plugin->Restore(state);
    };
  }
  return DataSource(std::move(fetcher));
}

}  // namespace internal

absl::StatusOr<DataSource> LoadPlugin(const PluginOptions& options) {
  std::vector<std::string> asked;
  const auto lookup =
      [&](const std::string& key) -> std::optional<std::string> {
    asked.push_back(key);
    const auto found = options.options.find(key);
    if (found == options.options.end()) return std::nullopt;
    return found->second;
  };
  STOKER_ASSIGN_OR_RETURN(
      DataSource source,
      internal::OpenPlugin(options.library, options.paths, lookup));
  for (const auto& option : options.options) {
    if (std::ranges::count(asked, option.first) > 0) continue;
    return internal::InvalidArgument(
        "plugin ", internal::Quoted(options.library), " has no option ",
        internal::Quoted(option.first), "; it asked for ",
        internal::QuotedList(asked));
  }
  return source;
}

}  // namespace stoker
