// A naive interpreter of cuDNN's operation graphs.
#pragma once

#include <cstdint>
#include <map>

#include "tests/cuda/simulator/cudnn_descriptor.h"
#include "tests/cuda/simulator/services.h"

namespace lull::simulator {

// The graph's work on the tensors at those addresses, by their ids. It reads at once those that are
// passed by value. With `tf32`, convolutions round their f32 operands.
LibraryWork WorkOf(const Descriptor& graph, const std::map<int64_t, void*>& addresses, bool tf32);

}  // namespace lull::simulator
