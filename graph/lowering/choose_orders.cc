// Picks the order in which each result's axes lie in memory. Ops that could share a loop vote
// together, so the choice never costs a fusion.
#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "graph/base/shapes.h"
#include "graph/lowering/lowering.h"
#include "graph/program/fusibility.h"
#include "graph/program/value.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

using kernels::Dims;
// By instruction: axes from the outermost to the innermost, or none for no opinion.
using Opinions = std::vector<Dims>;

// Going against a reader costs a copy, which is a strided read and a write.
constexpr double kStridedReadCost = 1;
constexpr double kCopyCost = 2;
// Keeps the count linear, however many orders a group of ops meets.
constexpr size_t kMaxCandidates = 8;

struct Vote {
  Dims order;
  const Shape* shape;
  double cost;  // Of choosing otherwise.
};

Dims RowMajor(const Program& program, Id id) {
  return kRowMajor.Axes(program.TypeOf(id).shape.rank());
}

// An order, as the other side of a transpose names its axes.
Dims Renamed(Dims order, Order names) {
  for (int64_t& axis : order) axis = names[static_cast<int>(axis)];
  return order;
}

// An axis of size 1 may stand anywhere.
bool SameInMemory(const Dims& a, const Dims& b, const Shape& shape) {
  const auto spans = std::views::filter([&](int64_t axis) { return shape.begin()[axis] != 1; });
  return std::ranges::equal(a | spans, b | spans);
}

// Of a reshape that only adds or drops axes of size 1: the order on its other side. Any other
// reshape needs its elements in row-major order.
Dims AcrossReshape(const Dims& order, const Shape& from, const Shape& to) {
  const auto spanning = [](const Shape& shape) {
    Dims axes;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != 1) axes.push_back(axis);
    }
    return axes;
  };
  const Dims old_axes = spanning(from), new_axes = spanning(to);
  Dims across = kRowMajor.Axes(to.rank());
  const auto is_same_size = [&](int64_t a, int64_t b) { return from.begin()[a] == to.begin()[b]; };
  if (!std::ranges::equal(old_axes, new_axes, is_same_size)) return across;
  if (order.empty()) return order;
  auto place = new_axes.begin();
  for (const int64_t axis : order) {
    const auto found = std::ranges::find(old_axes, axis);
    if (found != old_axes.end()) across[*place++] = new_axes[found - old_axes.begin()];
  }
  return across;
}

// Whether a kernel of its own writes it.
bool ComesFromKernel(const Program& program, Id id) {
  const OpKind kind = program.RulesAt(id).kind;
  return kind == OpKind::kResult ||
         (kind == OpKind::kKernel && HasValue(program.instructions[id].op));
}

const OpRules& WriterOf(const Program& program, Id id) {
  return program.RulesAt(program.RulesAt(id).kind == OpKind::kResult ? program.OperandsOf(id)[0]
                                                                     : id);
}

// These take a kernel and the number of an operand, or a result and kItsResult.
Order OwnOrder(const Program& program, Id kernel, int i) {
  const OpRules& rules = WriterOf(program, kernel);
  return rules.order(rules.op, i, program.TypeOf(kernel).shape.rank());
}

bool Accepts(const Program& program, Id kernel, int i, const Dims& order) {
  const auto accepts = WriterOf(program, kernel).accepts;
  const Type& type = program.TypeOf(i == kItsResult ? kernel : program.OperandsOf(kernel)[i]);
  return accepts != nullptr &&
         accepts(i, type.shape, {{}, type.dtype, StridesIn(type.shape, Order(order))});
}

// Its own order, unless the kernel can take even the opposite.
Dims OpinionOfKernel(const Program& program, Id kernel, int i) {
  const Type& type = program.TypeOf(i == kItsResult ? kernel : program.OperandsOf(kernel)[i]);
  const Dims order = OwnOrder(program, kernel, i).Axes(type.shape.rank());
  return Accepts(program, kernel, i, {order.rbegin(), order.rend()}) ? Dims() : order;
}

bool SpansLoop(const Program& program, Id id, Id operand) {
  return program.TypeOf(operand).shape == DomainOf(program, id);
}

// The order that each value comes in, if every loop follows an operand.
Opinions Offered(const Program& program) {
  Opinions offered(program.size());
  for (Id id = 0; id < program.size(); ++id) {
    const Instruction& instruction = program.instructions[id];
    const std::span<const Id> operands = program.OperandsOf(id);
    Dims& order = offered[id];
    if (RunsInLoop(program, id)) {
      for (const Id operand : operands) {
        if (order.empty() && SpansLoop(program, id, operand)) order = offered[operand];
      }
    } else if (ComesFromKernel(program, id)) {
      order = OpinionOfKernel(program, id, kItsResult);
    } else if (instruction.op == Op::kTranspose) {
      order = Renamed(offered[operands[0]], program.Attr<Order>(id).Inverse());
    } else if (instruction.op == Op::kSlice || instruction.op == Op::kBarrier) {
      order = offered[operands[0]];
    } else if (instruction.op == Op::kReshape) {
      order = AcrossReshape(offered[operands[0]], program.TypeOf(operands[0]).shape,
                            program.TypeOf(id).shape);
    } else if (instruction.op == Op::kInput) {
      order = RowMajor(program, id);
    }
  }
  return offered;
}

