#pragma once

#include <bit>
#include <cstdint>

#include "graph/op.h"

namespace lull::graph {

// The attribute of a kCollective. Gathering and scattering go along axis 0.
struct Collective {
  using enum kernels::CollectiveKernel::Kind;

  kernels::CollectiveKernel::Kind kind;
  DeviceIndex device;
  bool in_derivative = false;
  bool follows_checks = false;
  int32_t root = 0;

  int64_t Pack() const { return std::bit_cast<int64_t>(*this); }
  static Collective Unpack(int64_t attribute) { return std::bit_cast<Collective>(attribute); }
};

}  // namespace lull::graph
