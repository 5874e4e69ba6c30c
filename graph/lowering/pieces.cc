#include "graph/lowering/pieces.h"

#include <algorithm>
#include <utility>

#include "graph/program/fusibility.h"

namespace lull::graph {
namespace {

using kernels::View;

// A roll has no kernel of its own, whatever its size.
bool MovesPieces(const Program& program, Id id) {
  const Instruction& instruction = program.instructions[id];
  if (instruction.op == Op::kRoll) return true;
  const bool suits =
      (instruction.op == Op::kPad && program.Attr<Strided>(id).step == 1) ||
      (instruction.op == Op::kConcat && std::cmp_less_equal(instruction.operand_count, kMaxPieces));
  return suits && MovesInLoop(program.TypeOf(id).shape);
}

// Whether it is a view after which each index still runs along one axis, and that is no larger than
// its operand.
bool KeepsPieces(const Program& program, Id id) {
  const Op op = program.instructions[id].op;
  return op == Op::kSlice || op == Op::kTranspose || OnlyChangesUnitAxes(program, id);
}

// A distance along an axis: a number, plus or minus an argument.
struct Distance {
  int64_t fixed = 0;
  int32_t argument = kNone;
  int64_t sign = 1;
};

Distance ArgumentOf(Value y, int64_t sign) {
  if (const auto bits = y.program().ConstantOf(y.id())) return {sign * static_cast<int64_t>(*bits)};
  return {0, y.instruction().argument, sign};
}

// What was at i comes to lie at i + distance.
void Move(View& view, int axis, Distance distance) {
  const int64_t bytes = view.strides[axis] * kernels::SizeOf(view.dtype);
  view.address.offset -= distance.fixed * bytes;
  if (distance.argument != kNone && bytes != 0)
    view.address.terms.push_back({distance.argument, -distance.sign * bytes});
}

// Appends an operand's pieces, moved. With a length, they count only where the operand lies.
void Place(Pieces operand, int axis, Distance distance, std::optional<int64_t> length,
           Pieces& all) {
  for (Piece& piece : operand) {
    if (length) {
      kernels::Dims strides(piece.view.strides.size());
      strides[axis] = 1;
      piece.bounds.push_back({{{}, i64, strides}, *length});
    }
    Move(piece.view, axis, distance);
    for (Piece::Bound& bound : piece.bounds) Move(bound.index, axis, distance);
    all.push_back(std::move(piece));
  }
}

Pieces PiecesOfPad(Value y, Pieces values, Piece fill) {
  const int axis = y.Attr<Strided>().axis;
  fill.view.strides.assign(y.shape().rank(), 0);
  // The pads of several axes share their fill.
  if (values.back().view == fill.view) values.pop_back();
  Pieces all;
  Place(std::move(values), axis, ArgumentOf(y, 1), y[0].shape()[axis], all);
  all.push_back(std::move(fill));
  return all;
}

Pieces PiecesOfRoll(Value y, const Pieces& values) {
  const auto [axis, reverse] = y.Attr<Directed>();
  const int64_t length = y.shape()[axis];
  Distance distance = ArgumentOf(y, reverse ? -1 : 1);
  Pieces all;
  Place(values, axis, distance, length, all);
  distance.fixed += reverse ? length : -length;
  Place(values, axis, distance, std::nullopt, all);
  return all;
}

Pieces PiecesOfConcat(Value y, std::span<Pieces> parts) {
  const int axis = y.Attr<Axis>().axis;
  Pieces all;
  int64_t start = 0;
  for (int i = 0; i < std::ssize(parts); ++i) {
    const int64_t length = y[i].shape()[axis];
    if (length == 0) continue;
    const bool is_last = start + length == y.shape()[axis];
    Place(std::move(parts[i]), axis, {start}, is_last ? std::nullopt : std::optional(length), all);
    start += length;
  }
  return all;
}

Pieces PiecesOfView(Value y, Pieces pieces) {
  const auto apply = RulesOf(y.op()).view;
  for (Piece& piece : pieces) {
    if (!apply(y, piece.view)) return {};
    for (Piece::Bound& bound : piece.bounds) {
      if (!apply(y, bound.index)) return {};
      // An axis of size 1 may get any stride, and a concat may make it longer.
      for (int axis = 0; axis < y.shape().rank(); ++axis) {
        if (y.shape()[axis] == 1) bound.index.strides[axis] = 0;
      }
    }
  }
  return pieces;
}

}  // namespace

std::vector<PiecePlan> PlanPieces(const Program& program) {
  Id first = 0;
  while (first < program.size() && !MovesPieces(program, first)) ++first;
  if (first == program.size()) return {};
  std::vector<PiecePlan> plans(program.size(), {.passes_on = true});
  for (const Id output : program.outputs) plans[output].passes_on = !MovesPieces(program, output);
  for (Id id = program.size() - 1; id >= first; --id) {
    PiecePlan& plan = plans[id];
    // A concat's own kernel is the faster way to write it.
    plan.has_pieces =
        MovesPieces(program, id) && (plan.passes_on || program.instructions[id].op != Op::kConcat);
    for (const Id operand : program.OperandsOf(id)) {
      const bool in_loop = RunsInLoop(program, id) && !IsTableOf(program, id, operand);
      if (in_loop) plans[operand].first_loop = id;
      plans[operand].passes_on &=
          in_loop || plan.has_pieces || (plan.passes_on && KeepsPieces(program, id));
    }
  }
  for (Id id = first; id < program.size(); ++id) {
    if (!KeepsPieces(program, id)) continue;
    const PiecePlan& source = plans[program.OperandsOf(id)[0]];
    plans[id].has_pieces = source.has_pieces && source.passes_on;
  }
  return plans;
}

Pieces PiecesOf(Value y, std::span<Pieces> operands) {
  switch (y.op()) {
    case Op::kPad: return PiecesOfPad(y, std::move(operands[0]), std::move(operands[1].back()));
    case Op::kRoll: return PiecesOfRoll(y, operands[0]);
    case Op::kConcat: return PiecesOfConcat(y, operands);
    default: return PiecesOfView(y, std::move(operands[0]));
  }
}

}  // namespace lull::graph
