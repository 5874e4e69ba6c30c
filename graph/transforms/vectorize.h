// How a kVmap becomes plain instructions.
#pragma once

#include <span>
#include <vector>

#include "graph/program/program.h"
#include "graph/transforms/mapper.h"

namespace lull::graph {

// Appends the body for all the elements, and returns the results. If their temporaries would take
// much more memory together than the results do, it takes the elements a chunk at a time.
std::vector<Id> Vectorize(Program& program, Mappers& mappers, VmapSpec vmap,
                          std::span<const Id> operands);

}  // namespace lull::graph
