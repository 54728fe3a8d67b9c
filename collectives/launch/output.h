// Passes the ranks' output on in whole lines.

#ifndef STOKER_COLLECTIVES_LAUNCH_OUTPUT_H_
#define STOKER_COLLECTIVES_LAUNCH_OUTPUT_H_

#include <poll.h>

#include <array>
#include <cstddef>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/clock.h"
#include "workspace/base/files.h"

namespace stoker::internal {

// A part of the launcher's poll loop that never blocks. While a reader is slow
// it reads no more, so memory stays bounded and the ranks wait.
class OutputRelay {
 public:
  enum Stream { kStdout, kStderr };

  OutputRelay(int stdout_descriptor, int stderr_descriptor);

  // Returns the end of a pipe for a rank to write to. With an empty `prefix`,
  // no byte is added to what it writes.
  absl::StatusOr<FileDescriptor> AddSource(Stream stream, std::string prefix);

  // Appends what to poll for. Step takes those entries back, with the results.
  void Watch(std::vector<pollfd>& events) const;
  void Step(std::span<const pollfd> events, TimePoint now);
  // Returns when Step is due even if nothing happens.
  TimePoint deadline() const;

  // Call it once the writers are gone. It takes what is left in the pipes, and
  // closes them.
  void Finish();
  bool has_unwritten() const { return !queue_.empty(); }
  // The first write error. A reader that has gone does not count as an error.
  const absl::Status& status() const { return status_; }

 private:
  struct Source {
    FileDescriptor pipe;
    Stream stream = kStdout;
    std::string prefix;
    std::string held;  // The start of a line.
    TimePoint held_until = TimePoint::max();
  };
  struct Destination {
    int descriptor = -1;
    const Source* open_line = nullptr;  // The source of an unfinished line.
    bool broken = false;
  };
  struct Piece {
    Stream stream = kStdout;
    std::string text;
    size_t written = 0;
  };

  // Returns how many bytes it got.
  size_t Read(Source& source, TimePoint now);
  void Release(Source& source, size_t size);
  void Close(Source& source);
  void WriteSome();

  std::array<Destination, 2> destinations_;
  std::deque<Source> sources_;
  std::deque<Piece> queue_;
  absl::Status status_;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_LAUNCH_OUTPUT_H_
