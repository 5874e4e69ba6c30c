// A convolution's part as a matrix product for each group, which reads its operands where they lie.
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/products/convolution.h"
#include "kernels/cuda/products/tiled_product.h"
#include "kernels/ir/contraction.h"

namespace lull::kernels::cuda {
namespace {

using enum ConvolutionKernel::Part;

// A tap is an element of the window. Places and pixels count through the whole batch.
constexpr std::string_view kPartsText = R"(
struct Axis { i64 size, stride, padding, dilation, length, places; };
const auto axis_at = [&](int axis) {
  const int i = 6 * axis;
  return Axis{axes[i], axes[i + 1], axes[i + 2], axes[i + 3], axes[i + 4], axes[i + 5]};
};
[[maybe_unused]] const auto input_under = [&](i64 place, i64 tap, i64 channel) {
  i64 pixel = 0, stride = 1;
  for (int i = kAxes - 1; i >= 0; --i) {
    const Axis axis = axis_at(i);
    const i64 at = place % axis.places * axis.stride - axis.padding + tap % axis.size * axis.dilation;
    if (at < 0 || at >= axis.length) return Lane(0);
    pixel += at * stride;
    stride *= axis.length;
    place /= axis.places;
    tap /= axis.size;
  }
  pixel += place * stride;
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
  i64 tap = term / outs, place = 0, stride = 1;
  for (int i = kAxes - 1; i >= 0; --i) {
    const Axis axis = axis_at(i);
    const i64 at = pixel % axis.length + axis.padding - tap % axis.size * axis.dilation;
    if (at < 0 || at % axis.stride != 0 || at / axis.stride >= axis.places) return Lane(0);
    place += at / axis.stride * stride;
    stride *= axis.places;
    pixel /= axis.length;
    tap /= axis.size;
  }
  return output_at(pixel * stride + place, term % outs);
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

Dims NumbersOf(const Sweep& sweep) {
  Dims numbers;
  for (const SweepAxis& axis : sweep)
    numbers.insert(numbers.end(),
                   {axis.size, axis.stride, axis.padding, axis.dilation, axis.length, axis.places});
  return numbers;
}

TiledProduct AsProduct(const ConvolutionKernel& kernel) {
  const int64_t ins = kernel.in_channels;
  const int64_t outs = kernel.out_channels;
  const int64_t taps = TapsOf(kernel.sweep);
  const int64_t places = kernel.batch * PlacesOf(kernel.sweep);
  const auto product = [&](int64_t m, int64_t n, int64_t k) {
    const Dims strides =
        kernel.result == kWeights ? Dims{m * n, n, 1} : Dims{n, kernel.groups * n, 1};
    return TiledProduct{
        {kernel.groups}, m, n, k, {kernel.parts[kernel.result], kernel.dtype, strides}};
  };
  if (kernel.result == kOutput) return product(places, outs, taps * ins);
  if (kernel.result == kWeights) return product(outs, ins * taps, places);
  return product(kernel.batch * PixelsOf(kernel.sweep), ins, taps * outs);
}

}  // namespace

void LowerTiledConvolution(const ConvolutionKernel& kernel, Lowering& out) {
  KernelText text("convolution");
  text.Type("T", StoredName(kernel.dtype))
      .Pointer("const T", "input", kernel.parts[kInput])
      .Pointer("const T", "weights", kernel.parts[kWeights])
      .Pointer("const T", "output", kernel.parts[kOutput])
      .Constant("kAxes", std::ssize(kernel.sweep))
      .Numbers("axes", NumbersOf(kernel.sweep))
      .Number("taps", TapsOf(kernel.sweep))
      .Number("ins", kernel.in_channels)
      .Number("outs", kernel.out_channels);
  LowerTiledProduct(AsProduct(kernel), std::move(text),
                    absl::StrCat(kPartsText, kOperandsText[kernel.result]), out);
}

}  // namespace lull::kernels::cuda
