#include "stoker/context.h"

#include <cstdio>
#include <string>
#include <utility>

#include "workspace/base/printable.h"
#include "workspace/base/text.h"

namespace stoker {
namespace {

void WriteToStderr(LogLevel level, std::string_view message) {
  if (level == LogLevel::kInfo) return;
  const std::string line = internal::Cat(
      "stoker: ", level == LogLevel::kError ? "error: " : "warning: ",
      internal::PrintableLines(message), "\n");
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace

std::shared_ptr<Context> Context::Create(ContextOptions options) {
  return {new Context(std::move(options)), internal::DeleteUnlessInherited()};
}

Context::Context(ContextOptions options)
    : clock_(options.clock ? std::move(options.clock) : Clock::Steady()),
      pool_(options.pool ? std::move(options.pool) : MemoryPool::Create()),
      log_sink_(std::move(options.log_sink)),
      metric_sink_(std::move(options.metric_sink)),
      stall_watch_(*this, options.stall_warning),
      timeline_(*this) {
  if (!options.timeline_from_environment) return;
  if (const absl::Status status = timeline_.StartFromEnvironment();
      !status.ok()) {
    Log(LogLevel::kWarning,
        internal::Cat(status.message(), "; going on without a timeline"));
  }
}

Context::~Context() = default;

void Context::Log(LogLevel level, std::string_view message) const {
  std::shared_ptr<LogSink> sink;
  // In a forked child, this lock and the sink's own may be held for ever.
  if (!origin_.inherited()) {
    const internal::MutexLock lock(sinks_mutex_);
    sink = log_sink_;
  }
  try {
    if (sink != nullptr) {
      sink->Write(level, message);
    } else {
      WriteToStderr(level, message);
    }
  } catch (...) {
    // There is nowhere left to report a log that fails.
  }
}

void Context::Record(const Metric& metric) const {
  if (origin_.inherited()) return;
  internal::MutexLock lock(sinks_mutex_);
  const std::shared_ptr<MetricSink> sink = metric_sink_;
  lock.Unlock();
  try {
    if (sink != nullptr) sink->Record(metric);
  } catch (...) {
    // A lost metric must not end the work that it measures.
  }
}

void Context::SetLogSink(std::shared_ptr<LogSink> sink) {
  if (origin_.inherited()) return;
  const internal::MutexLock lock(sinks_mutex_);
  log_sink_.swap(sink);
}

void Context::SetMetricSink(std::shared_ptr<MetricSink> sink) {
  if (origin_.inherited()) return;
  const internal::MutexLock lock(sinks_mutex_);
  metric_sink_.swap(sink);
}

}  // namespace stoker
