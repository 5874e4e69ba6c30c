// Which loops can take a product's sums a tile at a time.
#pragma once

#include <optional>

#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

// Gives the loops the rows and columns of the sums, if each reads only its own element of those.
std::optional<Contraction> OverTiles(Contraction contraction);

}  // namespace lull::kernels::cpu
