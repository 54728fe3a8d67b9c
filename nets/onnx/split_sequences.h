// Replaces the sequences through which PyTorch exports `split` and `chunk`.

#ifndef STOKER_NETS_ONNX_SPLIT_SEQUENCES_H_
#define STOKER_NETS_ONNX_SPLIT_SEQUENCES_H_

#include "nets/onnx/file_model.h"

namespace stoker::internal {

// Turns each SplitToSequence that has sizes into a Split, if only SequenceAt
// reads it, in the same graph and at constant positions from the front. Other
// sequences stay, and are refused as unsupported.
void ReplaceSplitSequences(FileModel& file);

}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_SPLIT_SEQUENCES_H_
