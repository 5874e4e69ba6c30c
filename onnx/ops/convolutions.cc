#include <algorithm>

#include "onnx/ops/windows.h"

namespace lull::onnx::detail {

Windows::Windows(Builder& node)
    : kernel(node.Sizes("kernel_shape", 1)),
      strides(node.Sizes("strides", 1)),
      dilations(node.Sizes("dilations", 1)),
      pads(node.Sizes("pads", 0)),
      auto_pad(static_cast<AutoPad>(
          node.Choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}))) {}

Ints OrAll(const Ints& stated, size_t axes, int64_t otherwise, const char* what) {
  return stated.empty() ? Ints(axes, otherwise) : Exactly(axes, stated, what);
}

void Windows::Share(Slide& slide, int64_t total) const {
  const int64_t half = total >> 1;
  slide.before = auto_pad == kSameUpper ? half : total - half;
  slide.after = total - slide.before;
}

Slides Windows::Over(const Value& x, const Ints& sizes) const {
  const size_t axes = sizes.size();
  if (axes < 1 || axes > PerAxis::max_axes || x.rank() != std::ssize(sizes) + 2)
    Fail<ShapeError>("a window of ", axes, " axes does not fit an input of rank ", x.rank());
  const Ints steps = OrAll(strides, axes, 1, "strides"),
             gaps = OrAll(dilations, axes, 1, "dilations");
  const Ints ends = OrAll(auto_pad == kStated ? pads : Ints(), 2 * axes, 0, "pads");
  Slides slides;
  for (size_t i = 0; i < axes; ++i) {
    Slide& slide = slides.emplace_back(sizes[i], steps[i], gaps[i], ends[i], ends[axes + i]);
    if (!std::in_range<int32_t>(slide.size)) Fail<ShapeError>("the window is too large");
    if (auto_pad != kSameUpper && auto_pad != kSameLower) continue;
    const int64_t last = (x.size(static_cast<int>(i) + 2) + slide.stride - 1) % slide.stride;
    Share(slide, std::max<int64_t>(slide.reach() - 1 - last, 0));
  }
  return slides;
}

PerAxis Each(const Slides& slides, int64_t Slide::*field) {
  Ints numbers(slides.size());
  std::ranges::transform(slides, numbers.begin(), field);
  return Each(numbers);
}

PerAxis Each(const Ints& numbers) {
  const auto at = [&](size_t axis) {
    if (!std::in_range<int>(numbers[axis]))
      Fail<ShapeError>(numbers[axis], " is too large for a window");
    return static_cast<int>(numbers[axis]);
  };
  switch (numbers.size()) {
    case 1: return at(0);
    case 2: return {at(0), at(1)};
    case 3: return {at(0), at(1), at(2)};
    case 4: return {at(0), at(1), at(2), at(3)};
    default: return {at(0), at(1), at(2), at(3), at(4)};
  }
}

namespace {

Ints WindowOf(const Value& weight) {
  const Ints shape = weight.shape();
  return {shape.begin() + std::min(weight.rank(), 2), shape.end()};
}

ConvOptions OptionsFor(const Slides& slides, int groups) {
  return {.stride = Each(slides, &Slide::stride),
          .padding = Each(slides, &Slide::before),
          .dilation = Each(slides, &Slide::dilation),
          .groups = groups,
          .padding_after = Each(slides, &Slide::after)};
}

Action BuildConv(Builder& node) {
  return [convolve = ConvolutionOf(node)](const Inputs& x) {
    return convolve(x.tensor(0), x.tensor(1), x.optional(2));
  };
}

Action BuildConvTranspose(Builder& node) {
  return [windows = Windows(node), groups = node.Size("group", 1, 1),
          extras = node.Sizes("output_padding", 0),
          wanted = node.Sizes("output_shape", 1)](const Inputs& x) {
    Slides slides = windows.Over(x[0], WindowOf(x[1]));
    const size_t axes = slides.size();
    const Ints extra = OrAll(extras, axes, 0, "output paddings");
    const bool is_same =
        windows.auto_pad == Windows::kSameUpper || windows.auto_pad == Windows::kSameLower;
    // A negative padding lengthens the result. What lull's own cannot give is zeros.
    Ints lengthening(axes);
    Widths zeros(x[0].rank());
    for (size_t i = 0; i < axes; ++i) {
      Slide& slide = slides[i];
      const int64_t size = x[0].size(static_cast<int>(i) + 2);
      if (is_same || !wanted.empty()) {
        if (!wanted.empty() && wanted.size() < axes) Fail<ShapeError>("output_shape is too short");
        const int64_t length =
            wanted.empty() ? size * slide.stride : wanted[wanted.size() - axes + i];
        const int64_t total = (size - 1) * slide.stride + slide.reach() + extra[i] - length;
        windows.Share(slide, std::max<int64_t>(total, 0));
        slide.after += std::min<int64_t>(total, 0);
      }
      slide.after -= extra[i];
      lengthening[i] = std::clamp<int64_t>(slide.before - slide.after, 0, slide.stride - 1);
      slide.after += lengthening[i];
      zeros[i + 2].second = -std::min<int64_t>(slide.after, 0);
      slide.after = std::max<int64_t>(slide.after, 0);
    }
    ConvOptions options = OptionsFor(slides, groups);
    options.output_padding = Each(lengthening);
    if (zeros == Widths(zeros.size()))
      return conv_transpose_nd(x.tensor(0), x.tensor(1), x.optional(2), options);
    const Tensor sums = pad(conv_transpose_nd(x.tensor(0), x.tensor(1), {}, options), zeros);
    return x[2].defined() ? sums + AlongAxis(x.tensor(2), 1, x[0].rank()) : sums;
  };
}

Action BuildCol2Im(Builder& node) {
  return [windows = Windows(node)](const Inputs& x) {
    Ints image = x[1].integers();
    const Ints block = Exactly(image.size(), x[2].integers(), "sizes of a block");
    if (image.size() < 2) Fail<ShapeError>("it needs an image of two axes or more");
    CountOf(image);
    image.insert(image.begin(), {1, 1});
    const Slides slides = windows.Over(zeros(image), block);
    Ints padded(slides.size());
    for (size_t i = 0; i < slides.size(); ++i)
      padded[i] = slides[i].before + image[i + 2] + slides[i].after;
    Value sums =
        fold(x.tensor(0), Each(padded), Each(slides, &Slide::size),
             {.stride = Each(slides, &Slide::stride), .dilation = Each(slides, &Slide::dilation)});
    for (int axis = 2; axis < std::ssize(image); ++axis)
      sums = Sliced(sums, sums.axis(axis), slides[axis - 2].before, image[axis]);
    return sums;
  };
}

}  // namespace

Convolution ConvolutionOf(Builder& node) {
  return [windows = Windows(node), groups = node.Size("group", 1, 1)](
             const Tensor& x, const Tensor& weight, const Tensor& bias) {
    ConvOptions options = OptionsFor(windows.Over(x, WindowOf(weight)), groups);
    return conv_nd(x, weight, bias, options);
  };
}

void AddConvolutions(OpTable& ops) {
  ops.insert({
      {"Conv", {2, 3, BuildConv}},
      {"ConvTranspose", {2, 3, BuildConvTranspose}},
      {"Col2Im", {3, 3, BuildCol2Im}},
  });
}

}  // namespace lull::onnx::detail
