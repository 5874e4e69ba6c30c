// oneDNN picks the weights' format. Their gradient passes through scratch memory in it.
#include <algorithm>
#include <array>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/products/convolution.h"
#include "kernels/cpu/products/dnnl.h"

namespace lull::kernels::cpu {
namespace {

using enum ConvolutionKernel::Part;
using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

constexpr auto kFloat = dnnl::memory::data_type::f32;

Layout WeightsIn(const ConvolutionKernel& kernel, bool any_format) {
  dnnl::memory::dims dims = {kernel.out_channels, kernel.in_channels, kernel.sweep.down.size,
                             kernel.sweep.across.size};
  if (kernel.groups > 1) dims.insert(dims.begin(), kernel.groups);
  return {dims, kFloat, any_format ? Tag::any : kernel.groups > 1 ? Tag::goihw : Tag::oihw};
}

Layout BiasOf(const ConvolutionKernel& kernel) {
  return kernel.bias ? Layout({kernel.groups * kernel.out_channels}, kFloat, Tag::a) : Layout();
}

struct Found {
  dnnl::primitive_desc primitive;
  std::array<Layout, 3> parts;
};

Found Find(const ConvolutionKernel& kernel) {
  const auto& [down, across] = kernel.sweep;
  const Layout input({kernel.batch, kernel.groups * kernel.in_channels, down.length, across.length},
                     kFloat, Tag::nhwc);
  const Layout output(
      {kernel.batch, kernel.groups * kernel.out_channels, down.places, across.places}, kFloat,
      Tag::nhwc);
  const Layout weights = WeightsIn(kernel, /*any_format=*/true);
  const dnnl::memory::dims strides = {down.stride, across.stride};
  const dnnl::memory::dims gaps = {down.dilation - 1, across.dilation - 1};
  const dnnl::memory::dims before = {down.padding, across.padding};
  const auto end_padding = [](const SweepAxis& axis) {
    const int64_t reach = (axis.places - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1;
    return std::max<int64_t>(reach - axis.padding - axis.length, 0);
  };
  const dnnl::memory::dims after = {end_padding(down), end_padding(across)};

  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const dnnl::primitive_attr attributes = DnnlAttributes();
  const dnnl::convolution_forward::primitive_desc forward(
      DnnlEngine(), dnnl::prop_kind::forward_training, kDirect, input, weights, BiasOf(kernel),
      output, strides, gaps, before, after, attributes, /*allow_empty=*/true);
  if (!forward) return {};
  const auto with_weights = [&](const dnnl::primitive_desc& found) -> Found {
    if (!IsTuned(found)) return {};
    const bool computed = kernel.result == kWeights;
    return {found, {input, computed ? found.diff_weights_desc(0) : found.weights_desc(0), output}};
  };
  if (kernel.result == kOutput) return with_weights(forward);
  if (kernel.result == kInput) {
    return with_weights(dnnl::convolution_backward_data::primitive_desc(
        DnnlEngine(), kDirect, input, weights, output, strides, gaps, before, after, forward,
        attributes, /*allow_empty=*/true));
  }
  return with_weights(dnnl::convolution_backward_weights::primitive_desc(
      DnnlEngine(), kDirect, input, weights, output, strides, gaps, before, after, forward,
      attributes, /*allow_empty=*/true));
}

// oneDNN's name for each part, by the part that is the result.
constexpr std::array<std::array<int, 3>, 3> kArguments = {{
    {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST},
    {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST},
    {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST},
}};

int64_t BytesOf(const Layout& layout) {
  return WholeLines(static_cast<int64_t>(layout.get_size()));
}

struct Reorder {
  Reorder(const Layout& source, const Layout& target) : from(source), to(target) {
    const dnnl::reorder::primitive_desc found(DnnlEngine(), from, DnnlEngine(), to,
                                              DnnlAttributes());
    pad = found.scratchpad_desc();
    primitive = dnnl::reorder(found);
  }

  void Run(int workers, std::byte* source, std::byte* target, std::byte* scratch) const {
    Execute(primitive, workers,
            {{DNNL_ARG_FROM, DnnlMemory(from, source)},
             {DNNL_ARG_TO, DnnlMemory(to, target)},
             {DNNL_ARG_SCRATCHPAD, DnnlMemory(pad, scratch)}});
  }

  Layout from, to, pad;
  dnnl::reorder primitive;
};

}  // namespace

std::optional<PackKernel> DnnlPacking(const ConvolutionKernel& kernel, int workers) try {
  const DnnlWorkers limit(workers);
  Found found = Find(kernel);
  if (!found.primitive) return std::nullopt;
  Layout& packed = found.parts[kWeights];
  const dnnl::memory::dims dims = packed.get_dims();
  return PackKernel{.dims = {dims.begin(), dims.end()},
                    .weights = {kernel.parts[kWeights], f32},
                    .format = packed.get_blob(),
                    .bytes = BytesOf(packed)};
} catch (const dnnl::error& error) {
  Rethrow(error);
}

Executable DnnlPack(const PackKernel& kernel, int workers) try {
  const DnnlWorkers limit(workers);
  const Layout plain({kernel.dims.begin(), kernel.dims.end()}, kFloat,
                     kernel.dims.size() == 5 ? Tag::goihw : Tag::oihw);
  const Reorder reorder(plain, Layout(kernel.format));
  const auto run = [reorder, workers, from = kernel.weights.address, to = kernel.out](
                       const Frame& frame, std::byte* scratch) {
    reorder.Run(workers, from.In(frame), to.In(frame), scratch);
  };
  return {.run = run, .scratch_bytes = BytesOf(reorder.pad)};
} catch (const dnnl::error& error) {
  Rethrow(error);
}

std::optional<Executable> DnnlConvolution(const ConvolutionKernel& kernel, int workers) try {
  const DnnlWorkers limit(workers);
  const Found found = Find(kernel);
  if (!found.primitive) return std::nullopt;
  std::optional<Reorder> unpack;
  if (kernel.result == kWeights)
    unpack.emplace(found.parts[kWeights], WeightsIn(kernel, /*any_format=*/false));
  const Layout pad = found.primitive.scratchpad_desc();
  const int64_t pad_at = unpack ? BytesOf(unpack->from) : 0;

  auto run = [=, parts = found.parts, bias = BiasOf(kernel),
              convolve = dnnl::primitive(found.primitive)](const Frame& frame, std::byte* scratch) {
    std::byte* weights = kernel.parts[kWeights].In(frame);
    const std::array<int, 3>& names = kArguments[kernel.result];
    Execute(convolve, workers,
            {{names[kInput], DnnlMemory(parts[kInput], kernel.parts[kInput].In(frame))},
             {names[kWeights], DnnlMemory(parts[kWeights], unpack ? scratch : weights)},
             {names[kOutput], DnnlMemory(parts[kOutput], kernel.parts[kOutput].In(frame))},
             {DNNL_ARG_BIAS, DnnlMemory(bias, kernel.bias ? kernel.bias->In(frame) : nullptr)},
             {DNNL_ARG_SCRATCHPAD, DnnlMemory(pad, scratch + pad_at)}});
    if (unpack) unpack->Run(workers, scratch, weights, scratch + pad_at);
  };
  return Executable{
      .run = std::move(run),
      .scratch_bytes = pad_at + std::max(BytesOf(pad), unpack ? BytesOf(unpack->pad) : 0)};
} catch (const dnnl::error& error) {
  Rethrow(error);
}

}  // namespace lull::kernels::cpu
