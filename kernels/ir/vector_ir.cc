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
  if (lane == u8) return lowest ? 0 : UINT8_MAX;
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

VectorCode Pruned(const VectorCode& code, const std::vector<bool>& keep) {
  std::vector<bool> live = keep;
  for (size_t at = code.size(); at-- > 0;) {
    for (const Register source : code[at].sources) {
      if (live[at] && source != kNoRegister) live[source] = true;
    }
  }
  VectorCode pruned;
  std::vector<Register> renamed(code.size());
  for (size_t at = 0; at < code.size(); ++at) {
    if (!live[at]) continue;
    renamed[at] = static_cast<Register>(pruned.size());
    for (Register& source : pruned.emplace_back(code[at]).sources) {
      if (source != kNoRegister) source = renamed[source];
    }
  }
  return pruned;
}

VectorCode Pruned(const VectorCode& code) {
  std::vector<bool> writes;
  writes.reserve(code.size());
  for (const VectorInstruction& instruction : code) writes.push_back(Writes(instruction.opcode));
  return Pruned(code, writes);
}

VectorCode WithoutFormulas(const VectorCode& code) {
  VectorCode plain = code;
  for (const VectorInstruction& call : code) {
    if (call.opcode == Opcode::kCall)
      plain[call.sources[2]] = {
          .opcode = Opcode::kConstant, .lane = call.lane, .immediate = Unknown(SizeOf(call.lane))};
  }
  return Pruned(plain);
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

namespace {

// No other instruction may read c, which WithoutFormulas replaces.
Vector AppendCall(Function function, Vector a, Vector b, Vector c) {
  return Append(
      *a.code,
      {Opcode::kCall, a.lane, a.lane, {a.id, b.id, c.id}, static_cast<uint64_t>(function)});
}

}  // namespace

Vector Call(Function function, Vector a, Vector b) {
  return AppendCall(function, a, b, a.Bits(Unknown(SizeOf(a.lane))));
}

Vector Call(Function function, Vector a, Vector b, Vector holds, Vector formula) {
  return AppendCall(function, a, b, Select(holds, formula, a.Bits(Unknown(SizeOf(a.lane)))));
}

}  // namespace lull::kernels
