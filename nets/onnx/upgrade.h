// Bringing operators from their opsets' forms to the newest.

#ifndef STOKER_NETS_ONNX_UPGRADE_H_
#define STOKER_NETS_ONNX_UPGRADE_H_

#include <cstdint>
#include <vector>

#include "nets/onnx/file_model.h"

namespace stoker::internal {

inline constexpr int64_t kNewestOpset = 29;

// Appends what `op` means in opset `version` to `ops`. It takes new names from
// `model`, and notes there a form that has no equal. Throws Error if an
// attribute has the wrong type.
void AppendUpgraded(OpDef op, int64_t version, FileModel& model,
                    std::vector<OpDef>& ops);

}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_UPGRADE_H_
