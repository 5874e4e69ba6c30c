// RNN, GRU and LSTM, as a scan for each direction. Their gates are in another order than PyTorch's.
#include <cmath>

#include "absl/strings/ascii.h"
#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

enum class CellKind : uint8_t { kRnn, kGru, kLstm };

// One direction's.
struct Cell {
  Tensor Activated(size_t which, const Tensor& x) const {
    return activations[which](limit < HUGE_VAL ? clip(x, -limit, limit) : x);
  }

  Tensors NextGru(const Tensor& from_x, const Tensor& hidden) const {
    const auto [update_x, reset_x, new_x] = split<3>(from_x, -1);
    const auto from_hidden = [&](const Tensor& x, const Slice& rows) {
      return linear(x, weight[rows], bias[rows]);
    };
    const int64_t width = weight.size(1);
    const Tensors parts =
        split(from_hidden(hidden, {0, (resets_late ? 3 : 2) * width}), resets_late ? 3 : 2, -1);
    const Tensor update = Activated(0, update_x + parts[0]),
                 reset = Activated(0, reset_x + parts[1]);
    const Tensor candidate = Activated(
        1, new_x + (resets_late ? reset * parts[2] : from_hidden(reset * hidden, {2 * width, {}})));
    return {candidate + update * (hidden - candidate)};
  }

  Tensors NextLstm(const Tensor& from_x, const Tensors& states) const {
    const auto [input, output, forget, candidate] =
        split<4>(from_x + linear(states[0], weight, bias), -1);
    const auto gate = [&](const Tensor& sums, int which, const Tensor& cell) {
      return Activated(
          0, peepholes.defined() ? sums + reshape(peepholes, {3, -1})[which] * cell : sums);
    };
    const Tensor cell = gate(forget, 2, states[1]) * states[1] +
                        gate(input, 0, states[1]) * Activated(1, candidate);
    return {gate(output, 1, cell) * activations[2](cell), cell};
  }

  Tensors Next(const Tensor& from_x, const Tensors& states) const {
    if (kind == CellKind::kRnn) return {Activated(0, from_x + linear(states[0], weight, bias))};
    return kind == CellKind::kGru ? NextGru(from_x, states[0]) : NextLstm(from_x, states);
  }

  CellKind kind;
  std::vector<Tensor (*)(Input)> activations;
  double limit;
  bool resets_late;
  Tensor weight, bias, peepholes;
};

std::vector<Cell> CellsOf(Builder& node, CellKind kind, size_t ways) {
  const Names defaults = kind == CellKind::kRnn   ? Names{"tanh"}
                         : kind == CellKind::kGru ? Names{"sigmoid", "tanh"}
                                                  : Names{"sigmoid", "tanh", "tanh"};
  const Names stated = node.Texts("activations");
  if (!stated.empty() && stated.size() < ways * defaults.size())
    node.Refuse("with too few activations");
  if (kind == CellKind::kLstm && node.Flag("input_forget")) node.Refuse("with input_forget");
  node.Ignore({"hidden_size"});
  std::vector<Cell> cells(ways, {kind,
                                 {},
                                 node.Float("clip", HUGE_VAL),
                                 kind == CellKind::kGru && node.Flag("linear_before_reset")});
  for (size_t i = 0; i < ways * defaults.size(); ++i) {
    const std::string name =
        i < stated.size() ? absl::AsciiStrToLower(stated[i]) : defaults[i % defaults.size()];
    if (name != "sigmoid" && name != "tanh" && name != "relu")
      node.Refuse("with the activation " + Quoted(name));
    cells[i / defaults.size()].activations.push_back(name == "sigmoid" ? sigmoid
                                                     : name == "relu"  ? relu
                                                                       : lull::tanh);
  }
  return cells;
}

// The sequence and the states have their time or direction first.
LoopResult RunDirection(Cell cell, const Inputs& x, const Tensor& sequence, Tensors states,
                        int64_t way, bool reverses) {
  cell.weight = x.tensor(2)[way];
  const auto [input_bias, hidden_bias] = split<2>(
      x[3].defined() ? x.tensor(3)[way] : zeros(2 * cell.weight.size(0), sequence.dtype()));
  cell.bias = hidden_bias;
  if (x[7].defined()) cell.peepholes = x.tensor(7)[way];
  for (Tensor& state : states)
    state = state.defined() ? state[way].to(sequence.dtype())
                            : zeros({sequence.size(1), cell.weight.size(1)}, sequence.dtype());
  const Tensor is_within =
      x[4].defined() ? AlongAxis(arange(sequence.size(0)), 0, 3) < AlongAxis(x.tensor(4), 1, 3)
                     : Tensor();
  Tensors items = {linear(is_within.defined() ? where(is_within, sequence, 0) : sequence,
                          x.tensor(1)[way], input_bias)};
  if (is_within.defined()) items.push_back(is_within);
  for (Tensor& all : items) all = reverses ? flip(all, 0) : all;
  const auto advance = [&](const Tensors& own, const Tensors& before) {
    Tensors next = cell.Next(own[0], before);
    if (own.size() == 1) return LoopResult{{next[0]}, next};
    const Tensor output = where(own[1], next[0], 0);
    for (size_t i = 0; i < next.size(); ++i) next[i] = where(own[1], next[i], before[i]);
    return LoopResult{{output}, next};
  };
  LoopResult result = scan(advance, items, states);
  if (reverses) result.outputs[0] = flip(result.outputs[0], 0);
  return result;
}

OpDefinition Recurrence(CellKind kind) {
  const auto build = [kind](Builder& node) -> Action {
    const int direction = node.Choice("direction", {"forward", "reverse", "bidirectional"});
    return [=, cells = CellsOf(node, kind, direction == 2 ? 2 : 1),
            is_batch_first = node.Flag("layout")](const Inputs& x) {
      const auto turned = [&](const Tensor& y) {
        return is_batch_first && y.defined() ? swapaxes(y, 0, 1) : y;
      };
      Tensors states = {turned(x.optional(5))};
      if (kind == CellKind::kLstm) states.push_back(turned(x.optional(6)));
      std::vector<Tensors> all(1 + states.size());
      for (int64_t way = 0; way < std::ssize(cells); ++way) {
        const LoopResult result = RunDirection(cells[way], x, turned(x.tensor(0)), states, way,
                                               direction == 1 || way == 1);
        all[0].push_back(result.outputs[0]);
        for (size_t i = 0; i < states.size(); ++i) all[1 + i].push_back(result.states[i]);
      }
      Values results = {is_batch_first ? Moved(stack(all[0], 1), 2, 0) : stack(all[0], 1)};
      for (size_t i = 1; i < all.size(); ++i) results.emplace_back(turned(stack(all[i])));
      return results;
    };
  };
  return {3, kind == CellKind::kLstm ? 8U : 6U, build};
}

}  // namespace

void AddRecurrentOps(OpTable& ops) {
  ops.insert({
      {"RNN", Recurrence(CellKind::kRnn)},
      {"GRU", Recurrence(CellKind::kGru)},
      {"LSTM", Recurrence(CellKind::kLstm)},
  });
}

}  // namespace lull::onnx::detail
