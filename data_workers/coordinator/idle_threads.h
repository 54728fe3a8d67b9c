// How a source's threads wait for work, and who wakes them.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_IDLE_THREADS_H_
#define STOKER_DATA_WORKERS_COORDINATOR_IDLE_THREADS_H_

#include <condition_variable>
#include <string>
#include <vector>

#include "data_workers/coordinator/admission.h"
#include "data_workers/coordinator/pipeline.h"
#include "stoker/mutex.h"
#include "stoker/timeline.h"
#include "workspace/base/spinner.h"

namespace stoker::internal {

// A thread without work spins briefly, and then sleeps. At most one thread at a
// time is searching, which means that it is spinning or has just been woken,
// and will look for work as soon as it has the lock.
//
// The rule for waking is that every thread calls WakeOneIfUseful before it
// releases the lock for long. Unless a thread is searching already, that wakes
// one sleeper that has work to do, which will in turn wake the next. If no
// sleeper has work, it asks the queues to call the source when a consumer makes
// room. So no wake-up is lost, and a steady hand-off needs none.
//
// Every method needs the source's lock.
class IdleThreads {
 public:
  // The arguments must outlive this object.
  IdleThreads(const SourceOptions& options, Pipeline& pipeline,
              const Admission& admission, Timeline& timeline);

  // Whether the worker can publish or make a call.
  bool HasWorkFor(int worker_id);
  // Releases `lock`, and returns with it when the worker may have work.
  void Wait(MutexLock& lock, int worker_id);

  void WakeOneIfUseful() {
    if (!sleepers_.empty() && !is_searching_) WakeOneOrRequestWakeup();
  }
  // Ends all waits, now and later.
  void Close();

 private:
  struct Sleeper {
    int worker_id;
    bool is_woken = false;
    std::condition_variable wakeup;
  };

  // Returns whether the worker may have work now.
  bool Spin(MutexLock& lock, int worker_id);
  void WakeOneOrRequestWakeup();

  const std::string& source_name_;
  Pipeline& pipeline_;
  const Admission& admission_;
  Timeline& timeline_;
  std::vector<Sleeper*> sleepers_;  // In the order in which they fell asleep.
  bool is_searching_ = false;
  bool is_closed_ = false;
  Spinner spinner_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_IDLE_THREADS_H_
