// Tells whether two models compute the same function of the same weights.

#ifndef STOKER_TRAINING_RUN_GRAPH_DIGEST_H_
#define STOKER_TRAINING_RUN_GRAPH_DIGEST_H_

#include <cstdint>

#include "stoker/model.h"
#include "stoker/operator.h"
#include "stoker/tensor.h"

namespace stoker::internal {

// A digest of how the model's loss follows from a batch and from the weights of
// a checkpoint. Those count by their names, and all other constants by their
// values, so it does not matter which of them the model trains.
//
// It leaves out what differs between two exports of one model: the names of
// other blobs, the order of operators, attributes that have their defaults, and
// the way in which a shape is worked out. It also leaves out what only steers
// training: dropout, seeds, the momentum of statistics, and ignored labels.
uint64_t GraphDigest(const Model& model, const NamedTensors& weights,
                     const OperatorRegistry& registry);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_RUN_GRAPH_DIGEST_H_
