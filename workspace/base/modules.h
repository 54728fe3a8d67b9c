// Finds and loads Stoker's own optional modules, which keep a large library out
// of the process until it is needed.

#ifndef STOKER_WORKSPACE_BASE_MODULES_H_
#define STOKER_WORKSPACE_BASE_MODULES_H_

#include <string>

#include <absl/status/statusor.h>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

struct ModuleKind {
  const char* title;      // For messages, such as "CUDA back end".
  const char* file_name;  // Without a folder.
  const char* variable;   // The environment variable that names another file.
};

// Returns the file that the variable names. Otherwise it looks beside the
// program, in ../lib/stoker from there, and in the folders where the dynamic
// linker looks for the libraries of the program, or of the library that
// holds `kind`, which must be a static constant.
absl::StatusOr<std::string> FindModule(const ModuleKind& kind);

// Loads `file` with its symbols kept to itself, and returns the address of the
// function `entry`. If it has that function, it stays loaded.
absl::StatusOr<void*> LoadModuleEntry(const ModuleKind& kind,
                                      const std::string& file,
                                      const char* entry);

// The error for a module of another release. Private classes cross the
// boundary, so the releases must be equal.
absl::Status ModuleOfOtherRelease(const std::string& file, const char* release);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_MODULES_H_
