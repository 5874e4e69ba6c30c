// Against the defining sum, in long double.
#include <complex>
#include <numbers>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using Numbers = std::vector<std::complex<double>>;

Tensor Drawn(const Dims& shape, DType dtype) {
  const DType part = dtype == c64 ? f32 : f64;
  return complex(ToTensor(Sample(shape, part, -1, 1, 1), part),
                 ToTensor(Sample(shape, part, -1, 1, 2), part));
}

testing::AssertionResult Near(const Tensor& x, const Tensor& expected, double roundings = 16) {
  const Tensor parts = stack({real(x), imag(x)});
  return Matches(parts, Read(stack({real(expected), imag(expected)})),
                 Roundings(roundings, parts.dtype()));
}

// One frequency of the last row, over the root of the length.
std::complex<double> BySum(const Numbers& all, int64_t n, int64_t k) {
  std::complex<long double> total;
  for (int64_t j = 0; j < n; ++j) {
    const long double angle = -2 * std::numbers::pi_v<long double> * (j * k % n) / n;
    total += std::complex<long double>(all.end()[j - n]) * std::polar(1.0L, angle);
  }
  return std::complex<double>(total) / std::sqrt(n);
}

TEST(Fft, OfEachKindOfLength) {
  constexpr fft::Norm kOrtho = fft::Norm::ortho;
  for (const DType dtype : {c64, c128}) {
    for (const int64_t n :
         {1, 2, 3, 4, 6, 7, 30, 67, 122, 134, 256, 1000, 1890, 4099, 8192, 11858}) {
      for (const int64_t rows : {1, 19}) {
        SCOPED_TRACE(Describe(dtype, rows, n));
        const Tensor z = Drawn({rows, n}, dtype), y = fft::fft(z, {.norm = kOrtho});
        const Numbers given = z.to_vector<std::complex<double>>();
        for (const int64_t k : {int64_t{0}, n / 7, n / 2, n - 1})
          EXPECT_TRUE(Near(y[{-1, k}], tensor(BySum(given, n, k), c128)));
        EXPECT_TRUE(Near(fft::ifft(y, {.norm = kOrtho}), z));
        EXPECT_TRUE(Near(transpose(fft::fft(transpose(z), {.axis = 0, .norm = kOrtho})), y));
        const Tensor half = fft::rfft(real(z), {.norm = kOrtho});
        EXPECT_TRUE(
            Near(half, fft::fft(real(z), {.norm = kOrtho})[{ellipsis, Slice{0, n / 2 + 1}}]));
        const Tensor spoiled = half + complex(0, arange(n / 2 + 1) * 2 % n == 0);
        EXPECT_TRUE(Near(fft::irfft(spoiled, {.size = n, .norm = kOrtho}), real(z)));
      }
    }
  }
}

TEST(Fft, SizesNormsAndAxes) {
  using namespace std::complex_literals;
  const Tensor x = tensor({1, 2, 3, 4});
  EXPECT_TRUE(Near(fft::fft(x), tensor({10, -2.0 + 2i, -2, -2.0 - 2i})));
  EXPECT_TRUE(Near(fft::fft(x, {.size = 2, .norm = fft::Norm::forward}), tensor({1.5, -0.5})));
  EXPECT_TRUE(Near(fft::rfft(x[Slice{0, 1}], {.size = 4}), ones(3)));
  EXPECT_TRUE(Near(fft::irfft(fft::rfft(x)), x));
  EXPECT_TRUE(Near(fft::fftn(reshape(x, {2, 2})), tensor({{10, -2}, {-4, 0}})));
  const Tensor cube = real(Drawn({3, 5, 6}, c128));
  EXPECT_TRUE(Near(fft::ifftn(fft::fftn(cube)), cube));
  EXPECT_TRUE(Near(fft::irfftn(fft::rfftn(cube, {.axes = {2, 1}}), {{6, 5}, {2, 1}}), cube));
  EXPECT_EQ(fft::rfftn(cube, {.sizes = {4, 8}}).shape(), Shape({3, 4, 5}));
  EXPECT_EQ(fft::rfft(zeros({0, 4})).shape(), Shape({0, 3}));
  EXPECT_TRUE(Is(fft::fftshift(fft::fftfreq(5, 0.1)), {-4, -2, 0, 2, 4}));
  EXPECT_TRUE(Is(fft::ifftshift(arange(5)), {2, 3, 4, 0, 1}));
  EXPECT_TRUE(Is(fft::rfftfreq(4), {0, 0.25, 0.5}));
  EXPECT_ERROR_HERE(fft::fft(zeros(0)), ShapeError, "fft::fft", "size");
  EXPECT_ERROR_HERE(fft::rfft(zeros(2, c64)), ShapeError, "real");
  EXPECT_ERROR_HERE(fft::fftn(cube, {{1, 2}, 0}), ShapeError, "sizes");
}

TEST(Fft, Derivatives) {
  for (const int64_t n : {5, 6, 67}) {
    const auto all = [n](const Tensors& x) {
      return Tensors{square(fft::ifft(x[0], {.axis = 0})), abs(fft::rfft(imag(x[0]))),
                     square(fft::irfft(x[0], {.size = n}))};
    };
    const Tensor z = Drawn({4, n}, c128);
    EXPECT_NO_THROW(check_gradients(all, {z}, 2));
    const auto linear = [](const Tensors& x) { return Tensors{fft::rfft(x[0])}; };
    EXPECT_TRUE(Near(jvp(linear, {real(z)}, {imag(z)}).second[0], fft::rfft(imag(z)), 200));
    EXPECT_TRUE(Near(vmap([](const auto& row) { return fft::fft(row); })(z), fft::fft(z), 200));
  }
}

TEST(Stft, HasTheFramesAndIsInverted) {
  EXPECT_TRUE(Is(fft::hann_window(4), {0, 0.5, 1, 0.5}));
  EXPECT_TRUE(Is(fft::hamming_window(3, {.symmetric = true}), {0.08, 1, 0.08}));
  EXPECT_TRUE(Is(fft::blackman_window(4), {0, 0.34, 1, 0.34}));
  const Tensor x = real(Drawn({2, 100}, c64)), window = fft::hann_window(16);
  for (const int64_t hop : {3, 8}) {
    const fft::StftOptions options{.hop = hop, .window = window};
    const Tensor y = fft::stft(x, 16, options);
    EXPECT_EQ(y.shape(), Shape({2, 9, 100 / hop + 1}));
    EXPECT_TRUE(
        Near(y[{ellipsis, 4}], fft::rfft(x[{ellipsis, Slice{4 * hop - 8, 4 * hop + 8}}] * window)));
    EXPECT_TRUE(Near(y[{ellipsis, 0}], fft::rfft(take(x, abs(arange(-8, 8)), 1) * window)));
    EXPECT_TRUE(Near(fft::istft(y, 16, options, 100), x));
  }
  EXPECT_TRUE(Near(fft::stft(x, 4, {.hop = 45, .center = false})[{ellipsis, 2}],
                   fft::rfft(x[{ellipsis, Slice{90, 94}}])));
  const fft::StftOptions gaps{.hop = 16, .window = window};
  EXPECT_ERROR_HERE(eval(fft::istft(fft::stft(x, 16, gaps), 16, gaps)), ValueError, "sample 8");
  EXPECT_ERROR_HERE(fft::stft(x, 400), ShapeError, "at least 201");
}

}  // namespace
}  // namespace lull::test
