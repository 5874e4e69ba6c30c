// Random draws in the vector IR. They are the numbers of a RandomKernel.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "kernels/ir/vector_ir.h"

namespace lull::kernels {

// The four f32 or two f64 in [0, 1) of one block of Philox. The seed and the draw are i64.
std::vector<Vector> UniformBlock(Vector seed, Vector draw, uint64_t block, DType dtype);

// Two normal numbers from two uniform ones, by Box and Muller's transform.
std::pair<Vector, Vector> NormalPair(Vector first, Vector second);

}  // namespace lull::kernels
