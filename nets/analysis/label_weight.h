// What a mean over labels has divided by, so that the means of several batches
// or ranks can be joined.

#ifndef STOKER_NETS_ANALYSIS_LABEL_WEIGHT_H_
#define STOKER_NETS_ANALYSIS_LABEL_WEIGHT_H_

#include <set>
#include <string>
#include <vector>

#include "stoker/net_def.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Whether `op` is a loss or an Accuracy, whose inputs are scores and labels.
bool TakesLabels(const OpDef& op);

// Returns the operator that writes `blob`, if it is a mean over labels, and
// otherwise null.
const OpDef* MeanOverLabels(const NetDef& net, const std::string& blob);

// Whether `mean` ignores some labels, or has class weights.
bool WeighsLabels(const OpDef& mean);

// Appends operators that sum the weights of the labels that `mean` counts, and
// returns their result, a float32 scalar. Its blobs' names join `taken`.
std::string AddLabelWeight(const OpDef& mean, std::vector<OpDef>& ops,
                           std::set<std::string>& taken);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_NETS_ANALYSIS_LABEL_WEIGHT_H_
