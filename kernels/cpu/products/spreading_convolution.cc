// A convolution's gradient for its input, as the forward pass turned round: a matmul gives each
// place its patch, which is then added to the pixels under its window. Each pixel takes its places
// in their order. Neighbouring tiles both compute the patches that they share.
#include <algorithm>
#include <cstring>
#include <optional>
#include <ranges>
#include <span>
#include <type_traits>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/products/convolution.h"
#include "kernels/cpu/products/gemm.h"
#include "kernels/ir/contraction.h"

namespace lull::kernels::cpu {
namespace {

constexpr int64_t kPlacesAtOnce = 48, kSpreadTerms = 2048, kSpreadPixels = 4096;

// The elements from a window's first to its last.
int64_t SpanOf(const SweepAxis& axis) { return (axis.size - 1) * axis.dilation + 1; }

// The places whose windows reach into those elements.
Walk::Range PlacesOver(const SweepAxis& axis, Walk::Range elements) {
  return {CountBelow(elements.begin, SpanOf(axis) - 1 - axis.padding, axis.stride, axis.places),
          CountBelow(elements.end, -axis.padding, axis.stride, axis.places)};
}

// A tile's lines and its pixels along them. It has whole lines, or a part of the only one.
struct Area {
  Walk::Range down, across;
};

// Adds a patch, which has each channel's taps in turn, to those channels of the tile.
template <class T>
void AddPatch(const SweepAxis& down, const SweepAxis& across, int64_t place, const Area& area,
              const T* patch, int64_t channels, const Matrix& out) {
  const int64_t top = place / across.places * down.stride - down.padding - area.down.begin,
                left = place % across.places * across.stride - across.padding - area.across.begin;
  const auto taps_within = [](const SweepAxis& axis, int64_t start, Walk::Range range) {
    return Walk::Range{CountBelow(0, start, axis.dilation, axis.size),
                       CountBelow(range.end - range.begin, start, axis.dilation, axis.size)};
  };
  const Walk::Range lines = taps_within(down, top, area.down),
                    taps = taps_within(across, left, area.across);
  const int64_t step = across.dilation * out.row_stride;
  for (int64_t i = lines.begin; i < lines.end; ++i) {
    const int64_t pixel =
        (top + i * down.dilation) * across.length + left + taps.begin * across.dilation;
    for (int64_t channel = 0; channel < channels; ++channel) {
      T* const to = reinterpret_cast<T*>(out.data) + pixel * out.row_stride + channel;
      const T* const from = patch + (channel * down.size + i) * across.size + taps.begin;
      for (int64_t j = 0; j < taps.end - taps.begin; ++j) to[j * step] += from[j];
    }
  }
}

class Spreading {
 public:
  explicit Spreading(const ConvolutionKernel& kernel)
      : kernel_(kernel),
        down_(kernel.sweep.end()[-2]),
        across_(kernel.sweep.back()),
        window_(down_.size * across_.size),
        planes_(TapsOf(outer())),
        channels_(planes_ > 1 ? 1
                              : EvenPiece(kernel.in_channels,
                                          std::max<int64_t>(kSpreadTerms / window_, 1))),
        whole_{.m = kPlacesAtOnce,
               .n = channels_ * window_,
               .k = kernel.out_channels,
               .a = {nullptr, kernel.types[ConvolutionKernel::kOutput],
                     kernel.groups * kernel.out_channels},
               .b = {nullptr, kernel.types[ConvolutionKernel::kWeights],
                     kernel.in_channels * planes_ * window_},
               .c = {nullptr, kernel.dtype, channels_ * window_},
               .b_version = 0},
        gemm_(whole_),
        layout_{gemm_.scratch_bytes()},
        patches_at_(layout_.Reserve(kPlacesAtOnce * whole_.c.row_bytes())) {}

  Method Describe() const {
    const SweepAxis &down = down_, &across = across_;
    const SweepAxis& cut = down.length > 1 ? down : across;
    const int64_t unit = down.length > 1 ? across.length : 1,
                  columns = kernel_.groups * kernel_.in_channels;
    const int64_t shared = unit * std::max<int64_t>(SpanOf(cut) - cut.stride, 0);
    const double patches = static_cast<double>(kernel_.batch * PlacesOf(kernel_.sweep)) *
                           static_cast<double>(columns * planes_ * window_);
    return {.dims = {kernel_.batch * PixelsOf(outer()), down.length * across.length, columns},
            .tiles = {.most = {1, std::max(8 * shared, kSpreadPixels), columns},
                      .multiples = {1, unit * std::min(cut.stride, cut.length), columns},
                      .overheads = {0, shared, 0}},
            .cost_ns =
                patches * (0.3 + gemm_.ns_per_term() * static_cast<double>(kernel_.out_channels)),
            .worker_bytes = layout_.bytes,
            .compute = *this};
  }

