// The sum of two complex arrays is recorded on their parts. Where those are only stacked again, one
// loop over the wholes does the same, and takes nothing apart.
#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/program/fusibility.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

class Rejoiner {
 public:
  explicit Rejoiner(const Program& program)
      : program_(program), uses_(CountUses(program)), copy_(program) {}

  // Empty if it changes nothing.
  std::optional<Program> Run() && {
    bool has_changed = false;
    for (Id id = 0; id < program_.size(); ++id) {
      copy_.result.build.appending = program_.instructions[id].from;
      const std::span<const Id> parts = program_.OperandsOf(id);
      const Value whole = IsShortStack(program_, id)
                              ? Whole({parts.begin(), parts.end()}, program_.TypeOf(id).shape, 0)
                              : Value();
      if (whole) {
        copy_.renamed[id] = whole.id();
        has_changed = true;
      } else {
        copy_.Keep(id);
      }
    }
    copy_.result.build.appending = {};
    return has_changed ? std::optional(Simplify(std::move(copy_).Finish())) : std::nullopt;
  }

 private:
  // The stack of the parts, with this shape. Empty if it would have to be copied together.
  Value Whole(std::vector<Id> parts, const Shape& shape, int depth) {
    constexpr int kMaxDepth = 4;
    for (Id& part : parts) {
      while (OnlyChangesUnitAxes(program_, part)) part = program_.OperandsOf(part)[0];
    }
    const Id first = parts[0];
    const Instruction& like = program_.instructions[first];
    const bool is_one_number = program_.TypeOf(first).shape.rank() == 0 &&
                               std::ranges::count(parts, first) == std::ssize(parts);
    if (is_one_number && depth > 0) return {copy_.result, copy_.renamed[first]};
    if (like.op == Op::kSlice && MakeUpOneValue(program_, parts, shape.rank() - 1)) {
      const Id source = program_.OperandsOf(first)[0];
      return program_.TypeOf(source).shape == shape ? Value(copy_.result, copy_.renamed[source])
                                                    : Value();
    }
    const auto is_alike = [&](Id part) {
      return program_.instructions[part].op == like.op && uses_[part] == 1 &&
             program_.TypeOf(part).size() * std::ssize(parts) == kernels::Product(shape);
    };
    const bool is_arithmetic = like.op == Op::kAdd || like.op == Op::kSubtract ||
                               like.op == Op::kMultiply || like.op == Op::kDivide ||
                               like.op == Op::kNegate;
    if (!is_arithmetic || depth == kMaxDepth || !std::ranges::all_of(parts, is_alike)) return {};
    std::vector<Value> operands;
    for (int i = 0; i < like.operand_count; ++i) {
      std::vector<Id> sources = parts;
      for (Id& source : sources) source = program_.OperandsOf(source)[i];
      if (!operands.emplace_back(Whole(std::move(sources), shape, depth + 1))) return {};
    }
    if (std::ranges::none_of(operands, [&](Value x) { return x.shape() == shape; })) return {};
    return Emit(like.op, {shape, program_.TypeOf(first).dtype}, operands, like.attribute);
  }

  const Program& program_;
  const std::vector<int32_t> uses_;
  Rewrite copy_;
};

}  // namespace

Program RejoinParts(Program program) {
  const auto is_stack = [&](Id id) { return IsShortStack(program, id); };
  if (std::ranges::none_of(std::views::iota(0, program.size()), is_stack)) return program;
  std::optional<Program> rejoined = Rejoiner(program).Run();
  return rejoined ? *std::move(rejoined) : std::move(program);
}

}  // namespace lull::graph
