// What a job's reader options say about the meaning of the values it reads.

#ifndef STOKER_TRAINING_JOB_FILE_OPTION_MEANINGS_H_
#define STOKER_TRAINING_JOB_FILE_OPTION_MEANINGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "training/job_file/sources.h"

namespace stoker::internal {

// What all of a job's data is held to.
struct JobMeanings {
  ReaderPlan first;                  // The job's first data.
  std::vector<std::string> classes;  // The names of its labels, if it has any.
  std::vector<std::string> blobs;    // Those that the net takes.
  std::string label;
  absl::Duration timeout;  // For reading a record.
};

// Refuses a part of `data` in which ids, labels or pixels mean something else:
// by an option such as a vocabulary, or because `columns` takes a blob from
// another field although the files have the first data's field too. `classes`
// are those of `data`.
absl::Status CheckSameMeanings(const JobMeanings& job, const DataPlan& data,
                               const std::vector<std::string>& classes);

struct SequencePadding {
  bool operator==(const SequencePadding&) const = default;

  std::string lengths;  // The blob with each sample's number of values.
  bool in_front = false;
};

// How the reader pads the blob, if it does.
std::optional<SequencePadding> PaddingOf(const ReaderPlan& plan,
                                         const std::string& blob);

struct PaddingId {
  int64_t id = 0;
  // A word of the vocabulary, or an unknown one, may have that id too.
  bool is_of_a_token = false;
};

// For a blob of ids that the reader pads.
PaddingId PaddingIdOf(const ReaderPlan& plan, const std::string& blob);

// The `tokens` of the blob, if all parts have the same.
std::vector<std::string> TokensOf(const DataPlan& plan,
                                  const std::string& blob);

// The `columns` of all parts and of what is zipped to them. Checkpoints hold
// this text, so it must not change.
std::string ColumnsSetting(const DataPlan& plan);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_OPTION_MEANINGS_H_