  void operator()(const Frame& frame, const SumTile& tile, Workspace& workspace) const {
    const SweepAxis &down = down_, &across = across_;
    const int64_t first = tile.first.rows, end = first + tile.sizes.rows;
    const Area area = down.length > 1
                          ? Area{{first / across.length, end / across.length}, {0, across.length}}
                          : Area{{0, 1}, {first, end}};
    // A tile has all the columns, and so its rows adjoin.
    std::memset(tile.out.data, 0, tile.sizes.rows * tile.out.row_bytes());
    const Walk::Range lines = PlacesOver(down, area.down), along = PlacesOver(across, area.across);
    if (down.length > 1)
      return Spread(frame, tile, area, {lines.begin * across.places, lines.end * across.places},
                    workspace);
    for (int64_t line = lines.begin; line < lines.end; ++line)
      Spread(frame, tile, area,
             {line * across.places + along.begin, line * across.places + along.end}, workspace);
  }

 private:
  std::span<const SweepAxis> outer() const {
    return std::span(kernel_.sweep).first(kernel_.sweep.size() - 2);
  }

  // The first place of the output's plane from which that plane of the window covers the input's.
  std::optional<int64_t> PlaceOver(int64_t plane, int64_t tap) const {
    int64_t place = 0, stride = down_.places * across_.places;
    for (const SweepAxis& axis : outer() | std::views::reverse) {
      const int64_t at = plane % axis.length + axis.padding - tap % axis.size * axis.dilation;
      if (at < 0 || at % axis.stride != 0 || at / axis.stride >= axis.places) return std::nullopt;
      place += at / axis.stride * stride;
      stride *= axis.places;
      plane /= axis.length;
      tap /= axis.size;
    }
    return place + plane * stride;
  }

  void Spread(const Frame& frame, const SumTile& tile, const Area& area, Walk::Range places,
              Workspace& workspace) const {
    for (int64_t plane = 0; plane < planes_; ++plane) {
      if (const std::optional<int64_t> first = PlaceOver(tile.first.matrices, plane))
        SpreadPlane(frame, tile, area, *first, places, plane, workspace);
    }
  }

  void SpreadPlane(const Frame& frame, const SumTile& tile, const Area& area, int64_t first,
                   Walk::Range places, int64_t plane, Workspace& workspace) const {
    Matrix cotangents = whole_.a, weights = whole_.b;
    cotangents.data = kernel_.parts[ConvolutionKernel::kOutput].In(frame);
    weights.data = kernel_.parts[ConvolutionKernel::kWeights].In(frame);
    MatrixProduct part = whole_;
    part.c.data = workspace.data + patches_at_;
    for (int64_t group = 0; group < kernel_.groups; ++group) {
      for (int64_t channel = 0; channel < kernel_.in_channels; channel += channels_) {
        const int64_t channels = std::min(channels_, kernel_.in_channels - channel);
        const Matrix out = tile.out.At(0, group * kernel_.in_channels + channel);
        part.n = channels * window_;
        part.b = weights.At(group * part.k, (channel * planes_ + plane) * window_);
        for (int64_t place = places.begin; place < places.end; place += part.m) {
          part.m = std::min(kPlacesAtOnce, places.end - place);
          part.a = cotangents.At(first + place, group * part.k);
          gemm_(part, workspace);
          VisitLane(kernel_.dtype, [&]<class Lane>(Lane) {
            // Integers wrap.
            using T =
                typename std::conditional_t<std::is_integral_v<Lane>, std::make_unsigned<Lane>,
                                            std::type_identity<Lane>>::type;
            for (int64_t i = 0; i < part.m; ++i)
              AddPatch(down_, across_, place + i, area,
                       reinterpret_cast<const T*>(part.c.At(i, 0).data), channels, out);
          });
        }
      }
    }
  }

  ConvolutionKernel kernel_;
  SweepAxis down_, across_;
  int64_t window_, planes_;  // The taps of one plane of the window, and how many planes it has.
  int64_t channels_;         // At once.
  MatrixProduct whole_;
  Gemm gemm_;
  WorkspaceLayout layout_;
  int64_t patches_at_;
};

}  // namespace

Method SpreadingConvolution(const ConvolutionKernel& kernel) {
  return Spreading(kernel).Describe();
}

}  // namespace lull::kernels::cpu
