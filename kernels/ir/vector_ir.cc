#include "kernels/ir/vector_ir.h"

#include <limits>

#include "kernels/ir/dtype.h"

namespace lull::kernels {

uint64_t IdentityOf(Opcode reduction, DType lane) {
  if (reduction == Opcode::kReduceSum) return 0;
  const bool lowest = reduction == Opcode::kReduceMax;
  if (IsFloat(lane)) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return ElementBits(lane, lowest ? -kInfinity : kInfinity);
  }
  const uint64_t sign = uint64_t{1} << (8 * SizeOf(lane) - 1);
  return lowest ? sign : sign - 1;
}

std::vector<Register> LastUses(const VectorCode& code) {
  std::vector<Register> last(code.size());
  for (Register at = 0; at < std::ssize(code); ++at) {
    last[at] = at;
    for (const Register source : code[at].sources) {
      if (source != kNoRegister) last[source] = at;
    }
  }
  return last;
}

Vector Append(VectorCode& code, const VectorInstruction& instruction) {
  code.push_back(instruction);
  return {&code, static_cast<Register>(code.size() - 1), instruction.lane};
}

Vector Vector::Constant(double value) const { return Bits(ElementBits(lane, value)); }

Vector Vector::Bits(uint64_t bits) const {
  return Append(*code, {.opcode = Opcode::kConstant, .lane = lane, .immediate = bits});
}

Vector Apply(Opcode opcode, Vector a, uint64_t immediate) {
  return Append(*a.code, {opcode, a.lane, a.lane, {a.id, kNoRegister, kNoRegister}, immediate});
}

Vector Apply(Opcode opcode, Vector a, Vector b, uint64_t immediate) {
  return Append(*a.code, {opcode, a.lane, a.lane, {a.id, b.id, kNoRegister}, immediate});
}

Vector MultiplyAdd(Vector a, Vector b, Vector c) {
  return Append(*a.code, {Opcode::kMultiplyAdd, a.lane, a.lane, {a.id, b.id, c.id}});
}

Vector Select(Vector mask, Vector b, Vector c) {
  if (SizeOf(mask.lane) != SizeOf(b.lane)) mask = Convert(mask.AsInteger(), b.AsInteger().lane);
  return Append(*b.code, {Opcode::kSelect, b.lane, b.lane, {mask.id, b.id, c.id}});
}

Vector Convert(Vector a, DType lane) {
  if (a.lane == lane) return a;
  return Append(*a.code, {Opcode::kConvert, lane, a.lane, {a.id, kNoRegister, kNoRegister}});
}

Vector Call(Function function, Vector a) { return Call(function, a, a); }

Vector Call(Function function, Vector a, Vector b) {
  return Apply(Opcode::kCall, a, b, static_cast<uint64_t>(function));
}

}  // namespace lull::kernels
