// A product is recorded in the type of its sums, between casts. Widening is exact, so kernels can
// do without those casts.
#include <algorithm>
#include <optional>
#include <ranges>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/program/ops/attention.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"
#include "kernels/ir/contraction.h"

namespace lull::graph {
namespace {

bool IsAttention(Op op) { return op == Op::kAttention || op == Op::kAttentionGradients; }

// Attention's settings stay wide.
bool IsFactor(Op op, size_t i) {
  return !IsAttention(op) || i <= kValues || i == kAttentionCotangent;
}

// A view, or a result of a kernel that has several.
bool PassesOn(const Program& program, Id id) {
  return program.RulesAt(id).kind == OpKind::kView || program.instructions[id].op == Op::kResult;
}

// For each value, the one type to which all its users round it, through any views; else f32.
std::vector<DType> RoundedTo(const Program& program) {
  std::vector<std::optional<DType>> wanted(program.size());
  for (const Id output : program.outputs) wanted[output] = f32;
  std::vector<DType> rounded(program.size());
  for (Id id = program.size() - 1; id >= 0; --id) {
    rounded[id] = wanted[id].value_or(f32);
    const DType dtype = program.instructions[id].op == Op::kCast ? program.TypeOf(id).dtype
                        : PassesOn(program, id)                  ? rounded[id]
                                                                 : f32;
    for (const Id operand : program.OperandsOf(id)) {
      wanted[operand] = wanted[operand].value_or(dtype) == dtype ? dtype : f32;
    }
  }
  return rounded;
}

class Narrower {
 public:
  Narrower(const Program& program, bool mixes_types)
      : mixes_types_(mixes_types),
        source_(program),
        copy_(program),
        rounded_(mixes_types ? std::vector<DType>() : RoundedTo(program)),
        narrow_(program.size(), kNone) {}

  Program Run() && {
    for (Id id = 0; id < source_.size(); ++id) {
      copy_.Keep(id);
      const Op op = source_.instructions[id].op;
      if (IsProduct(op)) {
        mixes_types_ ? NarrowFactors(id) : NarrowProduct(id);
      } else if (op == Op::kCast || PassesOn(source_, id)) {
        Follow(id, source_.OperandsOf(id)[0]);
      }
    }
    return std::move(copy_).Finish();
  }

 private:
  DType TypeOfNarrow(Id id) const {
    return narrow_[id] == kNone ? f32 : copy_.result.TypeOf(narrow_[id]).dtype;
  }

  Id AppendAs(Id id, DType dtype, std::span<const Id> operands) {
    return copy_.result.Append(source_.instructions[id], {source_.TypeOf(id).shape, dtype},
                               operands);
  }

  bool Widens(DType from, DType to) const {
    return kernels::IsFreeWidening(from, to) && (mixes_types_ || kernels::IsFloat(from));
  }

  void Follow(Id id, Id operand) {
    const DType dtype = source_.TypeOf(id).dtype;
    if (source_.instructions[id].op != Op::kCast) {
      if (narrow_[operand] != kNone)
        narrow_[id] = AppendAs(id, TypeOfNarrow(operand), {&narrow_[operand], 1});
    } else if (Widens(source_.TypeOf(operand).dtype, dtype)) {
      narrow_[id] =
          narrow_[operand] != kNone && mixes_types_ ? narrow_[operand] : copy_.renamed[operand];
    } else if (narrow_[operand] != kNone && dtype == TypeOfNarrow(operand)) {
      copy_.renamed[id] = narrow_[operand];
    }
  }

  void NarrowFactors(Id id) {
    const std::span<const Id> wide = source_.OperandsOf(id);
    std::vector<Id> operands = copy_.OperandsOf(id);
    for (size_t i = 0; i < wide.size(); ++i) {
      if (IsFactor(source_.instructions[id].op, i) && narrow_[wide[i]] != kNone)
        operands[i] = narrow_[wide[i]];
    }
    copy_.renamed[id] = copy_.Append(id, operands);
  }

  // Only a matmul can give f32 from narrow factors.
  void NarrowProduct(Id id) {
    const Op op = source_.instructions[id].op;
    const std::span<const Id> wide = source_.OperandsOf(id);
    const DType dtype = TypeOfNarrow(wide[0]);
    if (dtype == f32 || (rounded_[id] != dtype && op != Op::kMatmul)) return;
    std::vector<Id> operands = copy_.OperandsOf(id);
    for (size_t i = 0; i < wide.size(); ++i) {
      if (!IsFactor(op, i)) continue;
      if (TypeOfNarrow(wide[i]) != dtype) return;
      operands[i] = narrow_[wide[i]];
    }
    if (rounded_[id] == dtype) {
      narrow_[id] = AppendAs(id, dtype, operands);
    } else {
      copy_.renamed[id] = AppendAs(id, f32, operands);
    }
  }

  const bool mixes_types_;
  const Program& source_;
  Rewrite copy_;
  const std::vector<DType> rounded_;
  // For a wide value, a narrow one that its users cannot tell from it.
  std::vector<Id> narrow_;
};

}  // namespace

Program NarrowProducts(Program program, bool mixes_types) {
  const auto is_narrow = [&](Id id) {
    const std::span<const Id> operands = program.OperandsOf(id);
    if (!IsProduct(program.instructions[id].op)) return false;
    return std::ranges::any_of(operands, [&](Id operand) {
      while (PassesOn(program, operand)) operand = program.OperandsOf(operand)[0];
      return program.instructions[operand].op == Op::kCast;
    });
  };
  if (std::ranges::none_of(std::views::iota(0, program.size()), is_narrow)) return program;
  return Simplify(Narrower(program, mixes_types).Run());
}

}  // namespace lull::graph
