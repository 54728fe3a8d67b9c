#include "data_workers/class_labels.h"

#include "workspace/base/errors.h"

namespace stoker::internal {

absl::Status ClassLabels::Add(std::string_view source,
                              std::span<const std::string> classes) {
  const MutexLock lock(mutex_);
  for (size_t number = 0; number < classes.size(); ++number) {
    const auto known = labels_.find(classes[number]);
    if (known == labels_.end() || known->second.number == number) continue;
    return InvalidArgument(
        "source ", Quoted(source), " gives the class ", Quoted(classes[number]),
        " the label ", number, ", but source ", Quoted(known->second.source),
        " gives it ", known->second.number,
        ". Open both with one list in the option `classes`, or clear "
        "DataSource::classes if their labels have nothing to do with each "
        "other");
  }
  for (size_t number = 0; number < classes.size(); ++number) {
    ++labels_.try_emplace(classes[number], Label{number, std::string(source)})
          .first->second.sources;
  }
  return absl::OkStatus();
}

void ClassLabels::Remove(std::span<const std::string> classes) {
  const MutexLock lock(mutex_);
  for (const std::string& name : classes) {
    if (--labels_.at(name).sources == 0) labels_.erase(name);
  }
}

}  // namespace stoker::internal
