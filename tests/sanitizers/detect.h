// Whether this is a build with AddressSanitizer or ThreadSanitizer.

#ifndef STOKER_TESTS_SANITIZERS_DETECT_H_
#define STOKER_TESTS_SANITIZERS_DETECT_H_

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define STOKER_SANITIZER_OWNS_HEAP
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define STOKER_SANITIZER_OWNS_HEAP
#endif
#endif

namespace stoker::test {

// Sanitizers need memory and descriptors of their own, beyond any tight limit.
#ifdef STOKER_SANITIZER_OWNS_HEAP
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

}  // namespace stoker::test

#endif  // STOKER_TESTS_SANITIZERS_DETECT_H_
