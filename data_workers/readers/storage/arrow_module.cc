#include "data_workers/readers/storage/arrow_module.h"

#include <unistd.h>

#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "stoker/version.h"
#include "workspace/base/modules.h"
#include "workspace/base/threads.h"

namespace stoker::internal {
namespace {

constexpr ModuleKind kArrowModule = {
    "Arrow module", "libstoker_arrow_module.so", "STOKER_ARROW_MODULE"};
constexpr char kReleaseEntry[] = "StokerArrowRelease";

absl::StatusOr<void*> LoadArrowSymbol(const char* name) {
  STOKER_ASSIGN_OR_RETURN(const std::string file, FindModule(kArrowModule));
  STOKER_ASSIGN_OR_RETURN(void* entry,
                          LoadModuleEntry(kArrowModule, file, kReleaseEntry));
  const char* release = reinterpret_cast<const char* (*)()>(entry)();
  if (std::string_view(release) != kVersion) {
    return ModuleOfOtherRelease(file, release);
  }
  return LoadModuleEntry(kArrowModule, file, name);
}

// The allocator in Arrow 25.0.0 crashes once the thread that loaded it has
// ended (apache/arrow, issue 50471). So unless this is the main thread, the
// module is first loaded on one that stays.
void LoadOnLastingThread() {
  if (gettid() == getpid()) return;
  const auto shared = std::make_shared<std::promise<void>>();
  const std::future<void> loaded = shared->get_future();
  absl::StatusOr<std::thread> thread = StartThread("stoker-arrow", [shared] {
    // The caller's own attempt reports any error.
    LoadArrowSymbol(kReleaseEntry).IgnoreError();
    shared->set_value();
    for (;;) pause();
  });
  if (!thread.ok()) return;
  thread->detach();
  loaded.wait();
}

}  // namespace

absl::StatusOr<void*> FindArrowSymbol(const char* name) {
  static std::once_flag once;
  std::call_once(once, LoadOnLastingThread);
  absl::StatusOr<void*> address = LoadArrowSymbol(name);
  if (address.ok()) return address;
  return absl::InternalError(Cat(
      address.status().message(),
      ". Parquet, Arrow and object storage need the Arrow module. Run "
      "scripts/quickstart, or install Apache Arrow 25 and build Stoker with "
      "-DSTOKER_WITH_ARROW=ON. STOKER_ARROW_MODULE can name the module's "
      "file."));
}

}  // namespace stoker::internal
