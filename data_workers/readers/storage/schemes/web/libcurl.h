// Loads libcurl on first use. With the thirty libraries that it needs, linking
// it would add 6 ms to the start of every program.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_LIBCURL_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_LIBCURL_H_

#include <curl/curl.h>

#include <absl/status/statusor.h>

// clang-format off
#define STOKER_FOR_EACH_CURL_FUNCTION(apply)                               \
  apply(global_init) apply(slist_append) apply(slist_free_all)             \
  apply(easy_init) apply(easy_reset) apply(easy_cleanup)                   \
  apply(easy_setopt) apply(easy_getinfo) apply(easy_strerror)              \
  apply(multi_init) apply(multi_cleanup)                                   \
  apply(multi_add_handle) apply(multi_remove_handle)                       \
  apply(multi_perform) apply(multi_poll) apply(multi_info_read)
// clang-format on

namespace stoker::internal {

// The library's functions, without the prefix "curl_".
struct Libcurl {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define STOKER_DECLARE_CURL_FUNCTION(name) decltype(&curl_##name) name;
  STOKER_FOR_EACH_CURL_FUNCTION(STOKER_DECLARE_CURL_FUNCTION)
#undef STOKER_DECLARE_CURL_FUNCTION
};

// The library is never unloaded.
absl::StatusOr<const Libcurl*> LoadLibcurl();

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_LIBCURL_H_
