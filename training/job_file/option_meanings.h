// What a job's reader options say about the meaning of the values it reads.

#ifndef STOKER_TRAINING_JOB_FILE_OPTION_MEANINGS_H_
#define STOKER_TRAINING_JOB_FILE_OPTION_MEANINGS_H_

#include <string>
#include <vector>

#include "training/job_file/sources.h"

namespace stoker::internal {

// A warning for each option, such as a vocabulary, that a part of `other` sets
// differently from the first part of `train`. The two may be the same plan.
std::vector<std::string> DifferencesInMeaning(const DataPlan& train,
                                              const DataPlan& other);

// The `tokens` of the blob, if all parts have the same.
std::vector<std::string> TokensOf(const DataPlan& plan,
                                  const std::string& blob);

// The `columns` of all parts and of what is zipped to them. Checkpoints hold
// this text, so it must not change.
std::string ColumnsSetting(const DataPlan& plan);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_OPTION_MEANINGS_H_
