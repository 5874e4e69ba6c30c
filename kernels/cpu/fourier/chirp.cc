// Bluestein's transform of any length: a convolution with a chirp, at a length that has radices.
#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "kernels/cpu/fourier/butterflies.h"
#include "kernels/cpu/fourier/fourier.h"
#include "kernels/cpu/ranges.h"

namespace lull::kernels::cpu {
namespace {

constexpr int64_t kLongLine = 2048;

// The shortest from n on that has only the factors 2, 3 and 5. Both sides of a long one fill whole
// strips.
int64_t FastLength(int64_t n) {
  int64_t best = INT64_MAX;
  for (int64_t fives = n < kLongLine ? 1 : 256; fives < 5 * n; fives *= 5) {
    for (int64_t odd = fives; odd < 3 * n; odd *= 3) {
      int64_t length = odd;
      while (length < n) length *= 2;
      best = std::min(best, length);
    }
  }
  return best;
}

Executable BindLines(FourierKernel::Kind kind, DType dtype, int64_t lines, int64_t length) {
  return BindByRadices({.kind = kind,
                        .dtype = dtype,
                        .outer = lines,
                        .length = length,
                        .inner = 1,
                        .scale = 1,
                        .values = {.slot = 0},
                        .out = {.slot = 1}});
}

void RunOn(const Executable& lines, void* from, void* to, std::byte* scratch) {
  const std::array slots = {static_cast<std::byte*>(from), static_cast<std::byte*>(to)};
  lines.run({slots.data(), nullptr}, scratch);
}

template <class T>
class Chirp {
 public:
  explicit Chirp(const FourierKernel& kernel)
      : kernel_(kernel),
        padded_(FastLength(2 * kernel.length - 1)),
        group_(padded_ < kLongLine ? std::clamp<int64_t>(kernel.outer, 1, strips_.lanes) : 1),
        forward_(BindLines(FourierKernel::kForward, kernel.dtype, group_, padded_)),
        backward_(BindLines(FourierKernel::kBackward, kernel.dtype, group_, padded_)) {
    const int64_t n = kernel.length;
    std::vector<std::complex<double>> filter(padded_), spectrum(padded_);
    chirp_.resize(n);
    for (int64_t k = 0; k < n; ++k) {
      const std::complex<double> root =
          RootOfUnity<double>(k * k % (2 * n), 2 * n, kernel.kind == FourierKernel::kBackward);
      chirp_[k] = Number(root);
      filter[k] = filter[(padded_ - k) % padded_] =
          std::conj(root) * (kernel.scale / static_cast<double>(padded_));
    }
    const Executable exact = BindLines(FourierKernel::kForward, f64, 1, padded_);
    std::vector<CacheLine> scratch(DivideRoundingUp(exact.scratch_bytes, sizeof(CacheLine)));
    RunOn(exact, filter.data(), spectrum.data(), reinterpret_cast<std::byte*>(scratch.data()));
    filter_ = {spectrum.begin(), spectrum.end()};
  }

  static Executable Bind(const FourierKernel& kernel) {
    const auto self = std::make_shared<const Chirp>(kernel);
    return OverRanges(DivideRoundingUp(kernel.outer, self->group_), 2.3 * self->forward_.cost_ns,
                      2 * self->GroupBytes() + self->forward_.scratch_bytes,
                      [self](const Frame& frame, int64_t begin, int64_t end, std::byte* scratch) {
                        for (; begin < end; ++begin) self->Run(frame, begin, scratch);
                      });
  }

 private:
  using Number = std::complex<T>;

  int64_t GroupBytes() const { return WholeLines(group_ * padded_ * int64_t{sizeof(Number)}); }

  void Run(const Frame& frame, int64_t item, std::byte* scratch) const {
    const int64_t n = kernel_.length, first = item * group_,
                  count = std::min(group_, kernel_.outer - first);
    const Number* const given = Elements<Number>(kernel_.values, frame) + first * n;
    Number* const out = Elements<Number>(kernel_.out, frame) + first * n;
    auto* const lines = reinterpret_cast<Number*>(scratch);
    auto* const spectra = reinterpret_cast<Number*>(scratch + GroupBytes());
    scratch += 2 * GroupBytes();

    for (int64_t i = 0; i < group_; ++i) {
      const int64_t length = i < count ? n : 0;
      if (i < count) strips_.multiply(given + i * n, chirp_.data(), lines + i * padded_, n);
      std::fill_n(reinterpret_cast<T*>(lines + i * padded_ + length), 2 * (padded_ - length), 0);
    }
    RunOn(forward_, lines, spectra, scratch);
    for (int64_t i = 0; i < count; ++i)
      strips_.multiply(spectra + i * padded_, filter_.data(), spectra + i * padded_, padded_);
    RunOn(backward_, spectra, lines, scratch);
    for (int64_t i = 0; i < count; ++i)
      strips_.multiply(lines + i * padded_, chirp_.data(), out + i * n, n);
  }

  const FourierKernel kernel_;
  const StripKernels<T> strips_ = StripKernelsFor<T>();
  const int64_t padded_, group_;  // Short lines go a strip at a time.
  const Executable forward_, backward_;
  std::vector<Number> chirp_, filter_;  // The filter is the conjugate chirp's transform.
};

}  // namespace

Executable BindByChirp(const FourierKernel& kernel) {
  return kernel.dtype == f32 ? Chirp<float>::Bind(kernel) : Chirp<double>::Bind(kernel);
}

}  // namespace lull::kernels::cpu
