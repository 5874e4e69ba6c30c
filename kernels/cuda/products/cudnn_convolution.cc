// A convolution's part as one operation of cuDNN, with the copies that it needs around it.
//
// Its engines want the weights' channels innermost, like the images', and the same padding at both
// ends of an axis, with as many places as fit.
#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cuda/arrays.h"
#include "kernels/cuda/codegen/kernel_text.h"
#include "kernels/cuda/products/convolution.h"
#include "kernels/cuda/products/cudnn_graph.h"

namespace lull::kernels::cuda {
namespace {

using enum ConvolutionKernel::Part;

// An engine may have room for padded copies of the parts, or this much, but not for all the
// patches.
constexpr int64_t kWorkspacePerByte = 4, kMinWorkspaceLimit = int64_t{128} << 20;

struct OperationNames {
  cudnnBackendDescriptorType_t type;
  cudnnBackendAttributeName_t settings, alpha, beta;
  std::array<cudnnBackendAttributeName_t, 3> parts;
};

// By the part that is the result.
constexpr std::array<OperationNames, 3> kOperations = {{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}},
}};

// Each part's sizes, as [count, channels, rows, columns].
std::array<Dims, 3> DimsOf(const ConvolutionKernel& kernel) {
  const auto& [down, across] = kernel.sweep;
  const int64_t outs = kernel.groups * kernel.out_channels;
  return {{{kernel.batch, kernel.groups * kernel.in_channels, down.length, across.length},
           {outs, kernel.in_channels, down.size, across.size},
           {kernel.batch, outs, down.places, across.places}}};
}

// cuDNN counts the groups from the input's channels and the weights'.
CudnnGraph GraphOf(const ConvolutionKernel& kernel, bool tf32) {
  const std::array<Dims, 3> dims = DimsOf(kernel);
  const int64_t bytes =
      (Product(dims[0]) + Product(dims[1]) + Product(dims[2])) * SizeOf(kernel.dtype);
  CudnnGraph graph(kernel.dtype != f32 || tf32,
                   std::max(kWorkspacePerByte * bytes, kMinWorkspaceLimit));

  const auto& [down, across] = kernel.sweep;
  const DType lane = LaneOf(kernel.dtype);
  const CudnnId settings = graph.Describe(
      CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
      {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CudnnType(lane)},
       {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION},
       {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Dims{2}},
       {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, Dims{down.padding, across.padding}},
       {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, Dims{down.padding, across.padding}},
       {CUDNN_ATTR_CONVOLUTION_DILATIONS, Dims{down.dilation, across.dilation}},
       {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, Dims{down.stride, across.stride}}});
  const auto scale = [&](cudnnBackendAttributeName_t name, float value) {
    return lane == f64 ? CudnnAttribute(name, CUDNN_TYPE_DOUBLE, double{value})
                       : CudnnAttribute(name, CUDNN_TYPE_FLOAT, value);
  };
  const OperationNames& names = kOperations[kernel.result];
  std::vector<CudnnAttribute> attributes = {
      {names.settings, settings}, scale(names.alpha, 1), scale(names.beta, 0)};
  for (const auto part : {kInput, kWeights, kOutput}) {
    const Dims& own = dims[part];
    const View view{
        kernel.parts[part], kernel.dtype, {own[1] * own[2] * own[3], 1, own[1] * own[3], own[1]}};
    attributes.emplace_back(
        names.parts[part],
        (part == kernel.result ? graph.Output(own, view) : graph.Input(own, view)).id);
  }
  graph.Operate(names.type, std::move(attributes));
  return graph;
}

// The length that the windows span, padding and all.
int64_t Reach(const SweepAxis& axis) {
  return (axis.places - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1;
}

bool IsSymmetric(const SweepAxis& axis) {
  const int64_t spare = axis.length + 2 * axis.padding - Reach(axis);
  return axis.padding >= 0 && spare >= 0 && spare < axis.stride;
}

// Copies one's input to the other's, so that their first windows agree, with zeros for the rest.
Generated Reframe(const ConvolutionKernel& from, const ConvolutionKernel& to) {
  const Dims dims = DimsOf(to)[kInput];
  return KernelText("reframe")
      .Type("T", WordName(SizeOf(to.dtype)))
      .Pointer("const T", "from", from.parts[kInput])
      .Pointer("T", "to", to.parts[kInput])
      .Numbers("dims", dims)
      .Number("rows", from.sweep.down.length)
      .Number("columns", from.sweep.across.length)
      .Number("top", to.sweep.down.padding - from.sweep.down.padding)
      .Number("side", to.sweep.across.padding - from.sweep.across.padding)
      .Finish(Product(dims), R"(
const i64 pixel = thread / dims[1], line = pixel / dims[3], image = line / dims[2];
if (image >= dims[0]) return;
const i64 y = line % dims[2] + top, x = pixel % dims[3] + side;
const bool inside = y >= 0 && y < rows && x >= 0 && x < columns;
to[thread] = inside ? from[((image * rows + y) * columns + x) * dims[1] + thread % dims[1]] : T(0);)");
}

// Copies a stack of matrices, and transposes each.
void Transpose(const Dims& dims, DType dtype, const Address& from, const Address& to,
               Lowering& out) {
  const Dims swapped = LastTwoSwapped(dims);
  LowerCopy(swapped, Transposed({from, dtype, DenseStrides(dims)}),
            {to, dtype, DenseStrides(swapped)}, out);
}

}  // namespace

bool LowerCudnnConvolution(const ConvolutionKernel& kernel, Lowering& out) {
  Lowering attempt = out;
  ConvolutionKernel inner = kernel;
  const auto move_to_scratch = [&](ConvolutionKernel::Part part) {
    inner.parts[part] = attempt.Scratch(Product(DimsOf(inner)[part]) * SizeOf(kernel.dtype));
  };
  const bool reframes = !IsSymmetric(kernel.sweep.down) || !IsSymmetric(kernel.sweep.across);
  if (reframes) {
    for (SweepAxis* axis : {&inner.sweep.down, &inner.sweep.across}) {
      axis->length = Reach(*axis);
      axis->padding = 0;
    }
    move_to_scratch(kInput);
    if (kernel.result != kInput) attempt.launches.emplace_back(Reframe(kernel, inner));
  }
  const Dims weights = {kernel.groups * kernel.out_channels, kernel.in_channels,
                        kernel.sweep.down.size * kernel.sweep.across.size};
  const bool reorders = weights[1] > 1 && weights[2] > 1;
  if (reorders) move_to_scratch(kWeights);
  if (reorders && kernel.result != kWeights) {
    Transpose(weights, kernel.dtype, kernel.parts[kWeights], inner.parts[kWeights], attempt);
  }

  if (!GraphOf(inner, out.tf32).LowerTo(attempt)) return false;

  if (reframes && kernel.result == kInput) attempt.launches.emplace_back(Reframe(inner, kernel));
  if (reorders && kernel.result == kWeights) {
    Transpose(LastTwoSwapped(weights), kernel.dtype, inner.parts[kWeights], kernel.parts[kWeights],
              attempt);
  }
  out = std::move(attempt);
  return true;
}

}  // namespace lull::kernels::cuda
