// The data that the [train] and [evaluation] tables of a job file name.

#ifndef STOKER_TRAINING_JOB_FILE_SOURCES_H_
#define STOKER_TRAINING_JOB_FILE_SOURCES_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/data_source.h"
#include "training/job_file/blob_specs.h"
#include "training/job_file/reader_plan.h"
#include "training/job_file/table.h"

namespace stoker::internal {

// One reader, or a mix of readers with a weight each.
struct DataPlan {
  std::string place;
  std::vector<ReaderPlan> readers;
  std::vector<double> weights;
  RunOut run_out = RunOut::kContinue;
  bool is_idx_pair = false;  // The reader comes from `data` and `labels`.
  bool is_split = false;     // A part of it is held out for evaluation.
};

// For reading ahead of the run, which will give the same warnings.
std::shared_ptr<Context> QuietContext();

bool NamesData(const JobTable& table);
// Usable only if the job's tables finish without an error.
DataPlan ReadDataPlan(JobTable& table);

struct JobData {
  absl::Status CheckSameLayoutAs(const JobData& train,
                                 const std::vector<std::string>& used) const;
  // Checks that the net's `scores` cover the named classes, and any labels that
  // are held in memory. The net checks other labels as they come.
  absl::Status CheckLabels(std::optional<int64_t> scores) const;

  std::string place;
  DataSource source;
  // If the plan is split, the same records without random crops and flips.
  DatasetPtr unaugmented;
  BlobSpecs blobs;
  std::optional<Tensor> held_labels;  // All of them, for `data` and `labels`.
  std::string labels_place;
};

// Reads a first batch, to see what the data is like. `classes` are as for
// ReaderPlan::Open.
absl::StatusOr<JobData> OpenData(const DataPlan& plan,
                                 const std::vector<std::string>& classes,
                                 const std::shared_ptr<Context>& context,
                                 absl::Duration timeout);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_SOURCES_H_
