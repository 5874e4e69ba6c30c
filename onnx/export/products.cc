// Matrix products, convolutions, pools and attention.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "onnx/export/primitives.h"

namespace lull::onnx::detail {
namespace {

// ONNX's products have one type throughout.
Wire FactorOf(const Primitive& x, size_t i) {
  const bool stays = x.op.dtype == f16 && x[0].dtype == f16 && x[1].dtype == f16;
  return x[i].To(stays ? f16 : LaneOf(x.op.dtype));
}

Wire Turned(Wire matrices, size_t rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[rank - 1], order[rank - 2]);
  return Emit("Transpose", {matrices}, {ListAttribute("perm", order)});
}

Wire MatrixProduct(const Primitive& x) {
  const Wire b = FactorOf(x, 1);
  return Emit("MatMul",
              {FactorOf(x, 0),
               x.attribute("transposes_b") != 0 ? Turned(b, x.operand(1).shape.size()) : b});
}

EncodedAttributes SlidingOf(const Primitive& x, int64_t groups, const Ints& after) {
  Ints pads = x.op.attributes.at("padding");
  pads.insert(pads.end(), after.begin(), after.end());
  return {IntAttribute("group", groups), ListAttribute("strides", x.op.attributes.at("stride")),
          ListAttribute("dilations", x.op.attributes.at("dilation")), ListAttribute("pads", pads)};
}

int64_t GroupsOf(TracedSize channels, const TraceView::Op& weight) {
  return Fixed(channels) / std::max<int64_t>(Fixed(weight.shape[1]), 1);
}

Wire Convolved(const Primitive& x) {
  return Emit(
      "Conv", {FactorOf(x, 0), FactorOf(x, 1)},
      SlidingOf(x, GroupsOf(x.operand(0).shape[1], x.operand(1)), x.op.attributes.at("padding")));
}

Wire ConvolvedBack(const Primitive& x) {
  Ints extra(x.op.shape.size() - 2);
  for (size_t i = 0; i < extra.size(); ++i) {
    const auto own = [&](const char* name) { return x.op.attributes.at(name)[i]; };
    extra[i] = Fixed(x.op.shape[i + 2]) - 1 + 2 * own("padding") -
               (Fixed(x.operand(1).shape[i + 2]) - 1) * own("stride") -
               (Fixed(x.operand(0).shape[i + 2]) - 1) * own("dilation");
  }
  // Runtimes take only an extra below the stride. Any other cuts less, and then adds zeros.
  const Ints& before = x.op.attributes.at("padding");
  Ints after = before, zeros(2 * x.op.shape.size());
  for (size_t i = 0; i < extra.size(); ++i) {
    if (extra[i] < x.op.attributes.at("stride")[i]) continue;
    after[i] = std::max<int64_t>(before[i] - extra[i], 0);
    zeros[x.op.shape.size() + i + 2] = std::exchange(extra[i], 0) - (before[i] - after[i]);
  }
  EncodedAttributes attributes = SlidingOf(x, GroupsOf(x.op.shape[1], x.operand(0)), after);
  attributes.push_back(ListAttribute("output_padding", extra));
  const Wire sums = Emit("ConvTranspose", {FactorOf(x, 1), FactorOf(x, 0)}, attributes);
  return std::ranges::max(zeros) == 0 ? sums : Emit("Pad", {sums, x.graph.List(zeros)});
}

// An adaptive pool has no size.
Wire Pooled(const Primitive& x, bool is_max) {
  Ints sizes = x.op.attributes.at("size"), strides = x.op.attributes.at("stride"),
       pads = x.op.attributes.at("padding");
  for (size_t i = 0; i < 2; ++i) {
    const int64_t length = Fixed(x.operand(0).shape[i + 2]), count = Fixed(x.op.shape[i + 2]);
    if (sizes[i] == 0 && (count == 0 || length % count != 0))
      Fail<ValueError>("its windows differ in size");
    if (sizes[i] == 0) sizes[i] = strides[i] = length / count;
    pads.push_back(std::max<int64_t>((count - 1) * strides[i] + sizes[i] - length - pads[i], 0));
  }
  EncodedAttributes attributes = {ListAttribute("kernel_shape", sizes),
                                  ListAttribute("strides", strides), ListAttribute("pads", pads)};
  if (is_max) return Emit("MaxPool", {x[0].To(IsFloat(x[0].dtype) ? x[0].dtype : f64)}, attributes);
  attributes.push_back(IntAttribute("count_include_pad", 1));
  return Emit("AveragePool", {x[0]}, attributes) *
         x[0].Like(static_cast<double>(sizes[0] * sizes[1]));
}

// What is added to the scores, if anything.
std::optional<Wire> BiasOf(const Primitive& x, Wire scores) {
  const Wire zero = scores.Like(0), hidden = scores.Like(-HUGE_VAL);
  std::optional<Wire> bias;
  if (x.attribute("masked") != 0)
    bias = x[3].dtype == boolean ? Choose(x[3], zero, hidden) : x[3].To(scores.dtype);
  if (x.attribute("causal") == 0) return bias;
  const TracedSize queries = x.operand(0).shape.end()[-2], keys = x.operand(1).shape.end()[-2];
  // How far each key lies after its query.
  const Wire lead = x.Counting(keys) - x.ReshapedTo(x.Counting(queries), {queries, {1}}) -
                    (x.Size(keys) - x.Size(queries));
  bias = Choose(lead < lead.Like(1), bias.value_or(zero), hidden);
  const int64_t window = x.attribute("window");
  return window > 0 ? Choose(x.graph.List({-window}) < lead, *bias, hidden) : bias;
}

// Its operands are q, k, v, the mask and the scale.
Wire Attended(const Primitive& x) {
  if (x.attribute("drops") != 0) Fail<ValueError>("it has dropout");
  const size_t rank = x.op.shape.size();
  const TracedSize heads = x.op.shape[rank - 3], key_heads = x.operand(1).shape[rank - 3];
  const auto for_each_head = [&](size_t i) {
    const Wire all = FactorOf(x, i);
    if (heads.formula >= 0 || heads.number == key_heads.number) return all;
    return Emit("Gather",
                {all, x.Counting(heads) / x.graph.List({heads.number / Fixed(key_heads)})},
                {IntAttribute("axis", -3)});
  };
  const Wire q = FactorOf(x, 0),
             scores = Emit("MatMul", {q, Turned(for_each_head(1), rank)}) * x[4].To(q.dtype);
  const std::optional<Wire> bias = BiasOf(x, scores);
  const Wire y =
      Emit("MatMul", {Emit("Softmax", {bias ? scores + *bias : scores}), for_each_head(2)});
  if (!bias) return y;
  // A row that sees no key gives zeros. The sum gives a mask with no axes one.
  const Wire peak = Emit("ReduceMax", {*bias + x.graph.List({0}).To(y.dtype), x.graph.List({-1})});
  return Choose(IsEqual(peak, y.Like(-HUGE_VAL)), y.Like(0), y);
}

}  // namespace

void AddProductRules(ExportRules& rules) {
  rules.insert({
      {"matmul", MatrixProduct},
      {"convolution", Convolved},
      {"convolution_input", ConvolvedBack},
      {"max_pool", [](const Primitive& x) { return Pooled(x, /*is_max=*/true); }},
      {"sum_pool", [](const Primitive& x) { return Pooled(x, /*is_max=*/false); }},
      {"attention", Attended},
  });
}

}  // namespace lull::onnx::detail
