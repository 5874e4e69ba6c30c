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
#include "kernels/ir/contraction.h"

namespace lull::kernels::cuda {
namespace {

using enum ConvolutionKernel::Part;

// An engine may have room for padded copies of the parts, or this much, but not for all the
// patches.
constexpr int64_t kWorkspacePerByte = 4, kMinWorkspaceLimit = int64_t{128} << 20;

constexpr size_t kMaxCudnnAxes = 3;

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

Dims Along(const Sweep& sweep, int64_t SweepAxis::*field) {
  Dims numbers;
  for (const SweepAxis& axis : sweep) numbers.push_back(axis.*field);
  return numbers;
}

// The strides of an array of [count, channels, axes...] whose channels are innermost.
Dims ChannelsLastStrides(Dims dims) {
  std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
  Dims strides = DenseStrides(dims);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return strides;
}

// cuDNN counts the groups from the input's channels and the weights'.
CudnnGraph GraphOf(const ConvolutionKernel& kernel, bool tf32) {
  const std::array<Dims, 3> dims = DimsOf(kernel);
  const int64_t bytes =
      (Product(dims[0]) + Product(dims[1]) + Product(dims[2])) * SizeOf(kernel.dtype);
  CudnnGraph graph(kernel.dtype != f32 || tf32,
                   std::max(kWorkspacePerByte * bytes, kMinWorkspaceLimit));

  const Sweep& sweep = kernel.sweep;
  const DType lane = LaneOf(kernel.dtype);
  const CudnnId settings = graph.Describe(
      CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
      {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CudnnType(lane)},
       {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION},
       {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Dims{std::ssize(sweep)}},
       {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, Along(sweep, &SweepAxis::padding)},
       {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, Along(sweep, &SweepAxis::padding)},
       {CUDNN_ATTR_CONVOLUTION_DILATIONS, Along(sweep, &SweepAxis::dilation)},
       {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, Along(sweep, &SweepAxis::stride)}});
  const auto scale = [&](cudnnBackendAttributeName_t name, float value) {
    return lane == f64 ? CudnnAttribute(name, CUDNN_TYPE_DOUBLE, double{value})
                       : CudnnAttribute(name, CUDNN_TYPE_FLOAT, value);
  };
  const OperationNames& names = kOperations[kernel.result];
  std::vector<CudnnAttribute> attributes = {
      {names.settings, settings}, scale(names.alpha, 1), scale(names.beta, 0)};
  for (const auto part : {kInput, kWeights, kOutput}) {
    const Dims& own = dims[part];
    const View view{kernel.parts[part], kernel.dtype, ChannelsLastStrides(own)};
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
  Dims shifts = Along(to.sweep, &SweepAxis::padding);
  for (size_t axis = 0; axis < shifts.size(); ++axis) shifts[axis] -= from.sweep[axis].padding;
  return KernelText("reframe")
      .Type("T", WordName(SizeOf(to.dtype)))
      .Constant("kAxes", std::ssize(shifts))
      .Pointer("const T", "from", from.parts[kInput])
      .Pointer("T", "to", to.parts[kInput])
      .Numbers("dims", dims)
      .Numbers("lengths", Along(from.sweep, &SweepAxis::length))
      .Numbers("shifts", shifts)
      .Finish(Product(dims), R"(
i64 rest = thread / dims[1], offset = thread % dims[1], stride = dims[1];
bool inside = true;
for (int axis = kAxes - 1; axis >= 0; --axis) {
  const i64 at = rest % dims[2 + axis] + shifts[axis];
  inside = inside && at >= 0 && at < lengths[axis];
  offset += at * stride;
  stride *= lengths[axis];
  rest /= dims[2 + axis];
}
if (rest < dims[0]) to[thread] = inside ? from[rest * stride + offset] : T(0);)");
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
  if (kernel.sweep.size() > kMaxCudnnAxes) return false;
  Lowering attempt = out;
  ConvolutionKernel inner = kernel;
  const auto move_to_scratch = [&](ConvolutionKernel::Part part) {
    inner.parts[part] = attempt.Scratch(Product(DimsOf(inner)[part]) * SizeOf(kernel.dtype));
  };
  const bool reframes = !std::ranges::all_of(kernel.sweep, IsSymmetric);
  if (reframes) {
    for (SweepAxis& axis : inner.sweep) {
      axis.length = Reach(axis);
      axis.padding = 0;
    }
    move_to_scratch(kInput);
    if (kernel.result != kInput) attempt.launches.emplace_back(Reframe(kernel, inner));
  }
  const Dims weights = {kernel.groups * kernel.out_channels, kernel.in_channels,
                        TapsOf(kernel.sweep)};
  const bool reorders = weights[1] > 1 && weights[2] > 1;
  if (reorders) move_to_scratch(kWeights);
  if (reorders && kernel.result != kWeights) {
    Transpose(weights, kernel.dtype, kernel.parts[kWeights], inner.parts[kWeights], attempt);
  }

  if (!GraphOf(inner, out.tf32 || kernel.tf32).LowerTo(attempt)) return false;

  if (reframes && kernel.result == kInput) attempt.launches.emplace_back(Reframe(inner, kernel));
  if (reorders && kernel.result == kWeights) {
    Transpose(LastTwoSwapped(weights), kernel.dtype, inner.parts[kWeights], kernel.parts[kWeights],
              attempt);
  }
  out = std::move(attempt);
  return true;
}

}  // namespace lull::kernels::cuda
