// Stockham's passes, which need no reordering at the end.
#include "kernels/cpu/fourier/butterflies.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/isa.h"
#include "kernels/ir/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/fourier/butterflies.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class T>
class Butterflies {
 public:
  static StripKernels<T> All() {
    return {kLanes, Load, Store, Transform, Scale, Twist, Multiply, UntangleStrip, UntangleLine};
  }

 private:
  using Number = std::complex<T>;
  using V = hn::Vec<hn::ScalableTag<T>>;
  static constexpr hn::ScalableTag<T> kTag{};
  static constexpr int64_t kLanes = hn::MaxLanes(kTag);
  // Rows of a large array lie a page or more apart, where the processor fetches nothing ahead.
  static constexpr int64_t kRowsAhead = 12;

  struct Pair {
    V re, im;
  };

  static HWY_INLINE Pair Set(Number z) {
    return {hn::Set(kTag, z.real()), hn::Set(kTag, z.imag())};
  }
  static HWY_INLINE Pair Add(const Pair& a, const Pair& b) { return {a.re + b.re, a.im + b.im}; }
  static HWY_INLINE Pair Sub(const Pair& a, const Pair& b) { return {a.re - b.re, a.im - b.im}; }
  // a + i b, and a - i b.
  static HWY_INLINE Pair AddTurned(const Pair& a, const Pair& b) {
    return {a.re - b.im, a.im + b.re};
  }
  static HWY_INLINE Pair SubTurned(const Pair& a, const Pair& b) {
    return {a.re + b.im, a.im - b.re};
  }
  static HWY_INLINE Pair Times(const Pair& a, const Pair& b) {
    return {hn::NegMulAdd(a.im, b.im, a.re * b.re), hn::MulAdd(a.re, b.im, a.im * b.re)};
  }
  static HWY_INLINE Pair Scaled(const Pair& a, T factor) {
    return {a.re * hn::Set(kTag, factor), a.im * hn::Set(kTag, factor)};
  }
  static HWY_INLINE Pair AddScaled(const Pair& sum, const Pair& a, T factor) {
    const V all = hn::Set(kTag, factor);
    return {hn::MulAdd(a.re, all, sum.re), hn::MulAdd(a.im, all, sum.im)};
  }
  static HWY_INLINE Pair Reversed(const Pair& a) {
    return {hn::Reverse(kTag, a.re), hn::Reverse(kTag, a.im)};
  }

  static HWY_INLINE Pair LoadSome(const Number* from, int64_t count) {
    const T* const parts = reinterpret_cast<const T*>(from);
    Pair z;
    if (count == kLanes) {
      hn::LoadInterleaved2(kTag, parts, z.re, z.im);
      return z;
    }
    const V low = hn::LoadN(kTag, parts, 2 * count);
    const V high = hn::LoadN(kTag, parts + kLanes, std::max<int64_t>(2 * count - kLanes, 0));
    return {hn::ConcatEven(kTag, high, low), hn::ConcatOdd(kTag, high, low)};
  }

  static HWY_INLINE void StoreSome(const Pair& z, Number* to, int64_t count) {
    T* const parts = reinterpret_cast<T*>(to);
    if (count == kLanes) return hn::StoreInterleaved2(z.re, z.im, kTag, parts);
    T all[2 * kLanes];
    hn::StoreInterleaved2(z.re, z.im, kTag, all);
    std::copy_n(all, 2 * count, parts);
  }

  static void Load(T* strip, const Number* from, int64_t length, int64_t stride, int64_t count) {
    for (int64_t i = 0; i < length; ++i) {
      const Number* const ahead = from + std::min(i + kRowsAhead, length - 1) * stride;
      __builtin_prefetch(ahead);
      __builtin_prefetch(ahead + count - 1);
      reinterpret_cast<Pair*>(strip)[i] = LoadSome(from + i * stride, count);
    }
  }

  static void Store(const T* strip, Number* to, int64_t length, int64_t stride, int64_t count,
                    T scale) {
    for (int64_t i = 0; i < length; ++i)
      StoreSome(Scaled(reinterpret_cast<const Pair*>(strip)[i], scale), to + i * stride, count);
  }

  // Of elements that lie `step` apart. With a kRadix of 0, the radix is any odd one.
  template <int kRadix>
  static HWY_INLINE void Butterfly(const Pair* x, int64_t step, int radix, bool is_backward,
                                   const Number* roots, Pair* y) {
    if constexpr (kRadix == 2) {
      y[0] = Add(x[0], x[step]);
      y[1] = Sub(x[0], x[step]);
    } else if constexpr (kRadix == 4) {
      const Pair &first = x[(is_backward ? 3 : 1) * step], &third = x[(is_backward ? 1 : 3) * step];
      const Pair even = Add(x[0], x[2 * step]), odd = Add(first, third);
      const Pair even_gap = Sub(x[0], x[2 * step]), odd_gap = Sub(first, third);
      y[0] = Add(even, odd);
      y[1] = SubTurned(even_gap, odd_gap);
      y[2] = Sub(even, odd);
      y[3] = AddTurned(even_gap, odd_gap);
    } else {
      constexpr int kMostHalf = (kRadix > 0 ? kRadix : FourierKernel::kMaxRadix) / 2;
      const int half = radix / 2;
      Pair sums[kMostHalf + 1], gaps[kMostHalf + 1];
      y[0] = x[0];
      for (int j = 1; j <= half; ++j) {
        sums[j] = Add(x[j * step], x[(radix - j) * step]);
        gaps[j] = Sub(x[j * step], x[(radix - j) * step]);
        y[0] = Add(y[0], sums[j]);
      }
      for (int m = 1; m <= half; ++m) {
        Pair even = AddScaled(x[0], sums[1], roots[m].real()),
             odd = Scaled(gaps[1], roots[m].imag());
        for (int j = 2, power = m; j <= half; ++j) {
          power += power + m < radix ? m : m - radix;
          even = AddScaled(even, sums[j], roots[power].real());
          odd = AddScaled(odd, gaps[j], roots[power].imag());
        }
        y[m] = AddTurned(even, odd);
        y[radix - m] = SubTurned(even, odd);
      }
    }
  }

