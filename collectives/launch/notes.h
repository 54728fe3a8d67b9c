// A rank that ends its group often exits after the ranks that fail because of
// it. So those ranks note in a file that their failure is second-hand, and the
// launcher does not blame them.

#ifndef STOKER_COLLECTIVES_LAUNCH_NOTES_H_
#define STOKER_COLLECTIVES_LAUNCH_NOTES_H_

#include <functional>
#include <set>

#include "collectives/engine/settings.h"
#include "workspace/base/files.h"

namespace stoker::internal {

// This environment variable holds the file's path.
inline constexpr char kLaunchNotesVariable[] = "STOKER_LAUNCH_NOTES";

// Returns a function that writes this process's note, or an empty function if
// Stoker's launcher did not start the process.
std::function<void()> SecondHandFailureNoter(const VariableLookup& lookup);

// Returns the ranks that have written a note. `notes` need not be open.
std::set<int> ReadSecondHandFailures(const FileDescriptor& notes);

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_LAUNCH_NOTES_H_
