// The release that these headers belong to.
//
// A program that compiles against one release compiles against every later one,
// and works as before. That covers all that the headers offer but the namespace
// `internal` and what is marked "Stoker's own". Structs, enums and Attribute
// grow at the end, functions gain overloads and defaulted parameters, and an
// interface for you to implement gains only members that have a default. The
// C++ ABI may change with each minor version, so compile again; plugins need
// not be.

#ifndef STOKER_VERSION_H_
#define STOKER_VERSION_H_

#define STOKER_VERSION_MAJOR 1
#define STOKER_VERSION_MINOR 0
#define STOKER_VERSION_PATCH 0

#define STOKER_INTERNAL_JOIN(major, minor, patch) #major "." #minor "." #patch
#define STOKER_INTERNAL_VERSION(...) STOKER_INTERNAL_JOIN(__VA_ARGS__)

namespace stoker {

// "MAJOR.MINOR.PATCH".
inline constexpr char kVersion[] = STOKER_INTERNAL_VERSION(
    STOKER_VERSION_MAJOR, STOKER_VERSION_MINOR, STOKER_VERSION_PATCH);

}  // namespace stoker

#endif  // STOKER_VERSION_H_
