// A convolution and its two transposes, which are each other's derivatives.
#include <array>

#include "graph/base/shapes.h"
#include "graph/program/ops/batch.h"
#include "graph/program/ops/tables.h"
#include "graph/program/ops/window.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

using kernels::ConvolutionKernel;
using kernels::View;
using enum ConvolutionKernel::Part;

// The op that computes each part. Its operands are the other two, in this order.
constexpr std::array kOpFor = {Op::kConvolutionInput, Op::kConvolutionWeights, Op::kConvolution};

ConvolutionKernel::Part ResultPart(Op op) {
  return op == kOpFor[kInput] ? kInput : op == kOpFor[kWeights] ? kWeights : kOutput;
}

// The three parts, from an op's result and its two operands.
template <class T>
std::array<T, 3> Parts(Op op, const T& result, const T& first, const T& second) {
  if (ResultPart(op) == kInput) return {result, first, second};
  if (ResultPart(op) == kWeights) return {first, result, second};
  return {first, second, result};
}

Value PullConvolution(Value y, Value cotangent, int i) {
  const Op op = y.instruction().op;
  const auto [input, weights, output] = Parts(op, cotangent, y[0], y[1]);
  const int wanted = i < ResultPart(op) ? i : i + 1;
  return Emit(kOpFor[wanted], {y[i].shape(), kernels::LaneOf(y.dtype())},
              {wanted == kInput ? weights : input, wanted == kOutput ? weights : output},
              y.attribute());
}

// An image reaches only its own results.
Value ConvolutionReaches(Value y, Value flags, int i) {
  const int weights = Parts(y.op(), kItsResult, 0, 1)[kWeights];
  if (weights == kItsResult || weights == i) return {};
  return AnyTo(flags, WithSize(ToShape(kernels::Dims(y.shape().rank(), 1)), 0, y.shape()[0]));
}

// With shared weights the batch is more images, and otherwise more groups.
Value BatchConvolution(const Batch& x) {
  const int weights = Parts(x.y.op(), kItsResult, 0, 1)[kWeights];
  const bool shared = weights != kItsResult && !x.Varies(weights);
  const auto axis_of = [&](int i) { return shared || i == weights ? 0 : 1; };
  const auto folded = [&](int i) {
    return shared && i == weights ? x[i] : Fold(x.Spread(i), axis_of(i));
  };
  return x.RepeatFolded({folded(0), folded(1)}, axis_of(kItsResult));
}

Order OrderOf(Op op, int i, int rank) {
  return Parts(op, kItsResult, 0, 1)[kWeights] == i ? kRowMajor : ChannelsLast(rank);
}

auto DescribeConvolution(Value y, Views x, const View& out) {
  const Op op = y.instruction().op;
  const auto [input, weights, output] = Parts(op, y.shape(), y[0].shape(), y[1].shape());
  const auto steps = y.Attr<ConvolutionSteps>();
  kernels::Sweep sweep;
  for (int axis = 2; axis < input.rank(); ++axis) {
    const auto [stride, padding, dilation] = steps.axes[axis - 2];
    sweep.push_back({{weights[axis], stride, padding, dilation}, input[axis], output[axis]});
  }
  const int64_t groups = input[1] / weights[1];
  return ConvolutionKernel{.result = ResultPart(op),
                           .dtype = y.dtype(),
                           .batch = input[0],
                           .groups = groups,
                           .in_channels = weights[1],
                           .out_channels = weights[0] / groups,
                           .sweep = sweep,
                           .parts = Parts(op, out.address, x[0]->address, x[1]->address),
                           .types = Parts(op, y.dtype(), y[0].dtype(), y[1].dtype()),
                           .tf32 = steps.tf32 != 0};
}

bool FitsConvolution(Value y) {
  const auto [input, weights, output] = Parts(y.op(), y.shape(), y[0].shape(), y[1].shape());
  return input.rank() >= 4 && weights.rank() == input.rank() && output.rank() == input.rank() &&
         input[0] == output[0] && weights[0] == output[1] &&
         (weights[1] == 0 || input[1] % weights[1] == 0);
}

constexpr OpRules Convolution(Op op, const char* name) {
  return {.op = op,
          .name = name,
          .kind = OpKind::kKernel,
          .attribute = kAttribute<ConvolutionSteps>,
          .is_pure = Always,
          .is_batchable = Always,
          .worth_keeping = true,
          .zero_without_terms = true,
          .fits = FitsConvolution,
          .pullback = PullConvolution,
          .reaches = ConvolutionReaches,
          .batch = BatchConvolution,
          .order = OrderOf,
          .kernel = kKernel<DescribeConvolution>};
}

constexpr auto kConvolutionOps = std::to_array<OpRules>({
    Convolution(Op::kConvolution, "convolution"),
    Convolution(Op::kConvolutionInput, "convolution_input"),
    Convolution(Op::kConvolutionWeights, "convolution_weights"),
});

}  // namespace

std::span<const OpRules> ConvolutionOps() { return kConvolutionOps; }

}  // namespace lull::graph
