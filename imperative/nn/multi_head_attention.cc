#include <array>
#include <utility>

#include "imperative/core/record.h"
#include "imperative/nn/initializers.h"
#include "imperative/nn/parameter_store.h"
#include "lull/attention.h"
#include "lull/nn.h"

namespace lull::nn {

using namespace internal;

namespace {

// [..., time, width] as [..., heads, time, width / heads].
Tensor SplitHeads(const Tensor& x, int64_t heads) {
  Dims dims = kernels::ToDims(ShapeOf(x));
  dims.back() /= heads;
  dims.insert(dims.end() - 1, heads);
  return swapaxes(Reshape(x, graph::ToShape(dims)), -3, -2);
}

Tensor JoinHeads(const Tensor& x) { return flatten(swapaxes(x, -3, -2), -2); }

}  // namespace

MultiHeadAttention::MultiHeadAttention(const Parameters& parameters, int64_t width,
                                       int64_t head_count, Location location)
    : heads(head_count) {
  const Call call("nn::MultiHeadAttention", location);
  if (heads <= 0 || width <= 0 || width % heads != 0) {
    Fail<ValueError>("a width of ", width, " does not divide into ", heads, " heads");
  }
  const int64_t rows = (3 * Size(width)).code();
  in_proj_weight = LayerVariable(parameters, "in_proj_weight", {rows, width}, init::glorot());
  in_proj_bias = LayerVariable(parameters, "in_proj_bias", {rows}, init::zeros());
  out_proj_weight = LayerVariable(parameters, "out_proj.weight", {width, width}, UniformFor(width));
  out_proj_bias = LayerVariable(parameters, "out_proj.bias", {width}, init::zeros());
}

Tensor MultiHeadAttention::operator()(Input q, Input k, Input v, AttentionOptions options) const {
  const Call call("nn::MultiHeadAttention", q);
  const int64_t width = in_proj_weight.shape()[1];
  for (const Input* x : {&q, &k, &v}) {
    if (ShapeOf(*x).rank() < 2 || !RequireEqual(ShapeOf(*x)[-1], width)) {
      Fail<ShapeError>("q, k and v must be [..., time, ", width, "], but their shapes are ",
                       ShapeOf(q), ", ", ShapeOf(k), " and ", ShapeOf(v));
    }
  }
  std::array<Tensor, 3> parts;
  if (NodeOf(q) == NodeOf(k) && NodeOf(k) == NodeOf(v)) {
    parts = split<3>(linear(q, in_proj_weight, in_proj_bias), -1);
  } else {
    const auto weights = split<3>(in_proj_weight, 0);
    const auto biases = split<3>(in_proj_bias, 0);
    parts = {linear(q, weights[0], biases[0]), linear(k, weights[1], biases[1]),
             linear(v, weights[2], biases[2])};
  }
  for (Tensor& part : parts) part = SplitHeads(part, heads);
  // Broadcasting would take an example's mask for a head's.
  if (const Tensor& mask = options.mask; mask.defined() && ShapeOf(q).rank() > 2 &&
                                         ShapeOf(mask).rank() == 3 && ShapeOf(mask)[0] != 1) {
    if (ShapeOf(q).rank() != 3 || !RequireEqual(ShapeOf(mask)[0], Size(ShapeOf(q)[0]) * heads)) {
      Fail<ShapeError>(
          "a mask with three axes must be [batch * heads, queries, keys], but its shape is ",
          ShapeOf(mask), "; one for each example is [batch, 1, queries, keys]");
    }
    options.mask = Reshape(mask, {ShapeOf(q)[0], heads, ShapeOf(mask)[1], ShapeOf(mask)[2]});
  }
  return linear(JoinHeads(attention(parts[0], parts[1], parts[2], std::move(options))),
                out_proj_weight, out_proj_bias);
}

}  // namespace lull::nn
