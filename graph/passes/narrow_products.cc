// A product of 16-bit floats is recorded in f32, between casts. Widening is exact and sums stay in
// f32, so a GPU's kernels can do without those casts.
#include <algorithm>
#include <optional>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/program/ops/attention.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

bool IsNarrowFloat(DType dtype) { return dtype == f16 || dtype == bf16; }

bool IsAttention(Op op) { return op == Op::kAttention || op == Op::kAttentionGradients; }

bool IsProduct(Op op) {
  return op == Op::kMatmul || op == Op::kConvolution || op == Op::kConvolutionInput ||
         op == Op::kConvolutionWeights || IsAttention(op);
}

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
  explicit Narrower(const Program& program)
      : source_(program),
        copy_(program),
        rounded_(RoundedTo(program)),
        narrow_(program.size(), kNone) {}

  Program Run() && {
    for (Id id = 0; id < source_.size(); ++id) {
      copy_.Keep(id);
      const Op op = source_.instructions[id].op;
      if (IsProduct(op)) {
        NarrowProduct(id);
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

  void Follow(Id id, Id operand) {
    const DType dtype = source_.TypeOf(id).dtype;
    if (source_.instructions[id].op != Op::kCast) {
      if (narrow_[operand] != kNone)
        narrow_[id] = AppendAs(id, TypeOfNarrow(operand), {&narrow_[operand], 1});
    } else if (dtype == f32 && IsNarrowFloat(source_.TypeOf(operand).dtype)) {
      narrow_[id] = copy_.renamed[operand];
    } else if (narrow_[operand] != kNone && dtype == TypeOfNarrow(operand)) {
      copy_.renamed[id] = narrow_[operand];
    }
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

  const Program& source_;
  Rewrite copy_;
  const std::vector<DType> rounded_;
  // For an f32 value, a 16-bit one that its users cannot tell from it.
  std::vector<Id> narrow_;
};

}  // namespace

Program NarrowProducts(Program program) {
  if (std::ranges::none_of(program.types, IsNarrowFloat, &Type::dtype)) return program;
  return Simplify(Narrower(program).Run());
}

}  // namespace lull::graph
