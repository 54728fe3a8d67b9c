// How a graph uses its initializers.

#ifndef STOKER_NETS_ONNX_WEIGHT_USES_H_
#define STOKER_NETS_ONNX_WEIGHT_USES_H_

#include <cstddef>
#include <map>
#include <string>

#include "stoker/net_def.h"

namespace stoker::internal {

// Of several uses, the highest counts.
enum class InitializerUse {
  kSetting,       // No gradient reaches it, as with a compared value.
  kUsualSetting,  // Seldom learned, as an exponent or a first state is.
  kOperand,
  kWeight,  // Of a layer.
  kStatistic,
};

InitializerUse UseOf(const OpDef& op, size_t input);

// The use of every blob that `graph` or its subgraphs read or return.
using InitializerUses = std::map<std::string, InitializerUse>;
InitializerUses DirectUses(const NetDef& graph);
// Also takes for a weight an embedding's table, the bias that follows a
// product, and whatever is only rearranged into a weight.
InitializerUses UsesInLayers(const NetDef& graph);

}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_WEIGHT_USES_H_
