// Fourier transforms of a few lines at once, one in each lane. A strip is such lines in scratch
// memory: for each element, a vector of the real parts and then one of the imaginary parts.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace lull::kernels::cpu {

template <class T>
struct StripPlan {
  int64_t length;
  bool is_backward;
  std::vector<int> radices;
  std::vector<std::complex<T>> roots;  // The powers of the first.
};

template <class T>
struct StripKernels {
  using Number = std::complex<T>;

  int64_t lanes;
  // For `count` neighbouring lines, whose elements lie `stride` apart.
  void (*load)(T* strip, const Number* from, int64_t length, int64_t stride, int64_t count);
  void (*store)(const T* strip, Number* to, int64_t length, int64_t stride, int64_t count, T scale);
  // Both strips are overwritten. Returns the one with the result.
  T* (*transform)(const StripPlan<T>& plan, T* strip, T* spare);
  void (*scale)(T* strip, int64_t length, T factor);
  // Multiplies each element by that of another strip, and by a number of its own.
  void (*twist)(T* strip, const T* factors, const Number* numbers, int64_t length);
  // For one line of numbers. It may work in place.
  void (*multiply)(const Number* from, const Number* factors, Number* to, int64_t length);
  // Between the transform of real numbers that were taken in pairs, and their spectrum. Both have
  // half + 1 elements, of which k is mixed with half - k, by turns[k].
  void (*untangle_strip)(T* strip, int64_t half, const Number* turns, T scale);
  // The same for one line, and a range of k up to half / 2. It may work in place.
  void (*untangle_line)(const Number* from, Number* to, int64_t half, int64_t begin, int64_t end,
                        const Number* turns, T scale);
};

template <class T>
StripKernels<T> StripKernelsFor();
template <>
StripKernels<float> StripKernelsFor();
template <>
StripKernels<double> StripKernelsFor();

}  // namespace lull::kernels::cpu
