// Bringing named tensors of any shapes to rank 0.
#pragma once

#include <vector>

#include "lull/tensor.h"

namespace lull::distributed {

// A collective. Gives rank 0 each rank's tensors, on the host, and the others nothing. They must be
// dense and computed.
std::vector<NamedTensors> GatherEntries(const NamedTensors& own);

}  // namespace lull::distributed
