// The standard operators. Each family has its own file.

#ifndef STOKER_NETS_OPS_FAMILIES_H_
#define STOKER_NETS_OPS_FAMILIES_H_

#include <vector>

#include "stoker/operator.h"

namespace stoker::internal {

using Schemas = std::vector<OperatorSchema>;

Schemas ArithmeticOperators();
Schemas BatchNormOperators();
Schemas CastOperators();
Schemas ClassifyOperators();
Schemas CollectiveOperators();
Schemas ControlFlowOperators();
Schemas ConvOperators();
Schemas DropoutOperators();
Schemas FunctionOperators();
Schemas GenerateOperators();
Schemas IndexOperators();
Schemas JoinOperators();
Schemas LayoutOperators();
Schemas LineOperators();
Schemas LogicOperators();
Schemas MatMulOperators();
Schemas OptimizeOperators();
Schemas PadOperators();
Schemas PoolOperators();
Schemas RandomOperators();
Schemas RecurrentOperators();
Schemas ReduceOperators();
Schemas RowNormOperators();
Schemas SliceOperators();
Schemas SourceOperators();

inline constexpr Schemas (*kOperatorFamilies[])() = {
    ArithmeticOperators, BatchNormOperators,   CastOperators,
    ClassifyOperators,   CollectiveOperators,  ConvOperators,
    DropoutOperators,    FunctionOperators,    GenerateOperators,
    IndexOperators,      JoinOperators,        LayoutOperators,
    LineOperators,       LogicOperators,       MatMulOperators,
    OptimizeOperators,   PadOperators,         PoolOperators,
    ReduceOperators,     RowNormOperators,     SliceOperators,
    SourceOperators,     ControlFlowOperators, RecurrentOperators,
    RandomOperators,
};

}  // namespace stoker::internal

#endif  // STOKER_NETS_OPS_FAMILIES_H_
