// Linked into every program of a sanitized build, so that it behaves the same
// under CTest, started by hand, or started by another test.

#include <cstdlib>

namespace {

// The sanitizers do not see what Arrow's own allocator hands out and reuses.
[[gnu::constructor]] void LetArrowUseMalloc() {
  setenv("ARROW_DEFAULT_MEMORY_POOL", "system", /*replace=*/0);
}

}  // namespace

// NOLINTBEGIN(clang-diagnostic-reserved-*,readability-identifier-naming)
extern "C" {

// An error Status shares its message through a reference count. Abseil frees it
// in code that was built without ThreadSanitizer, which so misses the ordering.
// It also misses glibc's locks around the time zone and around an ended
// thread's storage for a loaded module's thread-local variables, and the
// atomics in Apache Arrow, which is not instrumented either.
const char* __tsan_default_suppressions() {
  return "race:absl::*::Status::Unref\nrace:_dl_deallocate_tls\n"
         "race:tzset_internal\nrace:libarrow.so\nrace:libparquet.so\n";
}

const char* __tsan_default_options() {
  return "halt_on_error=1:second_deadlock_stack=1";
}

const char* __asan_default_options() {
  return "detect_stack_use_after_return=1";
}

// Azure's SDK, which is part of Arrow, does not free a handle of its libcurl.
const char* __lsan_default_suppressions() { return "leak:curl_share_init\n"; }

const char* __ubsan_default_options() { return "print_stacktrace=1"; }

}  // extern "C"
// NOLINTEND(clang-diagnostic-reserved-*,readability-identifier-naming)
