// Linear layers, embeddings and recurrent cells.
#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "imperative/nn/initializers.h"
#include "imperative/nn/parameter_store.h"
#include "imperative/ops/lookup.h"
#include "lull/convolution.h"
#include "lull/nn.h"

namespace lull::nn {

using namespace internal;

namespace {

CellWeights GetWeights(const Parameters& parameters, int64_t in, int64_t width, int64_t gates) {
  const int64_t rows = (Size(gates) * width).code();
  const Initializer uniform = UniformFor(width);
  return {LayerVariable(parameters, "weight_ih", {rows, in}, uniform),
          LayerVariable(parameters, "weight_hh", {rows, width}, uniform),
          LayerVariable(parameters, "bias_ih", {rows}, uniform),
          LayerVariable(parameters, "bias_hh", {rows}, uniform)};
}

void CheckState(const CellWeights& weights, const Input& x, const Tensor& state, const char* name) {
  if (!state.defined() || ShapeOf(x).rank() == 0) return;
  const Shape expected =
      graph::WithSize(ShapeOf(x), ShapeOf(x).rank() - 1, weights.weight_hh.shape()[1]);
  if (!RequireEqual(ShapeOf(state), expected)) {
    Fail<ShapeError>("x has shape ", ShapeOf(x), ", so the ", name, " state must have shape ",
                     expected, ", but it has ", ShapeOf(state));
  }
}

// A missing state is zeros. They are multiplied all the same, so that the weight gets a gradient
// and its optimizer takes a step, as in PyTorch.
Tensor StateOrZeros(const Tensor& state, const Tensor& x, const CellWeights& weights) {
  if (state.defined()) return state;
  const Shape& shape = ShapeOf(x);
  return zeros(graph::WithSize(shape, shape.rank() - 1, weights.weight_hh.shape()[1]),
               Promote(DTypeOf(x), weights.weight_hh.dtype()));
}

}  // namespace

Linear::Linear(const Parameters& parameters, int64_t in, int64_t out, LinearOptions options,
               Location location) {
  const Call call("nn::Linear", location);
  weight = LayerVariable(parameters, "weight", {out, in}, UniformFor(in));
  if (options.bias) bias = LayerVariable(parameters, "bias", {out}, UniformFor(in));
}

Tensor Linear::operator()(Input x) const { return linear(x, weight, bias); }

Embedding::Embedding(const Parameters& parameters, int64_t count, int64_t width, Storage gradient,
                     Location location)
    : gradient_storage(gradient) {
  const Call call("nn::Embedding", location);
  if (gradient != Storage::dense && gradient != Storage::row_sparse)
    Fail<ValueError>("the gradient must be dense or row_sparse, not ", gradient);
  weight = LayerVariable(parameters, "weight", {count, width}, init::normal(1));
}

// Not take, for which -1, a common mark of padding, would be the last row.
Tensor Embedding::operator()(Input indices) const {
  const Call call("nn::Embedding", indices);
  const Tensor table = weight;
  const Tensor rows = CheckedNumbers(indices.tensor(), ShapeOf(table)[0], "index", "rows");
  if (gradient_storage == Storage::dense || QuantizedOf(NodeOf(table)) != nullptr)
    return TakeChecked(table, rows, 0);
  const bool in_body = graph::tracing.body != 0;
  graph::Detail detail = graph::LookupDetail{in_body};
  const Tensor found = Wrap(graph::Record({.op = Op::kTake,
                                           .inputs = std::array{NodeOf(table), NodeOf(rows)},
                                           .attribute = graph::TakeAxes{},
                                           .detail = &detail}));
  // A body's rows are found by their gradient's tags, and the copy selects each that it looked up.
  return Reshape(in_body ? Apply(Op::kCopy, {NodeOf(found)}) : found,
                 graph::Joined(ShapeOf(rows), {ShapeOf(table)[1]}));
}

LstmCell::LstmCell(const Parameters& parameters, int64_t in, int64_t width, Location location) {
  const Call call("nn::LstmCell", location);
  CellWeights::operator=(GetWeights(parameters, in, width, 4));
}

LstmState LstmCell::operator()(Input x, const LstmState& state) const {
  const Call call("nn::LstmCell", x);
  CheckState(*this, x, state.hidden, "hidden");
  CheckState(*this, x, state.cell, "cell");
  const Tensor from_x = linear(x, weight_ih, bias_ih);
  const Tensor gates =
      from_x + linear(StateOrZeros(state.hidden, x.tensor(), *this), weight_hh, bias_hh);
  const auto [input, forget, candidate, output] = split<4>(gates, -1);
  const Tensor cell = sigmoid(forget) * StateOrZeros(state.cell, x.tensor(), *this) +
                      sigmoid(input) * tanh(candidate);
  return {sigmoid(output) * tanh(cell), cell};
}

GruCell::GruCell(const Parameters& parameters, int64_t in, int64_t width, Location location) {
  const Call call("nn::GruCell", location);
  CellWeights::operator=(GetWeights(parameters, in, width, 3));
}

Tensor GruCell::operator()(Input x, const Tensor& hidden) const {
  const Call call("nn::GruCell", x);
  CheckState(*this, x, hidden, "hidden");
  const Tensor from_x = linear(x, weight_ih, bias_ih);
  const Tensor old = StateOrZeros(hidden, x.tensor(), *this);
  const auto [reset_x, update_x, new_x] = split<3>(from_x, -1);
  const auto [reset_h, update_h, new_h] = split<3>(linear(old, weight_hh, bias_hh), -1);
  const Tensor candidate = tanh(new_x + sigmoid(reset_x + reset_h) * new_h);
  return candidate + sigmoid(update_x + update_h) * (old - candidate);
}

}  // namespace lull::nn
