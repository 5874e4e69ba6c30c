// Puts every f32 through each transcendental function, and prints its worst error in ulp. It fails
// if one is past 4. LULL_ISA picks the instruction set, and arguments pick functions.
//
// An exact value costs 100 ns. So a cheap estimate screens each result, and only one that may be
// the worst so far is compared with the exact value.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "lull/lull.h"
#include "tests/testing/op_tables.h"
#include "tests/testing/ulp.h"

namespace lull::test {
namespace {

// The floats of a block are evenly spaced.
constexpr size_t kBlock = 4096, kChunk = 16 * kBlock;
constexpr double kOverflow = 0x1p128;

double UlpOf(double y) {
  const auto power = std::bit_cast<double>(std::bit_cast<uint64_t>(y) & 0x7ff0'0000'0000'0000);
  return std::clamp(power, 0x1p-126, 0x1p127) * 0x1p-23;
}

// By parabolas that agree with three more exact values to a thousandth of an ulp.
void Interpolate(const UnaryOp& op, std::span<const float> x, std::span<double> y) {
  const auto exact = [&](size_t i) {
    return static_cast<double>(std::clamp<Real>(op.exact(x[i]), -kOverflow, kOverflow));
  };
  const size_t count = x.size();
  if (count <= 8) {
    for (size_t i = 0; i < count; ++i) y[i] = exact(i);
    return;
  }
  const size_t half = count / 2 - 1;
  const double first = exact(0), middle = exact(half), last = exact(2 * half);
  const auto h = static_cast<double>(half);
  const double slope = (middle - first) / h, bend = (last - 2 * middle + first) / (2 * h * h);
  for (int i = 0; i < static_cast<int>(count); ++i) y[i] = first + i * (slope + (i - h) * bend);
  if (first == 0 && last == 0) std::ranges::fill(y, first);  // With its sign.
  const auto fits = [&](size_t i) {
    const double value = exact(i);
    return std::isnan(value) ? std::isnan(first) && std::isnan(last)
                             : std::abs(y[i] - value) <= UlpOf(value) / 1000;
  };
  if (std::ranges::all_of(std::array{count / 4, count / 4 * 3, count - 1}, fits)) return;
  Interpolate(op, x.first(count / 2), y.first(count / 2));
  Interpolate(op, x.last(count / 2), y.last(count / 2));
}

// Where a block spans many periods: by adding angles, which cancels only near a zero or a pole.
void Rotate(const UnaryOp& op, std::span<const float> x, std::span<double> y) {
  static std::map<double, std::vector<std::complex<double>>> turns_by_spacing;
  const double spacing = x[1] - x[0];
  std::vector<std::complex<double>>& turns = turns_by_spacing[spacing];
  while (turns.size() < kBlock)
    turns.push_back(std::polar(1.0, spacing * static_cast<double>(turns.size())));
  const std::complex<double> start = std::polar<double>(1, x[0]);
  const char which = op.name[0];
  for (size_t i = 0; i < kBlock; ++i) {
    const double sine = start.imag() * turns[i].real() + start.real() * turns[i].imag();
    const double cosine = start.real() * turns[i].real() - start.imag() * turns[i].imag();
    y[i] = which == 's' ? sine : which == 'c' ? cosine : sine / cosine;
    if (std::min(std::abs(sine), std::abs(cosine)) < 1e-4)
      y[i] = static_cast<double>(op.exact(x[i]));
  }
}

struct Worst {
  double ulp = 0;
  float x = 0;
};

void Compare(const UnaryOp& op, std::span<const float> x, std::span<const float> got,
             Worst& worst) {
  const std::string_view name = op.name;
  const bool is_periodic = name == "sin" || name == "cos" || name == "tan";
  std::array<double, kBlock> estimate;
  if (std::isnan(x[0])) {
    estimate.fill(x[0]);
  } else if (is_periodic && std::abs(x[0]) > 1 && std::isfinite(x[0])) {
    Rotate(op, x, estimate);
  } else {
    Interpolate(op, x, estimate);
  }
  for (size_t i = 0; i < kBlock; ++i) {
    const double y = estimate[i];
    const double off = std::abs(std::clamp<double>(got[i], -kOverflow, kOverflow) - y);
    if ((off <= worst.ulp * UlpOf(y) && std::signbit(got[i]) == std::signbit(y)) ||
        (std::isnan(y) && std::isnan(got[i])))
      continue;
    const auto ulp = static_cast<double>(UlpError(got[i], op.exact(x[i]), f32));
    if (ulp > worst.ulp) worst = {ulp, x[i]};
  }
}

Worst Sweep(const UnaryOp& op) {
  Worst worst;
  std::vector<float> x(kChunk);
  for (uint64_t first = 0; first >> 32 == 0; first += kChunk) {
    for (uint32_t i = 0; i < kChunk; ++i)
      x[i] = std::bit_cast<float>(static_cast<uint32_t>(first) + i);
    const Tensor y = op.op(from_data(x, {kChunk}));
    for (size_t at = 0; at < kChunk; at += kBlock)
      Compare(op, std::span(x).subspan(at, kBlock), {as_span(y).data() + at, kBlock}, worst);
  }
  return worst;
}

}  // namespace
}  // namespace lull::test

int main(int argc, char** argv) try {
  using namespace lull::test;
  const std::vector<std::string_view> names(argv + 1, argv + argc);
  int swept = 0, failed = 0;
  for (const UnaryOp& op : UnaryOps()) {
    if (op.accuracy != Accuracy::four_ulp || (argc > 1 && std::ranges::count(names, op.name) == 0))
      continue;
    const auto [ulp, x] = Sweep(op);
    std::printf("%-8s %.2f ulp at %a\n", op.name, ulp, x);
    std::fflush(stdout);
    ++swept;
    failed += ulp > 4 ? 1 : 0;
  }
  if (swept < argc - 1)
    std::fputs("every_float: an argument names no transcendental function\n", stderr);
  return failed > 0 || swept < argc - 1 ? 1 : 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "every_float: %s\n", error.what());
  return 1;
}
