// Convolutions and pooling, as in PyTorch. Images are [batch, channels, height, width], and the
// batch axis may be left out.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>

#include "lull/tensor.h"

namespace lull {

// One number for all the axes of a window, or one for each: 3, {3, 5} or {1, 3, 3}.
class PerAxis {
 public:
  static constexpr int max_axes = 5;

  PerAxis(int both) : PerAxis({both}) {}  // NOLINT(google-explicit-constructor)
  PerAxis(int for_rows, int for_columns) : PerAxis({for_rows, for_columns}) {}
  PerAxis(std::initializer_list<int> numbers);

  int rows, columns;  // For the last two axes.

 private:
  friend internal::Access;

  int count_;
  std::array<int, max_axes - 2> outer_;
};

// The bias of a convolution: a tensor, a variable or nothing. An undefined one is nothing too.
struct OptionalBias {
  OptionalBias() = default;
  OptionalBias(const Tensor& bias) : tensor(bias) {}  // NOLINT(google-explicit-constructor)
  OptionalBias(const Variable& bias)                  // NOLINT(google-explicit-constructor)
      : tensor(bias.defined() ? bias.value() : Tensor()) {}

  Tensor tensor;
};

struct ConvOptions {
  PerAxis stride = 1, padding = 0, dilation = 1;
  int groups = 1;
  PerAxis output_padding = 0;       // Lengthens a transposed convolution's result at its far end.
  std::optional<DType> dtype = {};  // The result's, as for matmul.
  std::optional<PerAxis> padding_after;  // At the far ends, if that differs from `padding`.
  // In place of both: pads so that the result has the input's size over the stride, rounded up. An
  // odd amount has the extra at the far end. Not for a transposed convolution.
  bool same = false;
};
// x: [batch, in, length]. weight: [out, in / groups, size]. Each option takes one number.
Tensor conv1d(Input x, Input weight, const OptionalBias& bias = {}, ConvOptions options = {});
// weight: [out, in / groups, rows, columns].
Tensor conv2d(Input x, Input weight, const OptionalBias& bias = {}, ConvOptions options = {});
// x: [batch, in, depth, height, width]. weight: [out, in / groups, planes, rows, columns].
Tensor conv3d(Input x, Input weight, const OptionalBias& bias = {}, ConvOptions options = {});
// Over as many axes as the weight's window has, from 1 to 5.
Tensor conv_nd(Input x, Input weight, const OptionalBias& bias = {}, ConvOptions options = {});
// The gradients of those for their input. weight: [in, out / groups, ...].
Tensor conv_transpose1d(Input x, Input weight, const OptionalBias& bias = {},
                        ConvOptions options = {});
Tensor conv_transpose2d(Input x, Input weight, const OptionalBias& bias = {},
                        ConvOptions options = {});
Tensor conv_transpose3d(Input x, Input weight, const OptionalBias& bias = {},
                        ConvOptions options = {});
Tensor conv_transpose_nd(Input x, Input weight, const OptionalBias& bias = {},
                         ConvOptions options = {});

struct PoolOptions {
  std::optional<PerAxis> stride;  // The window's size by default.
  PerAxis padding = 0;            // At most half of that size.
  bool ceil_mode = false;         // Whether a last window may hang over the edge.
  bool count_include_pad = true;  // Whether an average counts the padding, as zeros.
};
// NaN wins, and -0 comes out as 0. In a tie, the first element gets the gradient.
Tensor max_pool2d(Input x, PerAxis size, PoolOptions options = {});
Tensor avg_pool2d(Input x, PerAxis size, PoolOptions options = {});
// These choose their windows so that the result has the given height and width.
Tensor adaptive_max_pool2d(Input x, PerAxis result_size);
Tensor adaptive_avg_pool2d(Input x, PerAxis result_size);
// The same for [batch, channels, length], and for [batch, channels, depth, height, width].
Tensor max_pool1d(Input x, PerAxis size, PoolOptions options = {});
Tensor avg_pool1d(Input x, PerAxis size, PoolOptions options = {});
Tensor adaptive_max_pool1d(Input x, PerAxis result_size);
Tensor adaptive_avg_pool1d(Input x, PerAxis result_size);
Tensor max_pool3d(Input x, PerAxis size, PoolOptions options = {});
Tensor avg_pool3d(Input x, PerAxis size, PoolOptions options = {});
Tensor adaptive_max_pool3d(Input x, PerAxis result_size);
Tensor adaptive_avg_pool3d(Input x, PerAxis result_size);

struct PatchOptions {
  PerAxis stride = 1, padding = 0, dilation = 1;
};
// Each window's elements as a column: [batch, channels * elements, windows]. The windows have two
// axes, or as many as the size has numbers.
Tensor unfold(Input x, PerAxis size, PatchOptions options = {});
// Its transpose, which adds the windows up in images of that size.
Tensor fold(Input columns, PerAxis image_size, PerAxis size, PatchOptions options = {});

}  // namespace lull
