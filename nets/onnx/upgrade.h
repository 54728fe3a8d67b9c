// Rewrites operators of older opsets in the form of the newest.

#ifndef STOKER_NETS_ONNX_UPGRADE_H_
#define STOKER_NETS_ONNX_UPGRADE_H_

#include <cstdint>
#include <vector>

#include "nets/onnx/file_model.h"

namespace stoker::internal {

inline constexpr int64_t kNewestOpset = 29;

// Appends the operators that do what `op` does in opset `version` to `ops`. It
// claims new names in `model`, and records an obstacle there if the old form
// has no equivalent. Throws Error if an attribute has the wrong type.
void AppendUpgraded(OpDef op, int64_t version, FileModel& model,
                    std::vector<OpDef>& ops);

}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_UPGRADE_H_
