#include "kernels/cpu/products/taps.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <ranges>
#include <utility>

#include "absl/container/fixed_array.h"
#include "kernels/ir/contraction.h"

namespace lull::kernels::cpu {
namespace {

std::vector<Walk> WalksAlong(const SweepAxis& axis, bool transposed) {
  if (!transposed) {
    return {{.places = axis.places,
             .first = 0,
             .spacing = 1,
             .result_length = axis.places,
             .taps = axis.size,
             .origin = -axis.padding,
             .step = axis.stride,
             .gap = axis.dilation,
             .source_length = axis.length,
             .first_weight = 0,
             .weight_step = 1,
             .weights = axis.size}};
  }
  // Weights this far apart reach results of the same remainder. Each phase takes its own backwards.
  const int64_t common = std::gcd(axis.stride, axis.dilation), period = axis.stride / common;
  std::vector<Walk> walks;
  for (int64_t weight = 0; weight < std::min(axis.size, period); ++weight) {
    const int64_t first =
        ((weight * axis.dilation - axis.padding) % axis.stride + axis.stride) % axis.stride;
    if (first >= axis.length) continue;
    const int64_t taps = DivideRoundingUp(axis.size - weight, period),
                  last = weight + (taps - 1) * period;
    walks.push_back({.places = DivideRoundingUp(axis.length - first, axis.stride),
                     .first = first,
                     .spacing = axis.stride,
                     .result_length = axis.length,
                     .taps = taps,
                     .origin = (first + axis.padding - last * axis.dilation) / axis.stride,
                     .step = 1,
                     .gap = axis.dilation / common,
                     .source_length = axis.places,
                     .first_weight = last,
                     .weight_step = -period,
                     .weights = axis.size});
  }
  return walks;
}

// Fills some entries of a table with pointers that lie a step apart.
void FillTable(const std::byte** entries, int64_t stride, int64_t count, const std::byte* first,
               int64_t step) {
  for (int64_t i = 0; i < count; ++i) entries[i * stride] = first + i * step;
}

void ClearRows(std::byte* first, int64_t stride, int64_t rows, int64_t bytes) {
  for (int64_t row = 0; row < rows; ++row) std::memset(first + row * stride, 0, bytes);
}

}  // namespace

Walk::Range Walk::Inside(int64_t place) const {
  const int64_t start = origin + place * step;
  return {CountBelow(0, start, gap, taps), CountBelow(source_length, start, gap, taps)};
}

Phase::Phase(std::vector<Walk> walks)
    : walks_(std::move(walks)),
      down_(walks_.end()[-2]),
      across_(walks_.back()),
      planes_(ProductOf(&Walk::taps) / (down_.taps * across_.taps)),
      line_step_(down_.gap * across_.source_length) {
  const Walk& across = across_;
  for (int64_t place = 0; place < across.places; place = runs_.back().end) {
    const Walk::Range taps = across.Inside(place);
    if (runs_.empty() || runs_.back().taps != taps) runs_.push_back({0, taps});
    runs_.back().end =
        taps != Walk::Range{0, across.taps}
            ? place + 1
            : CountBelow(across.source_length, across.origin + (across.taps - 1) * across.gap,
                         across.step, across.places);
  }
}

int64_t Phase::ProductOf(int64_t Walk::*field) const {
  int64_t product = 1;
  for (const Walk& walk : walks_) product *= walk.*field;
  return product;
}

int64_t Phase::WeightOf(int64_t tap) const {
  int64_t weight = 0;
  for (int64_t stride = 1; const Walk& walk : walks_ | std::views::reverse) {
    weight += (walk.first_weight + tap % walk.taps * walk.weight_step) * stride;
    tap /= walk.taps;
    stride *= walk.weights;
  }
  return weight;
}

int64_t Phase::PlaneUnder(int64_t plane_of_places, int64_t plane_of_taps) const {
  int64_t pixel = 0, stride = down_.source_length * across_.source_length;
  for (auto walk = walks_.rbegin() + 2; walk != walks_.rend(); ++walk) {
    const int64_t at = walk->origin + plane_of_places % walk->places * walk->step +
                       plane_of_taps % walk->taps * walk->gap;
    if (at < 0 || at >= walk->source_length) return kOutside;
    pixel += at * stride;
    stride *= walk->source_length;
    plane_of_places /= walk->places;
    plane_of_taps /= walk->taps;
  }
  return pixel + plane_of_places * stride;
}

int64_t Phase::PlacesBefore(int64_t pixel) const {
  int64_t before = 0, stride = 1;
  for (const Walk& walk : walks_ | std::views::reverse) {
    const int64_t at = pixel % walk.result_length,
                  below = CountBelow(at, walk.first, walk.spacing, walk.places);
    before = below * stride + (at == walk.first + below * walk.spacing ? before : 0);
    pixel /= walk.result_length;
    stride *= walk.places;
  }
  return pixel * stride + before;
}

void Phase::ForEachStretch(int64_t first, int64_t count,
                           absl::FunctionRef<void(const Stretch&)> visit) const {
  const int64_t line = first / across_.places;
  int64_t plane = line / down_.places, y = line % down_.places, x = first % across_.places;
  auto run = std::ranges::upper_bound(runs_, x, {}, &Run::end);
  absl::FixedArray<int64_t> planes(planes_);
  for (int64_t row = 0; row < count;) {
    for (int64_t i = 0; i < planes_ && (row == 0 || x + y == 0); ++i)
      planes[i] = PlaneUnder(plane, i);
    const int64_t length = std::min(run->end - x, count - row);
    const int64_t top = down_.origin + y * down_.step;
    visit({row, length, down_.Inside(y), run->taps,
           top * across_.source_length + across_.origin + x * across_.step, planes});
    row += length;
    x += length;
    if (++run != runs_.end()) continue;
    run = runs_.begin();
    x = 0;
    if (++y == down_.places) std::tie(plane, y) = std::pair(plane + 1, 0);
  }
}

void Phase::ForEachLine(const Stretch& stretch, const auto& visit) const {
  for (const int64_t plane : stretch.planes) {
    for (int64_t i = 0; i < down_.taps; ++i)
      visit(plane + stretch.pixel + i * line_step_,
            plane != kOutside && i >= stretch.down.begin && i < stretch.down.end);
  }
}

void Phase::PointAlong(const Stretch& stretch, int64_t entries, int64_t places,
                       const Matrix& source, const std::byte* zeros, const std::byte** table,
                       int64_t tap_stride, int64_t entry_stride) const {
  const int64_t pixel_bytes = source.row_bytes(), step = places * across_.step * pixel_bytes;
  ForEachLine(stretch, [&](int64_t pixel, bool has_line) {
    for (int64_t j = 0; j < across_.taps; ++j, table += tap_stride) {
      const bool is_inside = has_line && j >= stretch.across.begin && j < stretch.across.end;
      FillTable(table, entry_stride, entries,
                is_inside ? source.data + (pixel + j * across_.gap) * pixel_bytes : zeros,
                is_inside ? step : 0);
    }
  });
}

void Phase::Point(int64_t first, int64_t count, const Matrix& source, const std::byte* zeros,
                  const std::byte** table, int64_t tap_stride, int64_t place_stride) const {
  ForEachStretch(first, count, [&](const Stretch& stretch) {
    PointAlong(stretch, stretch.count, 1, source, zeros, table + stretch.row * place_stride,
               tap_stride, place_stride);
  });
}

void Phase::Gather(int64_t first, int64_t count, const Matrix& source, int64_t channels,
                   BlockCopier copy, Plane to) const {
  ForEachStretch(first, count,
                 [&](const Stretch& stretch) { Gather(stretch, source, channels, copy, to); });
}

void Phase::Gather(const Stretch& stretch, const Matrix& source, int64_t channels, BlockCopier copy,
                   Plane to) const {
  const int64_t tap_bytes = channels * to.column_stride;
  const auto [begin, end] = stretch.across;
  std::byte* const rows = to.data + stretch.row * to.row_stride;
  if ((stretch.down.end - stretch.down.begin) * (end - begin) * planes_ < taps() ||
      std::ranges::count(stretch.planes, kOutside) > 0)
    ClearRows(rows, to.row_stride, stretch.count, taps() * tap_bytes);
  const int64_t together = across_.gap * source.row_stride == channels ? end - begin : 1;
  for (int64_t plane = 0; plane < planes_; ++plane) {
    const int64_t pixel = stretch.planes[plane] + stretch.pixel;
    for (int64_t j = begin; j < end && stretch.planes[plane] != kOutside; j += together) {
      const auto copy_from = [&](int64_t i, int64_t to_stride, int64_t pixels, int64_t count) {
        const int64_t tap = (plane * down_.taps + i) * across_.taps + j;
        Plane from = source.At(pixel + i * line_step_ + j * across_.gap, 0).plane();
        from.row_stride *= pixels;
        copy({rows + tap * tap_bytes, to_stride, to.column_stride}, from, count,
             together * channels);
      };
      if (stretch.count == 1) {
        copy_from(stretch.down.begin, across_.taps * tap_bytes, line_step_,
                  stretch.down.end - stretch.down.begin);
        continue;
      }
      for (int64_t i = stretch.down.begin; i < stretch.down.end; ++i)
        copy_from(i, to.row_stride, across_.step, stretch.count);
    }
  }
}

void Phase::PointAtLines(int64_t first, int64_t count, const Matrix& source, const std::byte* zeros,
                         Plane patches, const std::byte** table) const {
  const int64_t pixel_bytes = source.row_bytes();
  const BlockCopier copy = BlockCopierFor(SizeOf(source.dtype));
  ForEachStretch(first, count, [&](const Stretch& stretch) {
    const bool is_cut = stretch.across != Walk::Range{0, across_.taps};
    if (is_cut) Gather(stretch, source, source.row_stride, copy, patches);
    const std::byte** entries = table + stretch.row;
    const std::byte* patch = patches.data + stretch.row * patches.row_stride;
    ForEachLine(stretch, [&](int64_t pixel, bool has_line) {
      if (is_cut) {
        FillTable(entries, 1, stretch.count, patch, patches.row_stride);
      } else if (has_line) {
        FillTable(entries, 1, stretch.count, source.At(pixel, 0).data, across_.step * pixel_bytes);
      } else {
        FillTable(entries, 1, stretch.count, zeros, 0);
      }
      entries += count;
      patch += across_.taps * pixel_bytes;
    });
  });
}

void Phase::Scatter(int64_t first, int64_t count, const Matrix& rows, int64_t columns,
                    const Matrix& result, int64_t first_pixel) const {
  for (int64_t row = 0, length = 0; row < count; row += length) {
    int64_t place = first + row, pixel = 0, stride = 1;
    length = std::min(across_.places - place % across_.places, count - row);
    for (const Walk& walk : walks_ | std::views::reverse) {
      pixel += (walk.first + place % walk.places * walk.spacing) * stride;
      place /= walk.places;
      stride *= walk.result_length;
    }
    Matrix to = result.At(place * stride + pixel - first_pixel, 0);
    to.row_stride *= across_.spacing;
    Copy(to, rows.At(row, 0), length, columns);
  }
}

Correlation::Correlation(const ConvolutionKernel& kernel, bool transposed)
    : source(kernel.parts[transposed ? ConvolutionKernel::kOutput : ConvolutionKernel::kInput]),
      weights(kernel.parts[ConvolutionKernel::kWeights]),
      source_type(
          kernel.types[transposed ? ConvolutionKernel::kOutput : ConvolutionKernel::kInput]),
      weight_type(kernel.types[ConvolutionKernel::kWeights]),
      lane(kernel.dtype),
      images(kernel.batch),
      groups(kernel.groups),
      window(TapsOf(kernel.sweep)),
      channels(transposed ? kernel.out_channels : kernel.in_channels),
      columns(transposed ? kernel.in_channels : kernel.out_channels),
      channel_stride(transposed ? kernel.in_channels * window : window),
      column_stride(transposed ? window : kernel.in_channels * window) {
  pixels_per_image = transposed ? PixelsOf(kernel.sweep) : PlacesOf(kernel.sweep);
  std::vector<std::vector<Walk>> combinations(1);
  for (const SweepAxis& axis : kernel.sweep) {
    const std::vector<Walk> walks = WalksAlong(axis, transposed);
    for (const std::vector<Walk>& outer : std::exchange(combinations, {})) {
      for (const Walk& walk : walks) combinations.emplace_back(outer).push_back(walk);
    }
  }
  for (std::vector<Walk>& walks : combinations) phases.emplace_back(std::move(walks));
}

std::byte* Correlation::Weight(const Frame& frame, int64_t group, int64_t channel,
                               int64_t column) const {
  return weights.In(frame) +
         (group * channels * columns * window + channel * channel_stride + column * column_stride) *
             SizeOf(weight_type);
}

void Correlation::StageWeights(std::byte* first, int64_t channel_count, int64_t column_count,
                               const Matrix& to) const {
  const int64_t together = channel_stride == window ? channel_count : 1;
  const Matrix from{first, weight_type, 1, column_stride};
  for (int64_t channel = 0; channel < channel_count; channel += together)
    Copy(to.At(channel * window, 0), from.At(channel * channel_stride, 0), together * window,
         column_count);
}

void Correlation::ForEachPhase(
    int64_t first_pixel, int64_t pixels, int64_t column_count, const Matrix& out, std::byte* buffer,
    absl::FunctionRef<void(const Phase&, int64_t, int64_t, const Matrix&)> compute) const {
  if (!scatters()) return compute(phases[0], first_pixel, pixels, out);
  // No tap reaches the results of a remainder that has no phase.
  if (phases.empty() || std::ssize(phases) < phases[0].spacing())
    ClearRows(out.data, out.row_bytes(), pixels, column_count * SizeOf(lane));
  const Matrix rows{buffer, lane, column_count};
  for (const Phase& phase : phases) {
    const int64_t first = phase.PlacesBefore(first_pixel),
                  count = phase.PlacesBefore(first_pixel + pixels) - first;
    compute(phase, first, count, rows);
    phase.Scatter(first, count, rows, column_count, out, first_pixel);
  }
}

double Correlation::Terms() const {
  double terms = 0;
  for (const Phase& phase : phases)
    terms += static_cast<double>(images * phase.places()) * static_cast<double>(phase.taps());
  return terms;
}

}  // namespace lull::kernels::cpu
