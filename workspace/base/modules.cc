#include "workspace/base/modules.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <vector>

#include "stoker/version.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Appends the dynamic linker's search path for a loaded file, or for the
// program if `file` is null. dlopen itself would search that of a sanitizer's
// runtime, which intercepts the call.
void AppendLinkerFolders(const char* file,
                         std::vector<std::filesystem::path>& folders) {
  void* handle = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return;
  Dl_serinfo sizes = {};
  if (dlinfo(handle, RTLD_DI_SERINFOSIZE, &sizes) == 0) {
    std::vector<Dl_serinfo> list(sizes.dls_size / sizeof(sizes) + 1, sizes);
    if (dlinfo(handle, RTLD_DI_SERINFO, list.data()) == 0) {
      const Dl_serpath* paths = list[0].dls_serpath;
      for (unsigned i = 0; i < sizes.dls_cnt; ++i) {
        // An empty entry of the path means the working directory, from which
        // no code is loaded unasked.
        if (*paths[i].dls_name == '/') folders.emplace_back(paths[i].dls_name);
      }
    }
  }
  dlclose(handle);
}

}  // namespace

absl::StatusOr<std::string> FindModule(const ModuleKind& kind) {
  if (const char* named = std::getenv(kind.variable);
      named != nullptr && *named != '\0') {
    return named;
  }
  std::error_code error;
  const std::filesystem::path folder =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  if (error) {
    return SystemError(error.value(), "cannot find this program's folder");
  }
  const std::filesystem::path installed = folder.parent_path() / "lib/stoker";
  std::vector<std::filesystem::path> places = {folder, installed};
  AppendLinkerFolders(nullptr, places);
  if (Dl_info own; dladdr(&kind, &own) != 0) {
    AppendLinkerFolders(own.dli_fname, places);
  }
  for (const std::filesystem::path& place : places) {
    if (std::filesystem::exists(place / kind.file_name, error)) {
      return (place / kind.file_name).string();
    }
  }
  return absl::NotFoundError(
      Cat("this build has no ", kind.title, ": there is no ", kind.file_name,
          " in ", Quoted(folder.string()), " or ", Quoted(installed.string())));
}

absl::StatusOr<void*> LoadModuleEntry(const ModuleKind& kind,
                                      const std::string& file,
                                      const char* entry) {
  // Without a slash, dlopen would search the system's folders.
  const std::string path =
      file.find('/') == std::string::npos ? "./" + file : file;
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) {
    return absl::UnavailableError(
        Cat("cannot load the ", kind.title, ": ", dlerror()));
  }
  void* address = dlsym(module, entry);
  if (address != nullptr) return address;
  dlclose(module);
  return InvalidArgument(Quoted(path), " is not Stoker's ", kind.title);
}

absl::Status ModuleOfOtherRelease(const std::string& file,
                                  const char* release) {
  return FailedPrecondition(Quoted(file), " belongs to Stoker ", release,
                            ", not ", kVersion);
}

}  // namespace stoker::internal
