// A rank that ends its group often exits after those that fail because of it.
// So these note in a file of the launcher's that their failure is second-hand.

#ifndef STOKER_COLLECTIVES_LAUNCH_NOTES_H_
#define STOKER_COLLECTIVES_LAUNCH_NOTES_H_

#include <functional>
#include <set>

#include "collectives/engine/settings.h"
#include "workspace/base/files.h"

namespace stoker::internal {

// Holds the file's path.
inline constexpr char kLaunchNotesVariable[] = "STOKER_LAUNCH_NOTES";

// Gives what writes this process's note; empty if there is no such launcher.
std::function<void()> SecondHandFailureNoter(const VariableLookup& lookup);

// The ranks that have written one. `notes` need not be open.
std::set<int> ReadSecondHandFailures(const FileDescriptor& notes);

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_LAUNCH_NOTES_H_
