// Exports a definition that `#pragma GCC visibility push(default)` does not
// reach: a class that was declared before the pragma, or a friend function.

#ifndef STOKER_WORKSPACE_BASE_EXPORT_H_
#define STOKER_WORKSPACE_BASE_EXPORT_H_

#define STOKER_EXPORT [[gnu::visibility("default")]]

#endif  // STOKER_WORKSPACE_BASE_EXPORT_H_
