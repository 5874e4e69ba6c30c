// NVIDIA's libraries can do the first steps of the loop that follows a product: add a bias, round
// to 16 bits, and apply a relu. The rest of the loop is a launch of its own.
#pragma once

#include "kernels/ir/kernel.h"

namespace lull::kernels::cuda {

// Whether its loop starts with any of those, and needs the sums for nothing else.
bool SuitsLibrary(const Contraction& contraction);

}  // namespace lull::kernels::cuda
