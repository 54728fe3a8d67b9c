#include "data_workers/readers/storage/schemes/web/libcurl.h"

#include <dlfcn.h>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

absl::StatusOr<Libcurl> OpenLibcurl() {
  const auto missing = [] {
    return absl::UnknownError(
        Cat("reading from the web needs libcurl 7.66 or later (Debian's "
            "libcurl4): ",
            dlerror()));
  };
  void* const library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return missing();
  Libcurl curl = {};
  // NOLINTBEGIN(bugprone-macro-parentheses): `name` is a member.
#define STOKER_FIND_CURL_FUNCTION(name)                                     \
  curl.name =                                                               \
      reinterpret_cast<decltype(curl.name)>(dlsym(library, "curl_" #name)); \
  if (curl.name == nullptr) return missing();
  // NOLINTEND(bugprone-macro-parentheses)
  STOKER_FOR_EACH_CURL_FUNCTION(STOKER_FIND_CURL_FUNCTION)
#undef STOKER_FIND_CURL_FUNCTION
  if (const CURLcode code = curl.global_init(CURL_GLOBAL_DEFAULT)) {
    return absl::UnknownError(
        Cat("libcurl does not start: ", curl.easy_strerror(code)));
  }
  return curl;
}

}  // namespace

absl::StatusOr<const Libcurl*> LoadLibcurl() {
  static const auto& curl = *new absl::StatusOr<Libcurl>(OpenLibcurl());
  STOKER_RETURN_IF_ERROR(curl.status());
  return &*curl;
}

}  // namespace stoker::internal
