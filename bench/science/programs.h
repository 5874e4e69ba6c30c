// Scientific programs in f64, as their users would write them. bench/peers/science.py has JAX's.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "lull/tensor.h"
#include "lull/transforms.h"

namespace bench::science {

struct Program {
  std::string name;
  // One call, which ends in a read. It returns the number that is compared with the peer's.
  std::function<double()> run;
};
using Programs = std::vector<Program>;

// Each subject adds its programs. Call them, and run those, with f64 as the default type.
void AddSamplers(Programs& programs);
void AddKalmanFilter(Programs& programs);
void AddGaussianProcess(Programs& programs);
void AddBundleAdjustment(Programs& programs);
void AddLbfgs(Programs& programs);
void AddPolicy(Programs& programs);
void AddStencils(Programs& programs);
void AddFunctions(Programs& programs);
void AddMonteCarlo(Programs& programs);
void AddNBodies(Programs& programs);

// Uniform in [-1, 1), and the same numbers as the peer's.
lull::Tensor Noise(const lull::Shape& shape, uint64_t seed);
// x, evaluated.
lull::Tensor Stored(lull::Tensor x);
// The value plus the gradient's first element, from host numbers to host numbers, as a sampler or
// an optimizer outside lull would ask for them.
double HostGradient(const lull::Function& function, const std::vector<double>& at);

}  // namespace bench::science
