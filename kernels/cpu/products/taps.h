// Where a convolution's window lies at each place. A tap is one position within the window.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/cpu/products/matrix.h"
#include "kernels/cpu/products/multiplier.h"
#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

// Along one axis, place q gives the result first + q * spacing. Its tap j reads the source at
// origin + q * step + j * gap, with the weight at first_weight + j * weight_step.
struct Walk {
  struct Range {
    int64_t begin, end;
    bool operator==(const Range&) const = default;
  };
  // The taps that lie within the source.
  Range Inside(int64_t place) const;

  int64_t places, first, spacing, result_length;
  int64_t taps, origin, step, gap, source_length;
  int64_t first_weight, weight_step;
};

// How many of first, first + spacing and so on lie below the limit, up to `most`.
inline int64_t CountBelow(int64_t limit, int64_t first, int64_t spacing, int64_t most) {
  if (limit <= first) return 0;
  return std::min(spacing == 1 ? limit - first : DivideRoundingUp(limit - first, spacing), most);
}

// Fills some entries of a table with pointers that lie a step apart.
inline void PointAlong(const std::byte** entries, int64_t stride, int64_t count,
                       const std::byte* first, int64_t step) {
  for (int64_t i = 0; i < count; ++i) entries[i * stride] = first + i * step;
}

// The results that use the same taps. A convolution has one phase. Its transpose has up to one for
// each remainder of the strides, and is a convolution within each. A phase numbers its places
// through the whole batch.
class Phase {
 public:
  // Places of one line, whose windows lie within the source by the same taps.
  struct Stretch {
    int64_t row, count;  // Counted from the first place that was asked for.
    Walk::Range down, across;
    int64_t pixel;  // Of the source, under the first tap of the first place. It may lie outside.
  };

  Phase(const Walk& down, const Walk& across, int64_t window_columns);

  const Walk& down() const { return down_; }
  const Walk& across() const { return across_; }
  int64_t taps() const { return down_.taps * across_.taps; }
  // The tap's number in the whole window.
  int64_t WeightOf(int64_t tap) const;
  int64_t PixelsTo(int64_t i, int64_t j) const {
    return i * down_.gap * across_.source_length + j * across_.gap;
  }
  // The number of its places that come before that pixel of the result.
  int64_t PlacesBefore(int64_t pixel) const;

  void ForEachStretch(int64_t first, int64_t count,
                      absl::FunctionRef<void(const Stretch&)> visit) const;
  // Sets table[tap * tap_stride + place * place_stride] to the source's pixel, or to the zeros. The
  // source has a row for each pixel.
  void Point(int64_t first, int64_t count, const Matrix& source, const std::byte* zeros,
             const std::byte** table, int64_t tap_stride, int64_t place_stride) const;
  // Gives each place a row of `to`, with so many of the source's channels for each tap in turn.
  void Gather(int64_t first, int64_t count, const Matrix& source, int64_t channels,
              BlockCopier copy, Plane to) const;
  // As Point, with one entry for each line of the window, whose taps must adjoin. Where a line
  // leaves the source, the place's patch is gathered into its row of `patches`.
  void PointAtLines(int64_t first, int64_t count, const Matrix& source, const std::byte* zeros,
                    Plane patches, const std::byte** table) const;
  // Copies a row for each place to its pixel of the result, which starts at `first_pixel`.
  void Scatter(int64_t first, int64_t count, const Matrix& rows, int64_t columns,
               const Matrix& result, int64_t first_pixel) const;

 private:
  struct Run {
    int64_t end;  // Places across.
    Walk::Range taps;
  };

  void Gather(const Stretch& stretch, const Matrix& source, int64_t channels, BlockCopier copy,
              Plane to) const;

  Walk down_, across_;
  int64_t window_columns_;
  std::vector<Run> runs_;
};

// A convolution's output from its input, or its input from its output.
struct Correlation {
  Correlation(const ConvolutionKernel& kernel, bool transposed);

  Matrix Source(const Frame& frame) const {
    return {source.In(frame), source_type, groups * channels};
  }
  // The weight of a group for one channel of the source and one of the result, with the first tap.
  std::byte* Weight(const Frame& frame, int64_t group, int64_t channel, int64_t column) const;
  // Copies weights from there on into rows of `to`: for each channel, one for each tap.
  void StageWeights(std::byte* first, int64_t channel_count, int64_t column_count,
                    const Matrix& to) const;
  // Calls compute(phase, first place, places, their rows) for each phase. The buffer holds a tile.
  void ForEachPhase(
      int64_t first_pixel, int64_t pixels, int64_t column_count, const Matrix& out,
      std::byte* buffer,
      absl::FunctionRef<void(const Phase&, int64_t, int64_t, const Matrix&)> compute) const;
  bool scatters() const {
    return phases.size() != 1 || phases[0].down().spacing * phases[0].across().spacing > 1;
  }
  // The multiply-adds for each column and channel.
  double Terms() const;

  Address source, weights;
  DType source_type, weight_type, lane;
  int64_t images, pixels_per_image, groups, window;
  int64_t channels, columns;              // In each group, of the source and the result.
  int64_t channel_stride, column_stride;  // In the weights.
  std::vector<Phase> phases;
};

}  // namespace lull::kernels::cpu
