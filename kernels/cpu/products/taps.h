// Where a convolution's window lies at each place. A tap is one position within the window. The
// last two axes make a plane, and the last a line.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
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
  int64_t first_weight, weight_step, weights;
};

// How many of first, first + spacing and so on lie below the limit, up to `most`.
inline int64_t CountBelow(int64_t limit, int64_t first, int64_t spacing, int64_t most) {
  if (limit <= first) return 0;
  return std::min(spacing == 1 ? limit - first : DivideRoundingUp(limit - first, spacing), most);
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
    // Within a plane of the source, under the first tap of the first place. It may lie outside.
    int64_t pixel;
    std::span<const int64_t> planes;  // PlaneUnder, for each plane of the window.
  };
  static constexpr int64_t kOutside = -1;

  explicit Phase(std::vector<Walk> walks);

  const Walk& down() const { return down_; }
  const Walk& across() const { return across_; }
  // Of the window.
  int64_t planes() const { return planes_; }
  int64_t lines() const { return planes_ * down_.taps; }
  int64_t taps() const { return lines() * across_.taps; }
  // In one image.
  int64_t places() const { return ProductOf(&Walk::places); }
  // The results for each of its own.
  int64_t spacing() const { return ProductOf(&Walk::spacing); }
  // The tap's number in the whole window.
  int64_t WeightOf(int64_t tap) const;
  // The first pixel of the source's plane that a plane of the window covers, or kOutside.
  int64_t PlaneUnder(int64_t plane_of_places, int64_t plane_of_taps) const;
  // The number of its places that come before that pixel of the result.
  int64_t PlacesBefore(int64_t pixel) const;

  void ForEachStretch(int64_t first, int64_t count,
                      absl::FunctionRef<void(const Stretch&)> visit) const;
  // Sets table[tap * tap_stride + i * entry_stride] for so many entries, which lie `places` apart
  // from the stretch's first on.
  void PointAlong(const Stretch& stretch, int64_t entries, int64_t places, const Matrix& source,
                  const std::byte* zeros, const std::byte** table, int64_t tap_stride,
                  int64_t entry_stride) const;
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

  int64_t ProductOf(int64_t Walk::*field) const;
  // Calls visit(the first tap's pixel, whether the line lies within the source) for each line.
  void ForEachLine(const Stretch& stretch, const auto& visit) const;
  void Gather(const Stretch& stretch, const Matrix& source, int64_t channels, BlockCopier copy,
              Plane to) const;

  std::vector<Walk> walks_;
  Walk down_, across_;
  int64_t planes_;
  int64_t line_step_;  // In pixels of the source.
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
  bool scatters() const { return phases.size() != 1 || phases[0].spacing() > 1; }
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
