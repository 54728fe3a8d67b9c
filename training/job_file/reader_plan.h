// The keys of a job file that name files for a reader.

#ifndef STOKER_TRAINING_JOB_FILE_READER_PLAN_H_
#define STOKER_TRAINING_JOB_FILE_READER_PLAN_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/context.h"
#include "stoker/reader.h"
#include "training/job_file/table.h"

namespace stoker::internal {

struct ReaderPlan {
  // Reads the table `options` of `table`. A later value replaces an earlier.
  void ReadOptions(JobTable& table);
  // Reads `path`, `format`, `plugin`, `options`, `zip` and `may_differ`.
  void Read(JobTable& table);
  // Reads `data` and `labels`, which are short for a `path` and a `zip`.
  void ReadIdxPair(JobTable& table);

  // Data that names its classes numbers them as `classes` does, if there are
  // any. An error starts with the place of the key that is at fault.
  // `unaugmented` is as for OpenWithUnaugmented.
  absl::StatusOr<DataSource> Open(const std::vector<std::string>& classes,
                                  std::shared_ptr<Context> context,
                                  DataSource* unaugmented = nullptr) const;

  ReaderOptions reader;
  bool uses_classes = true;  // False if the labels come from elsewhere.
  std::string place;         // Where the path stands in the job file.
  std::map<std::string, std::string> option_places;  // By the option's name.
  // The options that need not agree with those of the job's first data.
  std::vector<std::string> may_differ;
};

// The key of the option `classes`, if `error` says that it is needed.
std::optional<std::string> AsksForClasses(const absl::Status& error);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_READER_PLAN_H_
