// The families of primitives, which RulesOf joins into one table.
#pragma once

#include <span>

#include "graph/op.h"

namespace lull::graph {

std::span<const OpRules> SourceOps();
std::span<const OpRules> ViewOps();
std::span<const OpRules> ElementwiseOps();
std::span<const OpRules> ReductionOps();
std::span<const OpRules> MatmulOps();
std::span<const OpRules> MovementOps();

}  // namespace lull::graph
