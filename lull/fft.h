// Discrete Fourier transforms of any length, with NumPy's meanings. f64 and c128 keep their
// precision, other floats give c64 or f32, and integers count as the default float.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lull/tensor.h"

namespace lull::fft {

// Which direction divides by the length. With ortho, both divide by its root.
enum class Norm : uint8_t { backward, ortho, forward };

struct FftOptions {
  // The signal's length. The input is cut, or padded with zeros, to fit.
  std::optional<int64_t> size;
  int axis = -1;
  Norm norm = Norm::backward;
};
Tensor fft(Input x, FftOptions options = {});
Tensor ifft(Input x, FftOptions options = {});
// Of real numbers: the size / 2 + 1 frequencies that are not negative.
Tensor rfft(Input x, FftOptions options = {});
// By default the size is even. Name an odd one.
Tensor irfft(Input x, FftOptions options = {});

struct FftnOptions {
  std::vector<int64_t> sizes;  // One for each of the axes, if any.
  Axes axes;                   // By default all, or as many of the last as there are sizes.
  Norm norm = Norm::backward;
};
Tensor fftn(Input x, const FftnOptions& options = {});
Tensor ifftn(Input x, const FftnOptions& options = {});
// The last of the axes has the real transform.
Tensor rfftn(Input x, const FftnOptions& options = {});
Tensor irfftn(Input x, const FftnOptions& options = {});

// The frequency of each element, for samples that lie so far apart.
Tensor fftfreq(int64_t size, double spacing = 1, Options options = {},
               Location = Location::current());
Tensor rfftfreq(int64_t size, double spacing = 1, Options options = {},
                Location = Location::current());
// Moves the frequency 0 to the middle, and back.
Tensor fftshift(Input x, const Axes& axes = {});
Tensor ifftshift(Input x, const Axes& axes = {});

// As in PyTorch, a window is periodic by default, which suits stft. NumPy's are symmetric.
struct WindowOptions {
  bool symmetric = false;
  Options options;
};
Tensor hann_window(int64_t size, WindowOptions options = {}, Location = Location::current());
Tensor hamming_window(int64_t size, WindowOptions options = {}, Location = Location::current());
Tensor blackman_window(int64_t size, WindowOptions options = {}, Location = Location::current());

// PyTorch's, with the same defaults.
struct StftOptions {
  std::optional<int64_t> hop;  // By default a quarter of the size.
  Tensor window;               // By default all ones. A shorter one is padded on both sides.
  bool center = true;          // Mirrors half a frame at each end, so frame t is around t * hop.
  bool normalized = false;     // Divides by the root of the size.
};
// From [..., time] to [..., frequencies, frames], with frames of that size. A real signal has the
// frequencies of rfft.
Tensor stft(Input x, int64_t size, const StftOptions& options = {});
// Back to a real signal, of that length if one is named. A sample that no window covers is a
// ValueError at the read.
Tensor istft(Input x, int64_t size, const StftOptions& options = {},
             std::optional<int64_t> length = std::nullopt);

}  // namespace lull::fft
