// Says in the result of `stoker train` which weights were trained.

#ifndef STOKER_CLI_WEIGHTS_REPORT_H_
#define STOKER_CLI_WEIGHTS_REPORT_H_

#include <string>

#include "stoker/trainer.h"
#include "workspace/base/json_writer.h"

namespace stoker::cli {

std::string DescribeWeightRoles(const TrainingResult& result,
                                const Model& model);
// Adds keys to the open object of `json`.
void WriteWeightRoles(const TrainingResult& result, const Model& model,
                      internal::JsonWriter& json);

}  // namespace stoker::cli

#endif  // STOKER_CLI_WEIGHTS_REPORT_H_
