// Telling a file's parameters from its statistics and constants.

#ifndef STOKER_NETS_ONNX_WEIGHTS_H_
#define STOKER_NETS_ONNX_WEIGHTS_H_

#include "nets/onnx/file_model.h"
#include "stoker/model.h"

namespace stoker::internal {

// Builds a Model from the file's graph, and classifies each initializer as a
// parameter, a statistic or a constant. ONNX does not say which are trained, so
// their uses decide.
Model SortInitializers(FileModel& file);

}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_WEIGHTS_H_
