#include "tests/testing/array.h"

#include <cmath>
#include <random>

namespace lull::test {

int64_t Count(const Dims& shape) {
  int64_t count = 1;
  for (int64_t size : shape) count *= size;
  return count;
}

void Advance(Dims& index, const Dims& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return;
    index[axis] = 0;
  }
}

int64_t Offset(const Dims& index, const Dims& shape) {
  const size_t extra = index.size() - shape.size();
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) offset = offset * shape[axis] + index[extra + axis];
  }
  return offset;
}

bool Broadcastable(const Dims& a, const Dims& b) {
  for (auto i = a.rbegin(), j = b.rbegin(); i != a.rend() && j != b.rend(); ++i, ++j) {
    if (*i != *j && *i != 1 && *j != 1) return false;
  }
  return true;
}

Dims BroadcastDims(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return BroadcastDims(b, a);
  Dims result = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    if (b[axis] != 1) result[a.size() - b.size() + axis] = b[axis];
  }
  return result;
}

std::string ToString(const Dims& dims) {
  std::string text = "(";
  for (int64_t size : dims) text.append(text.size() > 1 ? ", " : "").append(std::to_string(size));
  return text + ")";
}

Array Uniform(const Dims& shape, double low, double high, uint64_t seed) {
  // The standard fixes the engine's output, but not that of its distributions.
  std::mt19937_64 engine(seed);
  return Generate(shape, [&](const Dims&) {
    return low + (high - low) * static_cast<double>(engine() >> 11) * 0x1p-53;
  });
}

Array Iota(const Dims& shape) {
  return Generate(shape, [next = 0.0](const Dims&) mutable { return next++; });
}

double RoundToBits(double x, int bits, int min_exponent) {
  if (x == 0 || !std::isfinite(x)) return x;
  const int last_bit = std::max(std::ilogb(x), min_exponent) - (bits - 1);
  return std::ldexp(std::nearbyint(std::ldexp(x, -last_bit)), last_bit);
}

Dims Range(int64_t start, int64_t stop, int64_t step) {
  Dims positions;
  for (int64_t i = start; step > 0 ? i < stop : i > stop; i += step) positions.push_back(i);
  return positions;
}

double Sum(const Values& values) {
  long double total = 0;
  for (double value : values) total += value;
  return static_cast<double>(total);
}

double Dot(const Values& a, const Values& b) {
  long double total = 0;
  for (size_t i = 0; i < a.size(); ++i) total += static_cast<long double>(a[i]) * b[i];
  return static_cast<double>(total);
}

double LogSumExp(const Values& values) {
  long double total = 0;  // Its range holds exp of anything up to 11,000.
  for (double value : values) total += std::exp(static_cast<long double>(value));
  return static_cast<double>(std::log(total));
}

}  // namespace lull::test
