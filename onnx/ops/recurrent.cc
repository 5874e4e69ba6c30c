// RNN, GRU and LSTM, as a scan. Their gates are in another order than PyTorch's.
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

// Gives the cell one direction's weights, and returns its projection of the sequence.
Tensor Project(Cell& cell, const Inputs& x, const Tensor& sequence, int64_t way) {
  cell.weight = x.tensor(2)[way];
  const auto [input_bias, hidden_bias] = split<2>(
      x[3].defined() ? x.tensor(3)[way] : zeros(2 * cell.weight.size(0), sequence.dtype()));
  cell.bias = hidden_bias;
  if (x[7].defined()) cell.peepholes = x.tensor(7)[way];
  return linear(sequence, x.tensor(1)[way], input_bias);
}

// The sequence and the states have their time or direction first, and the results follow the
// directions. One scan takes both, so that each can have a core to itself.
LoopResult RunDirections(std::vector<Cell> cells, const Inputs& x, Tensor sequence,
                         const Tensors& initial, bool last_reverses) {
  const int64_t ways = std::ssize(cells), count = std::ssize(initial);
  const auto directed = [&](const Tensor& all, int64_t way) {
    return last_reverses && way + 1 == ways ? flip(all, 0) : all;
  };
  const Tensor is_within =
      x[4].defined() ? AlongAxis(arange(sequence.size(0)), 0, 3) < AlongAxis(x.tensor(4), 1, 3)
                     : Tensor();
  if (is_within.defined()) sequence = where(is_within, sequence, 0);
  Tensors items, states;
  for (int64_t way = 0; way < ways; ++way) {
    items.push_back(directed(Project(cells[way], x, sequence, way), way));
    const Shape shape{sequence.size(1), cells[way].weight.size(1)};
    for (const Tensor& state : initial)
      states.push_back(state.defined() ? state[way].to(sequence.dtype())
                                       : zeros(shape, sequence.dtype()));
  }
  for (int64_t way = 0; way < ways && is_within.defined(); ++way)
    items.push_back(directed(is_within, way));
  const auto advance = [&](const Tensors& own, const Tensors& all) {
    LoopResult step;
    for (int64_t way = 0; way < ways; ++way) {
      const Tensors before(all.begin() + way * count, all.begin() + (way + 1) * count);
      const Tensors next = cells[way].Next(own[way], before);
      const auto within = [&](const Tensor& value, const Operand& otherwise) {
        return is_within.defined() ? where(own[ways + way], value, otherwise) : value;
      };
      step.outputs.push_back(within(next[0], 0));
      for (int64_t i = 0; i < count; ++i) step.states.push_back(within(next[i], before[i]));
    }
    return step;
  };
  LoopResult result = scan(advance, items, states);
  result.outputs.back() = directed(result.outputs.back(), ways - 1);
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
      const LoopResult all = RunDirections(cells, x, turned(x.tensor(0)), states, direction != 0);
      const Tensor outputs = stack(all.outputs, 1);
      Values results = {is_batch_first ? Moved(outputs, 2, 0) : outputs};
      for (size_t i = 0; i < states.size(); ++i) {
        Tensors finals;
        for (size_t at = i; at < all.states.size(); at += states.size())
          finals.push_back(all.states[at]);
        results.emplace_back(turned(stack(finals)));
      }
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
