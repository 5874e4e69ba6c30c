// Values such as the [n, n, 3] differences of n points are made by broadcasting, and only reduced.
// As three arrays each, they stay in registers across a sum over the short axis.
#include <algorithm>
#include <utility>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/program/fusibility.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// A longer axis would take too much code, and fills half a vector anyway.
constexpr int64_t kMaxUnrolled = 8;
constexpr int64_t kMinUnrolledSize = 512;
// An operand's parts are copied, so it must be this much smaller.
constexpr int64_t kMinGrowth = 8;

int64_t LastSize(const Shape& shape) { return shape.rank() == 0 ? 1 : shape[shape.rank() - 1]; }
Shape WithoutLast(const Shape& shape) { return Part(shape, 0, shape.rank() - 1); }

// For each instruction, whether to unroll it. Empty if none is to be.
std::vector<bool> FindUnrolled(const Program& program) {
  std::vector<bool> unrolled(program.size());
  bool has_any = false;
  for (Id id = 0; id < program.size(); ++id) {
    const Type& type = program.TypeOf(id);
    const int64_t length = LastSize(type.shape);
    if (length < 2 || length > kMaxUnrolled || type.size() < kMinUnrolledSize) continue;
    const auto splits = [&](Id x) {
      return unrolled[x] || LastSize(program.TypeOf(x).shape) == 1 ||
             program.TypeOf(x).size() <= type.size() / kMinGrowth;
    };
    const bool computes = program.RulesAt(id).kind == OpKind::kElementwise ||
                          program.instructions[id].op == Op::kBroadcast;
    has_any |= unrolled[id] = computes && std::ranges::all_of(program.OperandsOf(id), splits);
  }
  if (!has_any) return {};
  // A value that is needed whole keeps its operands whole, and the users that it is too large for.
  for (const Id output : program.outputs) unrolled[output] = false;
  std::vector<std::vector<Id>> users(program.size());
  std::vector<Id> whole;
  for (Id id = 0; id < program.size(); ++id) {
    for (const Id operand : program.OperandsOf(id)) users[operand].push_back(id);
    if (!unrolled[id]) whole.push_back(id);
  }
  const auto keep_whole = [&](Id id) {
    if (unrolled[id]) whole.push_back(id);
    unrolled[id] = false;
  };
  while (!whole.empty()) {
    const Id id = whole.back();
    whole.pop_back();
    const Type& type = program.TypeOf(id);
    if (program.RulesAt(id).kind != OpKind::kReduction)
      std::ranges::for_each(program.OperandsOf(id), keep_whole);
    for (const Id user : users[id]) {
      if (LastSize(type.shape) > 1 && type.size() > program.TypeOf(user).size() / kMinGrowth)
        keep_whole(user);
    }
  }
  return std::ranges::count(unrolled, true) > 0 ? unrolled : std::vector<bool>();
}

class Unroller {
 public:
  Unroller(const Program& program, std::vector<bool> unrolled)
      : program_(program), unrolled_(std::move(unrolled)), copy_(program) {}

  Program Run() && {
    for (Id id = 0; id < program_.size(); ++id) {
      copy_.result.build.appending = program_.instructions[id].from;
      if (unrolled_[id]) {
        Unroll(id);
      } else if (program_.RulesAt(id).kind == OpKind::kReduction &&
                 unrolled_[program_.OperandsOf(id)[0]]) {
        copy_.renamed[id] = Reduce(id).id();
      } else {
        copy_.Keep(id);
      }
    }
    copy_.result.build.appending = {};
    return Simplify(std::move(copy_).Finish());
  }

 private:
  // The value at one place of its last axis, which may be broadcast.
  Value PartOf(Id id, int64_t place) {
    const Shape& shape = program_.TypeOf(id).shape;
    const int64_t length = LastSize(shape);
    std::vector<Value>& parts = parts_[id];
    for (auto i = std::ssize(parts); i < length; ++i) {
      const Value x(copy_.result, copy_.renamed[id]);
      if (shape.rank() == 0) return x;
      const Value part =
          Reshaped(length == 1 ? x : SliceOf(x, shape.rank() - 1, i, 1), WithoutLast(shape));
      parts.push_back(length > 1 && part.type().size() > 1 ? Emit(Op::kCopy, {part}) : part);
    }
    return parts[length == 1 ? 0 : place];
  }

  void Unroll(Id id) {
    const Instruction& instruction = program_.instructions[id];
    const Shape& shape = program_.TypeOf(id).shape;
    const Type type{WithoutLast(shape), program_.TypeOf(id).dtype};
    std::vector<Value> parts;
    for (int64_t place = 0; place < LastSize(shape); ++place) {
      std::vector<Value> operands;
      for (const Id operand : program_.OperandsOf(id)) operands.push_back(PartOf(operand, place));
      parts.push_back(Emit(instruction.op, type, operands, instruction.attribute));
    }
    parts_[id] = std::move(parts);
  }

  Value Reduce(Id id) {
    const Op op = program_.instructions[id].op;
    const Shape& shape = program_.TypeOf(id).shape;
    const int last = shape.rank() - 1;
    std::vector<Value> parts = parts_[program_.OperandsOf(id)[0]];
    AxisSet others;
    for (int axis = 0; axis < last; ++axis) {
      if (shape[axis] != parts[0].shape()[axis]) others.insert(axis);
    }
    if (shape[last] == 1) {
      // As in a loop, a sum starts from 0, so it is never -0.
      Value total = op == Op::kSum ? parts[0] + 0.0 : parts[0];
      for (const Value part : std::span(parts).subspan(1))
        total = Emit(op == Op::kSum   ? Op::kAdd
                     : op == Op::kMax ? Op::kMaximum
                                      : Op::kMinimum,
                     {total, part});
      parts = {total};
    }
    for (Value& part : parts) {
      const bool is_done = shape[last] == 1 && part.shape() == WithoutLast(shape);
      part = ReshapeTo(is_done ? part : Emit(op, {part}, others), WithSize(shape, last, 1));
    }
    return Concat(parts, last);
  }

  const Program& program_;
  const std::vector<bool> unrolled_;
  Rewrite copy_;
  HashMap<Id, std::vector<Value>> parts_;
};

}  // namespace

Program UnrollShortAxes(Program program) {
  std::vector<bool> unrolled = FindUnrolled(program);
  return unrolled.empty() ? std::move(program) : Unroller(program, std::move(unrolled)).Run();
}

}  // namespace lull::graph
