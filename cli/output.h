// Results go to stdout and messages to stderr, and a Status decides the exit
// status.

#ifndef STOKER_CLI_OUTPUT_H_
#define STOKER_CLI_OUTPUT_H_

#include <span>
#include <string>
#include <string_view>

#include <absl/status/status.h>

namespace stoker::cli {

// Writes all of `text` to stdout, unbuffered. Pass a failure on: if the reader
// has gone, it ends the command quietly with status 0.
absl::Status PrintResult(std::string_view text);

// Writes `text` to stderr as it is. A failure is ignored.
void PrintMessage(std::string_view text);

// Makes the error `status` give `exit_status`.
absl::Status WithExitStatus(absl::Status status, int exit_status);

// An error that gives exit status 2.
absl::Status UsageError(std::string_view message);

// Ends the command with `exit_status` and no message.
absl::Status QuietExit(int exit_status);
// Whether `outcome` is QuietExit(0).
bool IsQuietSuccess(const absl::Status& outcome);

// Shows `outcome` if it is an error, and returns the exit status for it. Where
// it repeats a URL in the command's `words`, the URL's secrets are left out.
int Conclude(const absl::Status& outcome,
             std::span<const std::string> words = {});

// Makes a closed pipe and a file size limit into errors of the write instead of
// fatal signals, and keeps files from taking the place of a closed stream.
void PrepareStandardStreams();

// Makes a lack of memory where it cannot be handled, as in a destructor or on
// another library's thread, a message and status 1 instead of an abort.
void ReportFatalLackOfMemory();

}  // namespace stoker::cli

#endif  // STOKER_CLI_OUTPUT_H_
