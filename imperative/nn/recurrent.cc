// Recurrent cells, and the layers that run them over whole sequences.
#include <string>
#include <utility>

#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "imperative/nn/initializers.h"
#include "imperative/nn/parameter_store.h"
#include "imperative/ops/lookup.h"
#include "lull/control_flow.h"
#include "lull/nn.h"

namespace lull::nn {

using namespace internal;

namespace {

constexpr int64_t kLstmGates = 4, kGruGates = 3;

CellWeights GetCell(const Parameters& parameters, int64_t in, int64_t width, int64_t gates,
                    const std::string& suffix = "", bool has_bias = true) {
  const int64_t rows = (Size(gates) * width).code();
  const auto get = [&](const char* name, const Shape& shape) {
    return LayerVariable(parameters, name + suffix, shape, UniformFor(width));
  };
  return {get("weight_ih", {rows, in}), get("weight_hh", {rows, width}),
          has_bias ? get("bias_ih", {rows}) : Variable(),
          has_bias ? get("bias_hh", {rows}) : Variable()};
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

// From the input's projection and the states to the next states. The hidden one is the first.
using Transition = Tensors (*)(const CellWeights&, const Tensor& from_x, const Tensors& states);

Tensors LstmTransition(const CellWeights& weights, const Tensor& from_x, const Tensors& states) {
  const Tensor gates = from_x + linear(states[0], weights.weight_hh, weights.bias_hh);
  const auto [input, forget, candidate, output] = split<kLstmGates>(gates, -1);
  const Tensor cell = sigmoid(forget) * states[1] + sigmoid(input) * tanh(candidate);
  return {sigmoid(output) * tanh(cell), cell};
}

Tensors GruTransition(const CellWeights& weights, const Tensor& from_x, const Tensors& states) {
  const auto [reset_x, update_x, new_x] = split<kGruGates>(from_x, -1);
  const auto [reset_h, update_h, new_h] =
      split<kGruGates>(linear(states[0], weights.weight_hh, weights.bias_hh), -1);
  const Tensor candidate = tanh(new_x + sigmoid(reset_x + reset_h) * new_h);
  return {candidate + sigmoid(update_x + update_h) * (states[0] - candidate)};
}

RecurrentWeights GetStack(const Parameters& parameters, int64_t in, int64_t width, int64_t gates,
                          RecurrentOptions options) {
  if (options.layers < 1) Fail<ValueError>("layers must be at least 1, but is ", options.layers);
  if (!(options.dropout >= 0 && options.dropout <= 1))
    Fail<ValueError>("dropout must lie in [0, 1], but is ", options.dropout);
  const int ways = options.bidirectional ? 2 : 1;
  RecurrentWeights stack{.options = options};
  for (int layer = 0; layer < options.layers; ++layer, in = ways * width) {
    for (int way = 0; way < ways; ++way) {
      const std::string suffix = graph::Text("_l", layer, way == 0 ? "" : "_reverse");
      stack.cells.push_back(GetCell(parameters, in, width, gates, suffix, options.bias));
    }
  }
  return stack;
}

// x is [time, ..., in], and the flags, if any, are [time, batch, 1].
LoopResult RunCell(const CellWeights& cell, Transition transition, const Tensor& x,
                   const Tensor& is_within, Tensors states, bool reverse) {
  const auto directed = [&](const Tensor& all) { return reverse ? flip(all, 0) : all; };
  Tensors sequences = {directed(linear(x, cell.weight_ih, cell.bias_ih))};
  if (is_within.defined()) sequences.push_back(directed(is_within));
  for (Tensor& state : states) state = Cast(state, Promote(DTypeOf(state), DTypeOf(sequences[0])));
  const auto advance = [&](const Tensors& items, const Tensors& before) {
    Tensors next = transition(cell, items[0], before);
    if (!is_within.defined()) return LoopResult{{next[0]}, next};
    const Tensor output = where(items[1], next[0], 0);
    for (size_t i = 0; i < next.size(); ++i) next[i] = where(items[1], next[i], before[i]);
    return LoopResult{{output}, next};
  };
  LoopResult result = scan(advance, sequences, states);
  result.outputs[0] = directed(result.outputs[0]);
  return result;
}

Tensor TimesWithin(const Tensor& lengths, const Shape& x) {
  if (!lengths.defined()) return {};
  if (x.rank() != 3 || !RequireEqual(ShapeOf(lengths), {x[1]}))
    Fail<ShapeError>("the lengths must be [batch], but their shape is ", ShapeOf(lengths));
  return IotaAlong(x, 0, i64) < expand_dims(CheckedLengths(lengths, x[0]), 1);
}

LoopResult RunStack(const RecurrentWeights& weights, Transition transition, const Input& given,
                    Tensors states, const SequenceOptions& sequences) {
  const auto& [cells, options] = weights;
  const int rank = ShapeOf(given).rank();
  if (rank != 2 && rank != 3)
    Fail<ShapeError>("x needs time, any batch, and features, but its shape is ", ShapeOf(given));
  const auto time_first = [&, swaps = options.batch_first && rank == 3](const Tensor& x) {
    return swaps ? swapaxes(x, 0, 1) : x;
  };
  Tensor x = time_first(given.tensor());
  const Tensor is_within = TimesWithin(sequences.lengths, ShapeOf(x));
  if (is_within.defined()) x = where(is_within, x, 0);
  const Shape expected = graph::WithSize(graph::WithSize(ShapeOf(x), 0, std::ssize(cells)),
                                         rank - 1, cells[0].weight_hh.shape()[1]);
  for (Tensor& state : states) {
    if (!state.defined()) state = zeros(expected, Promote(DTypeOf(x), cells[0].weight_hh.dtype()));
    if (!RequireEqual(ShapeOf(state), expected))
      Fail<ShapeError>("a state must have shape ", expected, ", but it has ", ShapeOf(state));
  }
  std::vector<Tensors> finals(states.size());
  for (size_t i = 0; i < cells.size();) {
    if (i > 0 && sequences.training) x = dropout(x, options.dropout);
    Tensors outputs;
    for (int way = 0; way < (options.bidirectional ? 2 : 1); ++way, ++i) {
      Tensors own = states;
      for (Tensor& state : own) state = state[i];
      const LoopResult result = RunCell(cells[i], transition, x, is_within, own, way == 1);
      outputs.push_back(result.outputs[0]);
      for (size_t j = 0; j < states.size(); ++j) finals[j].push_back(result.states[j]);
    }
    x = outputs.size() == 1 ? outputs[0] : concat(outputs, -1);
  }
  for (size_t j = 0; j < states.size(); ++j) states[j] = stack(finals[j]);
  return {{time_first(x)}, std::move(states)};
}

}  // namespace

LstmCell::LstmCell(const Parameters& parameters, int64_t in, int64_t width, Location location) {
  const Call call("nn::LstmCell", location);
  CellWeights::operator=(GetCell(parameters, in, width, kLstmGates));
}

LstmState LstmCell::operator()(Input x, const LstmState& state) const {
  const Call call("nn::LstmCell", x);
  CheckState(*this, x, state.hidden, "hidden");
  CheckState(*this, x, state.cell, "cell");
  const Tensor from_x = linear(x, weight_ih, bias_ih);
  Tensors next = LstmTransition(
      *this, from_x,
      {StateOrZeros(state.hidden, x.tensor(), *this), StateOrZeros(state.cell, x.tensor(), *this)});
  return {std::move(next[0]), std::move(next[1])};
}

GruCell::GruCell(const Parameters& parameters, int64_t in, int64_t width, Location location) {
  const Call call("nn::GruCell", location);
  CellWeights::operator=(GetCell(parameters, in, width, kGruGates));
}

Tensor GruCell::operator()(Input x, const Tensor& hidden) const {
  const Call call("nn::GruCell", x);
  CheckState(*this, x, hidden, "hidden");
  const Tensor from_x = linear(x, weight_ih, bias_ih);
  return GruTransition(*this, from_x, {StateOrZeros(hidden, x.tensor(), *this)})[0];
}

Lstm::Lstm(const Parameters& parameters, int64_t in, int64_t width, RecurrentOptions stacking,
           Location location) {
  const Call call("nn::Lstm", location);
  RecurrentWeights::operator=(GetStack(parameters, in, width, kLstmGates, stacking));
}

RecurrentResult<LstmState> Lstm::operator()(Input x, const LstmState& state,
                                            const SequenceOptions& sequences) const {
  const Call call("nn::Lstm", x);
  const LoopResult all = RunStack(*this, LstmTransition, x, {state.hidden, state.cell}, sequences);
  return {all.outputs[0], {all.states[0], all.states[1]}};
}

Gru::Gru(const Parameters& parameters, int64_t in, int64_t width, RecurrentOptions stacking,
         Location location) {
  const Call call("nn::Gru", location);
  RecurrentWeights::operator=(GetStack(parameters, in, width, kGruGates, stacking));
}

RecurrentResult<Tensor> Gru::operator()(Input x, const Tensor& hidden,
                                        const SequenceOptions& sequences) const {
  const Call call("nn::Gru", x);
  const LoopResult all = RunStack(*this, GruTransition, x, {hidden}, sequences);
  return {all.outputs[0], all.states[0]};
}

}  // namespace lull::nn
