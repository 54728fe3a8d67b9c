// What Workspaces and communicators can share: memory, clock, stall watch,
// timeline, and the sinks for messages and metrics. Stoker has no global state.

#ifndef STOKER_CONTEXT_H_
#define STOKER_CONTEXT_H_

#include <memory>
#include <string_view>

#include <absl/time/time.h>

#include "stoker/clock.h"
#include "stoker/memory.h"
#include "stoker/mutex.h"
#include "stoker/origin.h"
#include "stoker/stall_watch.h"
#include "stoker/timeline.h"

namespace stoker {
#pragma GCC visibility push(default)

enum class LogLevel { kInfo, kWarning, kError };

// Sinks are called from any thread, several at once. What they throw is
// dropped.
class LogSink {
 public:
  virtual ~LogSink() = default;
  // `message` may have several lines, and has no newline at its end.
  virtual void Write(LogLevel level, std::string_view message) = 0;
};

struct Metric {
  std::string_view name;     // Such as "samples_per_s".
  std::string_view subject;  // Whose it is, such as a source's name.
  double value = 0;
};

class MetricSink {
 public:
  virtual ~MetricSink() = default;
  virtual void Record(const Metric& metric) = 0;
};

struct ContextOptions {
  std::shared_ptr<Clock> clock;             // Null: Clock::Steady().
  std::shared_ptr<LogSink> log_sink;        // Null: warnings and up to stderr.
  std::shared_ptr<MetricSink> metric_sink;  // Null: metrics are not pushed.
  std::shared_ptr<MemoryPool> pool;         // Null: a new pool on the host.
  // A wait is reported after this long, and again each time its age doubles.
  absl::Duration stall_warning = absl::Seconds(10);
  // Call Timeline::StartFromEnvironment, and log its error if it fails.
  bool timeline_from_environment = true;
};

// Safe for several threads.
class Context {
 public:
  static std::shared_ptr<Context> Create(ContextOptions options = {});
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  Clock& clock() const { return *clock_; }
  MemoryPool& pool() const { return *pool_; }
  StallWatch& stall_watch() { return stall_watch_; }
  Timeline& timeline() { return timeline_; }
  // Stoker's own. All that uses a context fails in a forked child.
  const internal::Origin& origin() const { return origin_; }

  void Log(LogLevel level, std::string_view message) const;
  void Record(const Metric& metric) const;

  // Null restores the default.
  void SetLogSink(std::shared_ptr<LogSink> sink);
  void SetMetricSink(std::shared_ptr<MetricSink> sink);

 private:
  explicit Context(ContextOptions options);

  const internal::Origin origin_;
  const std::shared_ptr<Clock> clock_;
  const std::shared_ptr<MemoryPool> pool_;
  mutable internal::Mutex sinks_mutex_;
  std::shared_ptr<LogSink> log_sink_ ABSL_GUARDED_BY(sinks_mutex_);
  std::shared_ptr<MetricSink> metric_sink_ ABSL_GUARDED_BY(sinks_mutex_);
  StallWatch stall_watch_;
  Timeline timeline_;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_CONTEXT_H_
