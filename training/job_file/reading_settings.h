// The readers' options that change values, but not the data's fingerprint.

#ifndef STOKER_TRAINING_JOB_FILE_READING_SETTINGS_H_
#define STOKER_TRAINING_JOB_FILE_READING_SETTINGS_H_

#include "training/job_file/sources.h"
#include "training/run/settings.h"

namespace stoker::internal {

// A resume may add such an option, as an error advises. With these settings it
// refuses another value for one that was set.
Settings ReadingSettings(const DataPlan& plan);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_READING_SETTINGS_H_