// The order in which each value's last reader wants it. Loops want their own, if it is chosen.
Opinions Wanted(const Program& program, std::span<const Order> loop_orders) {
  Opinions wanted(program.size());
  for (const Id output : program.outputs) wanted[output] = RowMajor(program, output);
  for (Id id = program.size() - 1; id >= 0; --id) {
    const Instruction& instruction = program.instructions[id];
    for (int i = 0; i < instruction.operand_count; ++i) {
      const Id operand = program.OperandsOf(id)[i];
      Dims& order = wanted[operand];
      if (!order.empty()) continue;
      if (program.RulesAt(id).kind == OpKind::kKernel) {
        order = OpinionOfKernel(program, id, i);
      } else if (instruction.op == Op::kTranspose) {
        order = Renamed(wanted[id], program.Attr<Order>(id));
      } else if (instruction.op == Op::kBarrier ||
                 (FixedStart(program, id) && !RunsInLoop(program, operand))) {
        order = wanted[id];
      } else if (instruction.op == Op::kReshape) {
        order = AcrossReshape(wanted[id], program.TypeOf(id).shape, program.TypeOf(operand).shape);
      } else if (!loop_orders.empty() && RunsInLoop(program, id) &&
                 SpansLoop(program, id, operand)) {
        order = loop_orders[id].Axes(DomainOf(program, id).rank());
      }
    }
  }
  return wanted;
}

// Row-major wins a tie.
Order Elect(std::span<const Vote> votes, const Shape& domain) {
  std::vector<Dims> candidates = {kRowMajor.Axes(domain.rank())};
  for (const Vote& vote : votes) {
    const auto same = [&](const Dims& order) { return SameInMemory(order, vote.order, domain); };
    if (candidates.size() < kMaxCandidates && std::ranges::none_of(candidates, same)) {
      candidates.push_back(vote.order);
    }
  }
  const auto best = std::ranges::min_element(candidates, {}, [&](const Dims& order) {
    double total = 0;
    for (const auto& [wish, shape, cost] : votes) {
      if (!SameInMemory(order, wish, *shape)) total += cost;
    }
    return total;
  });
  return best == candidates.begin() ? kRowMajor : Order(*best);
}

void ChooseForLoops(const Program& program, std::vector<Order>& orders) {
  const Opinions offered = Offered(program);
  const Opinions wanted = Wanted(program, {});
  const std::vector<Id> leaders = LoopLeaders(program);
  HashMap<Id, std::vector<Vote>> votes;
  for (Id id = 0; id < program.size(); ++id) {
    if (!RunsInLoop(program, id) || DomainOf(program, id).rank() < 2) continue;
    const auto vote = [&](const Dims& order, const Type& type, double cost) {
      if (order.empty()) return;
      votes[leaders[id]].push_back({order, &type.shape, cost * static_cast<double>(type.bytes())});
    };
    vote(wanted[id], program.TypeOf(id), kCopyCost);
    for (const Id operand : program.OperandsOf(id)) {
      if (SpansLoop(program, id, operand) && !ReadsInStep(program, id, operand)) {
        vote(offered[operand], program.TypeOf(operand), kStridedReadCost);
      }
    }
  }
  for (const auto& [leader, cast] : votes) orders[leader] = Elect(cast, DomainOf(program, leader));
  for (Id id = 0; id < program.size(); ++id) orders[id] = orders[leaders[id]];
}

}  // namespace

std::vector<Order> ChooseOrders(const Program& program) {
  std::vector<Order> orders(program.size(), kRowMajor);
  bool varied = false;  // Whether anything has, or asks for, another order.
  for (Id id = 0; id < program.size(); ++id) {
    orders[id] = OwnOrder(program, id, kItsResult);
    varied |= program.instructions[id].op == Op::kTranspose || orders[id] != kRowMajor ||
              OwnOrder(program, id, 0) != kRowMajor;
  }
  if (!varied) return orders;
  ChooseForLoops(program, orders);
  const Opinions wanted = Wanted(program, orders);
  for (Id id = 0; id < program.size(); ++id) {
    if (ComesFromKernel(program, id) && !wanted[id].empty() &&
        Accepts(program, id, kItsResult, wanted[id])) {
      orders[id] = Order(wanted[id]);
    }
  }
  return orders;
}

}  // namespace lull::graph
