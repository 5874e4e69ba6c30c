#include "bench/science/programs.h"

#include "lull/creation.h"

namespace bench::science {

lull::Tensor Noise(const lull::Shape& shape, uint64_t seed) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  std::vector<double> values(count);
  uint64_t index = seed << 32;
  for (double& value : values) {
    // SplitMix64, which NumPy can compute for all indices at once.
    uint64_t bits = ++index * 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    value = static_cast<double>((bits ^ (bits >> 31)) >> 11) * 0x1p-52 - 1;
  }
  return lull::from_data(values, shape);
}

lull::Tensor Stored(lull::Tensor x) {
  lull::eval(x);
  return x;
}

double HostGradient(const lull::Function& function, const std::vector<double>& at) {
  const auto [value, gradient] = lull::value_and_grad(function)(lull::from_data(at, {at.size()}));
  const double slope = gradient.to_vector<double>()[0];
  return value.item() + slope;
}

}  // namespace bench::science
