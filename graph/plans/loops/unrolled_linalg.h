// Triangular factors and solutions of one tiny matrix, with a register for each element in
// row-major order. As from the kernels, a failure is NaN throughout.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/ir/kernel.h"

namespace lull::graph {

std::vector<kernels::Vector> UnrolledCholesky(std::span<const kernels::Vector> a, int64_t side);
std::vector<kernels::Vector> UnrolledSolution(std::span<const kernels::Vector> triangle,
                                              std::span<const kernels::Vector> b, int64_t side,
                                              kernels::LinalgKernel::Mode mode);

}  // namespace lull::graph
