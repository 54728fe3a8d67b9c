#include "data_workers/readers/storage/arrow_module.h"

#include <string>
#include <string_view>

#include "stoker/version.h"
#include "workspace/base/modules.h"

namespace stoker::internal {
namespace {

constexpr ModuleKind kArrowModule = {
    "Arrow module", "libstoker_arrow_module.so", "STOKER_ARROW_MODULE"};

absl::StatusOr<void*> LoadArrowSymbol(const char* name) {
  STOKER_ASSIGN_OR_RETURN(const std::string file, FindModule(kArrowModule));
  STOKER_ASSIGN_OR_RETURN(
      void* entry, LoadModuleEntry(kArrowModule, file, "StokerArrowRelease"));
  const char* release = reinterpret_cast<const char* (*)()>(entry)();
  if (std::string_view(release) != kVersion) {
    return ModuleOfOtherRelease(file, release);
  }
  return LoadModuleEntry(kArrowModule, file, name);
}

}  // namespace

absl::StatusOr<void*> FindArrowSymbol(const char* name) {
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