  // From [done, radix, rest] to [radix, done, rest].
  template <int kRadix>
  static void Pass(const StripPlan<T>& plan, int given, int64_t done, const Pair* HWY_RESTRICT from,
                   Pair* HWY_RESTRICT to) {
    constexpr int kMost = kRadix > 0 ? kRadix : FourierKernel::kMaxRadix;
    const int radix = kRadix > 0 ? kRadix : given;
    const int64_t part = plan.length / radix, rest = part / done;
    const Number* const roots = plan.roots.data();
    const bool is_backward = plan.is_backward;
    Number own_roots[kMost];
    for (int m = 0; m < radix; ++m) own_roots[m] = roots[m * part];
    for (int64_t k = 0; k < done; ++k, from += radix * rest, to += rest) {
      Pair y[kMost];
      Butterfly<kRadix>(from, rest, radix, is_backward, own_roots, y);
      for (int m = 0; m < radix; ++m) to[m * part] = y[m];
      for (int64_t i = 1; i < rest; ++i) {
        Butterfly<kRadix>(from + i, rest, radix, is_backward, own_roots, y);
        to[i] = y[0];
        for (int m = 1; m < radix; ++m) to[m * part + i] = Times(y[m], Set(roots[m * done * i]));
      }
    }
  }

  static T* Transform(const StripPlan<T>& plan, T* strip, T* spare) {
    for (int64_t done = 1; const int radix : plan.radices) {
      const auto pass = radix == 4   ? Pass<4>
                        : radix == 2 ? Pass<2>
                        : radix == 3 ? Pass<3>
                        : radix == 5 ? Pass<5>
                                     : Pass<0>;
      pass(plan, radix, done, reinterpret_cast<const Pair*>(strip), reinterpret_cast<Pair*>(spare));
      std::swap(strip, spare);
      done *= radix;
    }
    return strip;
  }

  static void Scale(T* strip, int64_t length, T factor) {
    Pair* const z = reinterpret_cast<Pair*>(strip);
    for (int64_t i = 0; i < length; ++i) z[i] = Scaled(z[i], factor);
  }

  static void Twist(T* strip, const T* factors, const Number* numbers, int64_t length) {
    Pair* const z = reinterpret_cast<Pair*>(strip);
    for (int64_t i = 0; i < length; ++i)
      z[i] = Times(Times(z[i], reinterpret_cast<const Pair*>(factors)[i]), Set(numbers[i]));
  }

  static void Multiply(const Number* from, const Number* factors, Number* to, int64_t length) {
    for (int64_t i = 0; i < length; i += kLanes) {
      const int64_t count = std::min(kLanes, length - i);
      StoreSome(Times(LoadSome(from + i, count), LoadSome(factors + i, count)), to + i, count);
    }
  }

  static HWY_INLINE void Untangle(Pair& low, Pair& high, const Pair& turn, T scale) {
    const Pair even = Scaled({low.re + high.re, low.im - high.im}, scale);
    const Pair odd = Times(Scaled({low.re - high.re, low.im + high.im}, scale), turn);
    high = {even.re - odd.re, odd.im - even.im};
    low = Add(even, odd);
  }

  static void UntangleStrip(T* strip, int64_t half, const Number* turns, T scale) {
    Pair* const z = reinterpret_cast<Pair*>(strip);
    for (int64_t k = 0; k <= half / 2; ++k) Untangle(z[k], z[half - k], Set(turns[k]), scale);
  }

  static void UntangleLine(const Number* from, Number* to, int64_t half, int64_t begin, int64_t end,
                           const Number* turns, T scale) {
    for (int64_t k = begin, count = 0; k < end; k += count) {
      const bool is_whole = k + kLanes <= std::min(end, half / 2);
      count = is_whole ? kLanes : 1;
      const int64_t mirrored = half - k - (count - 1);
      Pair low = LoadSome(from + k, count), high = LoadSome(from + mirrored, count);
      if (is_whole) high = Reversed(high);
      Untangle(low, high, LoadSome(turns + k, count), scale);
      StoreSome(is_whole ? Reversed(high) : high, to + mirrored, count);
      StoreSome(low, to + k, count);
    }
  }
};

StripKernels<float> FloatStripKernels() { return Butterflies<float>::All(); }
StripKernels<double> DoubleStripKernels() { return Butterflies<double>::All(); }

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

template <>
StripKernels<float> StripKernelsFor() {
  return LULL_DISPATCH(FloatStripKernels)();
}

template <>
StripKernels<double> StripKernelsFor() {
  return LULL_DISPATCH(DoubleStripKernels)();
}

}  // namespace lull::kernels::cpu
#endif
