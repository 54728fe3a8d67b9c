#include "collectives/launch/output.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <climits>
#include <string_view>
#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// A line without its end is passed on once it is this long, or this old.
constexpr size_t kMaxHeldLineBytes = size_t{4} << 20;
constexpr std::chrono::seconds kMaxHeldLineTime(1);

}  // namespace

OutputRelay::OutputRelay(int stdout_descriptor, int stderr_descriptor)
    : destinations_{{{stdout_descriptor}, {stderr_descriptor}}} {}

absl::StatusOr<FileDescriptor> OutputRelay::AddSource(Stream stream,
                                                      std::string prefix) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) {
    return SystemError(errno, "cannot make pipes for the ranks' output");
  }
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  sources_.push_back({FileDescriptor(ends[0]), stream, std::move(prefix)});
  return FileDescriptor(ends[1]);
}

void OutputRelay::Watch(std::vector<pollfd>& events) const {
  if (has_unwritten()) {
    events.push_back({.fd = destinations_[queue_.front().stream].descriptor,
                      .events = POLLOUT});
    return;
  }
  for (const Source& source : sources_) {
    events.push_back({.fd = source.pipe.get(), .events = POLLIN});
  }
}

void OutputRelay::Step(std::span<const pollfd> events, TimePoint now) {
  if (has_unwritten()) {
    if (events[0].revents != 0) WriteSome();
    return;
  }
  for (size_t i = 0; i < sources_.size(); ++i) {
    Source& source = sources_[i];
    // A line is not overdue while the rest of it is waiting to be read.
    if (events[i].revents != 0 && Read(source, now) >= PIPE_BUF) continue;
    if (now >= source.held_until) Release(source, source.held.size());
  }
}

TimePoint OutputRelay::deadline() const {
  TimePoint earliest = TimePoint::max();
  if (has_unwritten()) return earliest;
  for (const Source& source : sources_) {
    earliest = std::min(earliest, source.held_until);
  }
  return earliest;
}

void OutputRelay::Finish() {
  for (Source& source : sources_) {
    // Reads only what is in the pipe now, in case a writer has escaped being
    // killed.
    int left = 0;
    ioctl(source.pipe.get(), FIONREAD, &left);
    while (left > 0) {
      const size_t size = Read(source, TimePoint());
      left = size == 0 ? 0 : left - static_cast<int>(size);
    }
    Close(source);
  }
}

size_t OutputRelay::Read(Source& source, TimePoint now) {
  char bytes[1 << 16];
  const ssize_t size = read(source.pipe.get(), bytes, sizeof(bytes));
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  if (size <= 0) {
    Close(source);
    return 0;
  }
  const std::string_view fresh(bytes, size);
  const size_t earlier = source.held.size();
  source.held.append(fresh);
  if (const size_t end = fresh.rfind('\n'); end != std::string_view::npos) {
    Release(source, earlier + end + 1);
  }
  if (source.held.size() >= kMaxHeldLineBytes) {
    Release(source, source.held.size());
  }
  if (!source.held.empty()) {
    source.held_until = std::min(source.held_until, now + kMaxHeldLineTime);
  }
  return size;
}

void OutputRelay::Release(Source& source, size_t size) {
  Destination& destination = destinations_[source.stream];
  std::string text;
  for (std::string_view rest(source.held.data(), size); !rest.empty();) {
    if (destination.open_line != &source && !source.prefix.empty()) {
      if (destination.open_line != nullptr) text += '\n';
      text += source.prefix;
    }
    const std::string_view line =
        rest.substr(0, std::min(rest.find('\n'), rest.size()) + 1);
    text += line;
    destination.open_line = line.back() == '\n' ? nullptr : &source;
    rest.remove_prefix(line.size());
  }
  source.held.erase(0, size);
  source.held_until = TimePoint::max();
  if (!text.empty() && !destination.broken) {
    queue_.push_back({source.stream, std::move(text)});
  }
}

void OutputRelay::Close(Source& source) {
  const bool line_is_open =
      !source.held.empty() || destinations_[source.stream].open_line == &source;
  if (line_is_open && !source.prefix.empty()) source.held += '\n';
  Release(source, source.held.size());
  source.pipe.Reset();
}

void OutputRelay::WriteSome() {
  Piece& piece = queue_.front();
  const Stream stream = piece.stream;
  // A writable pipe takes this much without blocking.
  const size_t size =
      std::min<size_t>(piece.text.size() - piece.written, PIPE_BUF);
  const ssize_t written = write(destinations_[stream].descriptor,
                                piece.text.data() + piece.written, size);
  if (written >= 0) {
    piece.written += written;
    if (piece.written == piece.text.size()) queue_.pop_front();
    return;
  }
  const int error_number = errno;
  if (error_number == EAGAIN || error_number == EINTR) return;
  destinations_[stream].broken = true;
  std::erase_if(queue_, [&](const Piece& p) { return p.stream == stream; });
  if (error_number != EPIPE) {
    // The job matters more than its log, so it goes on.
    status_.Update(SystemError(
        error_number, stream == kStdout ? "cannot write the ranks' stdout"
                                        : "cannot write the ranks' stderr"));
    return;
  }
  // The ranks find the reader gone, as they would without a launcher.
  for (Source& source : sources_) {
    if (source.stream == stream) Close(source);
  }
}

}  // namespace stoker::internal
