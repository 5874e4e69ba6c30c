// A convolution's part as a matrix product for each group, which reads its operands where they lie.
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/products/convolution.h"
#include "kernels/cuda/products/tiled_product.h"

namespace lull::kernels::cuda {
namespace {

using enum ConvolutionKernel::Part;

// A tap is an element of the window. Places and pixels count through the whole batch.
constexpr std::string_view kPartsText = R"(
struct Axis { i64 size, stride, padding, dilation, length, places; };
const Axis ys = {down[0], down[1], down[2], down[3], down[4], down[5]};
const Axis xs = {along[0], along[1], along[2], along[3], along[4], along[5]};
const i64 taps = ys.size * xs.size;
[[maybe_unused]] const auto input_under = [&](i64 place, i64 tap, i64 channel) {
  const i64 line = place / xs.places;
  const i64 y = line % ys.places * ys.stride - ys.padding + tap / xs.size * ys.dilation;
  const i64 x = place % xs.places * xs.stride - xs.padding + tap % xs.size * xs.dilation;
  if (y < 0 || y >= ys.length || x < 0 || x >= xs.length) return Lane(0);
  const i64 pixel = (line / ys.places * ys.length + y) * xs.length + x;
  return Widen(input[(pixel * products + product) * ins + channel]);
};
[[maybe_unused]] const auto weight_at = [&](i64 out, i64 in, i64 tap) {
  return Widen(weights[((product * outs + out) * ins + in) * taps + tap]);
};
[[maybe_unused]] const auto output_at = [&](i64 place, i64 channel) {
  return Widen(output[(place * products + product) * outs + channel]);
};
)";

// By the part that is the result.
constexpr std::array<std::string_view, 3> kOperandsText = {R"(
const auto left = [&](i64 pixel, i64 term) {
  const i64 line = pixel / xs.length, tap = term / outs;
  const i64 y = line % ys.length + ys.padding - tap / xs.size * ys.dilation;
  const i64 x = pixel % xs.length + xs.padding - tap % xs.size * xs.dilation;
  if (y < 0 || y % ys.stride != 0 || y / ys.stride >= ys.places) return Lane(0);
  if (x < 0 || x % xs.stride != 0 || x / xs.stride >= xs.places) return Lane(0);
  return output_at((line / ys.length * ys.places + y / ys.stride) * xs.places + x / xs.stride, term % outs);
};
const auto right = [&](i64 term, i64 in) { return weight_at(term % outs, in, term / outs); };
)",
                                                           R"(
const auto left = [&](i64 out, i64 place) { return output_at(place, out); };
const auto right = [&](i64 place, i64 weight) { return input_under(place, weight % taps, weight / taps); };
)",
                                                           R"(
const auto left = [&](i64 place, i64 term) { return input_under(place, term / ins, term % ins); };
const auto right = [&](i64 term, i64 out) { return weight_at(out, term % ins, term / ins); };
)"};

Dims NumbersOf(const SweepAxis& axis) {
  return {axis.size, axis.stride, axis.padding, axis.dilation, axis.length, axis.places};
}

TiledProduct AsProduct(const ConvolutionKernel& kernel) {
  const auto& [down, across] = kernel.sweep;
  const int64_t ins = kernel.in_channels;
  const int64_t outs = kernel.out_channels;
  const int64_t taps = down.size * across.size;
  const int64_t places = kernel.batch * down.places * across.places;
  const auto product = [&](int64_t m, int64_t n, int64_t k) {
    const Dims strides =
        kernel.result == kWeights ? Dims{m * n, n, 1} : Dims{n, kernel.groups * n, 1};
    return TiledProduct{
        {kernel.groups}, m, n, k, {kernel.parts[kernel.result], kernel.dtype, strides}};
  };
  if (kernel.result == kOutput) return product(places, outs, taps * ins);
  if (kernel.result == kWeights) return product(outs, ins * taps, places);
  return product(kernel.batch * down.length * across.length, ins, taps * outs);
}

}  // namespace

void LowerTiledConvolution(const ConvolutionKernel& kernel, Lowering& out) {
  KernelText text("convolution");
  text.Type("T", StoredName(kernel.dtype))
      .Pointer("const T", "input", kernel.parts[kInput])
      .Pointer("const T", "weights", kernel.parts[kWeights])
      .Pointer("const T", "output", kernel.parts[kOutput])
      .Numbers("down", NumbersOf(kernel.sweep.down))
      .Numbers("along", NumbersOf(kernel.sweep.across))
      .Number("ins", kernel.in_channels)
      .Number("outs", kernel.out_channels);
  LowerTiledProduct(AsProduct(kernel), std::move(text),
                    absl::StrCat(kPartsText, kOperandsText[kernel.result]), out);
}

}  // namespace lull::kernels::cuda
