// The reasons why a weight may not be meant to be trained as the file has it.
// Each says what settles it.

#ifndef STOKER_NETS_ONNX_WEIGHT_DOUBTS_H_
#define STOKER_NETS_ONNX_WEIGHT_DOUBTS_H_

#include <map>
#include <set>
#include <string>

#include "nets/onnx/file_model.h"
#include "nets/onnx/weight_uses.h"

namespace stoker::internal {

inline constexpr char kUnmarkedDoubt[] =
    "the file does not tell buffers from parameters. List the buffers in "
    "`freeze` and the parameters in `trainable`, or export from PyTorch with "
    "dynamo=True, optimize=False";
inline constexpr char kComputedDoubt[] =
    "the exporter computed these from parameters, which would learn otherwise. "
    "Export with optimize=False, or list them in `freeze`";
inline constexpr char kVanishedDoubt[] =
    "the file lacks these parameters, and the exporter's optimizer removes a "
    "factor of 1 and merges equal layers. Export with optimize=False, or name "
    "them in full in `freeze` if the module never uses them";
inline constexpr char kUpdatedBufferDoubt[] =
    "the module updates these buffers as it runs, and the file does not. List "
    "them in `freeze` to keep their first values";

// Finds the signs of a padding row or of a tie that the exporter has not noted.
using WeightDoubts = std::map<std::string, const char*>;
WeightDoubts DoubtsFromValues(const FileModel& file);

// The values that calls take or the program returns, but that the file has no
// call for. Each is the trace of an operator that the optimizer removed.
std::set<std::string> RemovedCalls(const FileModel& file);

// The module's parameters that the graph has neither as they are nor folded.
// Those that the module does not use are among them.
std::set<std::string> AbsentParameters(const FileModel& file,
                                       const InitializerUses& uses);

}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_WEIGHT_DOUBTS_H_
