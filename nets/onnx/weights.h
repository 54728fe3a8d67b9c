// Telling a file's parameters from its buffers, statistics and constants.

#ifndef STOKER_NETS_ONNX_WEIGHTS_H_
#define STOKER_NETS_ONNX_WEIGHTS_H_

#include "nets/onnx/file_model.h"
#include "stoker/model.h"

namespace stoker::internal {

// Builds a Model from the file's graph, and gives each initializer its role.
// ONNX does not say which are trained, so the exporter's notes decide, and
// without them the names and uses.
Model SortInitializers(FileModel& file);
// The same by the rules of release 1.0.0, for its checkpoints.
Model SortInitializersAsIn100(FileModel& file);

}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_WEIGHTS_H_
