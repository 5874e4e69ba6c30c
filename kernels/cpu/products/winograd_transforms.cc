#include "kernels/cpu/products/winograd_transforms.h"

#include "kernels/cpu/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/products/winograd_transforms.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::Vec<hn::ScalableTag<float>>;
constexpr hn::ScalableTag<float> kFloats;
constexpr int64_t kFloatLanes = hn::MaxLanes(kFloats);

HWY_INLINE std::array<Floats, 4> OfPixels(Floats a, Floats b, Floats c, Floats d) {
  return {a - c, b + c, c - b, b - d};
}

HWY_INLINE std::array<Floats, 4> OfWeights(Floats a, Floats b, Floats c) {
  const Floats half = hn::Set(kFloats, 0.5F), ends = (a + c) * half;
  return {a, hn::MulAdd(b, half, ends), hn::NegMulAdd(b, half, ends), c};
}

HWY_INLINE std::array<Floats, 2> OfSums(Floats a, Floats b, Floats c, Floats d) {
  return {a + b + c, b - c - d};
}

template <bool kIsWhole>
HWY_INLINE void TransformVectorOfPixels(const std::array<const float*, 16>& from, int64_t at,
                                        int64_t count, float* to, int64_t point_stride) {
  const auto load = [&](int i) HWY_ATTR {
    return kIsWhole ? hn::LoadU(kFloats, from[i] + at) : hn::LoadN(kFloats, from[i] + at, count);
  };
  std::array<std::array<Floats, 4>, 4> lines;
  HWY_UNROLL(4)
  for (int i = 0; i < 4; ++i)
    lines[i] = OfPixels(load(4 * i), load(4 * i + 1), load(4 * i + 2), load(4 * i + 3));
  HWY_UNROLL(4)
  for (int j = 0; j < 4; ++j) {
    const auto points = OfPixels(lines[0][j], lines[1][j], lines[2][j], lines[3][j]);
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i) hn::Store(points[i], kFloats, to + (4 * i + j) * point_stride + at);
  }
}

void TransformPixels(const std::array<const float*, 16>& from, int64_t channels, float* to,
                     int64_t point_stride) {
  int64_t at = 0;
  for (; at + kFloatLanes <= channels; at += kFloatLanes)
    TransformVectorOfPixels<true>(from, at, kFloatLanes, to, point_stride);
  if (at < channels) TransformVectorOfPixels<false>(from, at, channels - at, to, point_stride);
}

void TransformWeights(const std::array<const float*, 9>& from, int64_t from_stride,
                      int64_t channels, int64_t columns, float* to, int64_t to_stride,
                      int64_t point_stride) {
  for (int64_t channel = 0; channel < channels; ++channel, to += to_stride) {
    for (int64_t at = 0; at < columns; at += kFloatLanes) {
      const auto load = [&](int i) HWY_ATTR {
        return hn::Load(kFloats, from[i] + channel * from_stride + at);
      };
      std::array<std::array<Floats, 4>, 3> lines;
      HWY_UNROLL(3)
      for (int i = 0; i < 3; ++i)
        lines[i] = OfWeights(load(3 * i), load(3 * i + 1), load(3 * i + 2));
      HWY_UNROLL(4)
      for (int j = 0; j < 4; ++j) {
        const auto points = OfWeights(lines[0][j], lines[1][j], lines[2][j]);
        HWY_UNROLL(4)
        for (int i = 0; i < 4; ++i)
          hn::Store(points[i], kFloats, to + (4 * i + j) * point_stride + at);
      }
    }
  }
}

bool TransformSums(const float* from, int64_t point_stride, int64_t columns,
                   const std::array<float*, 4>& to) {
  Floats total = hn::Zero(kFloats);
  for (int64_t at = 0; at < columns; at += kFloatLanes) {
    const auto load = [&](int i)
                          HWY_ATTR { return hn::Load(kFloats, from + i * point_stride + at); };
    const auto is_column = hn::FirstN(kFloats, columns - at);
    std::array<std::array<Floats, 2>, 4> lines;
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i)
      lines[i] = OfSums(load(4 * i), load(4 * i + 1), load(4 * i + 2), load(4 * i + 3));
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i) {
      if (to[i] == nullptr) continue;
      const Floats sum =
          OfSums(lines[0][i % 2], lines[1][i % 2], lines[2][i % 2], lines[3][i % 2])[i / 2];
      total += hn::IfThenElseZero(is_column, sum);
      at + kFloatLanes <= columns ? hn::StoreU(sum, kFloats, to[i] + at)
                                  : hn::StoreN(sum, kFloats, to[i] + at, columns - at);
    }
  }
  return hn::AllTrue(kFloats, hn::IsFinite(total));
}

WinogradTransforms FindTransforms() { return {TransformPixels, TransformWeights, TransformSums}; }

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

WinogradTransforms TransformsForWinograd() { return LULL_DISPATCH(FindTransforms)(); }

}  // namespace lull::kernels::cpu
#endif
