// Keeps the sources of a program from giving one class two labels.

#ifndef STOKER_DATA_WORKERS_CLASS_LABELS_H_
#define STOKER_DATA_WORKERS_CLASS_LABELS_H_

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "stoker/mutex.h"

namespace stoker::internal {

// It remembers each class once, so sources that are added again and again do
// not make it grow. It is safe for several threads.
class ClassLabels {
 public:
  // Takes the DataSource::classes of a source. It refuses them, and remembers
  // none, if an earlier source has given one of them another label.
  absl::Status Add(std::string_view source,
                   std::span<const std::string> classes);
  // Takes back an Add that succeeded, for a source that then failed.
  void Remove(std::span<const std::string> classes);

 private:
  struct Label {
    size_t number;
    std::string source;  // The first that had the class.
    size_t sources = 0;  // How many have had it.
  };

  Mutex mutex_;
  std::map<std::string, Label> labels_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_CLASS_LABELS_H_
