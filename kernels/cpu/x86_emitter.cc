// One emitter for AVX2 and AVX-512, with the register width as a parameter.
#include <xbyak/xbyak.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <stdexcept>

#include "kernels/cpu/jit.h"
#include "kernels/cpu/register_allocator.h"

namespace lull::kernels::cpu {
namespace {

using Xbyak::Label;
using Xbyak::Xmm;

// The generated function:
//   for each row:
//     load what is constant along it
//     for each whole vector: body
//     if columns remain: body, masked
//     fold each row reduction's accumulator into memory; advance the pointers
class Emitter : Xbyak::CodeGenerator {
 public:
  Emitter(std::vector<uint8_t>& buffer, const VectorCode& code, const std::vector<Access>& access,
          Isa isa)
      : CodeGenerator(buffer.size(), buffer.data()),
        code_(code),
        access_(access),
        wide_(isa == Isa::kAvx512),
        lanes_(wide_ ? 16 : 8),
        registers_(wide_ ? 32 : 16) {}

  // Returns the size of the code.
  size_t Emit() {
    std::vector<bool> repeatable;
    for (const VectorInstruction& instruction : code_) {
      const Opcode opcode = instruction.opcode;
      repeatable.push_back(opcode == Opcode::kConstant ||
                           (opcode == Opcode::kLoad && PerRow(instruction.immediate)));
      if (IsReduction(opcode) && PerRow(instruction.immediate)) {
        accumulators_[instruction.immediate] = {opcode, Reserve()};
      }
    }
    const Allocation allocation = AllocateRegisters(code_, repeatable, registers_);

    Label next_row;
    Label next_vector;
    Label tail;
    Label row_done;
    Prologue(allocation.stack_slots);
    L(next_row);
    for (const auto& [operand, accumulator] : accumulators_) {
      vbroadcastss(accumulator.value, Constant(IdentityOf(accumulator.opcode, f32)));
    }
    Run(allocation.before_loop, /*masked=*/false);
    xor_(column_, column_);
    test(whole_columns_, whole_columns_);
    jz(tail, T_NEAR);
    L(next_vector);
    Run(allocation.steps, /*masked=*/false);
    add(column_, lanes_);
    cmp(column_, whole_columns_);
    jb(next_vector, T_NEAR);
    L(tail);
    test(tail_columns_, tail_columns_);
    jz(row_done, T_NEAR);
    Run(allocation.steps, /*masked=*/true);
    L(row_done);
    for (const auto& [operand, accumulator] : accumulators_) FinishRow(operand, accumulator);
    Label done;
    dec(rows_);
    jz(done, T_NEAR);
    AdvancePointers();
    jmp(next_row, T_NEAR);
    L(done);
    if (std::ranges::count(access_, Access::kStreamed) > 0) sfence();
    vzeroupper();
    leave();
    ret();
    ConstantPool();
    return getSize();
  }

 private:
  struct Accumulator {
    Opcode opcode;
    Xmm value;
  };

  Xmm Vec(int index) const {
    return wide_ ? Xmm(Xbyak::Operand::ZMM, index) : Xmm(Xbyak::Operand::YMM, index);
  }
  bool PerRow(uint64_t operand) const { return access_[operand] == Access::kPerRow; }
  Xmm Reserve() { return Vec(--registers_); }
  static const Xbyak::Ymm& AsWide(const Xmm& v) { return static_cast<const Xbyak::Ymm&>(v); }
  Xmm Half(const Xmm& v) const { return wide_ ? Xmm(Xbyak::Operand::YMM, v.getIdx()) : Low(v); }
  static Xmm Low(const Xmm& v) { return Xmm(v.getIdx()); }
  Xbyak::Address Constant(uint64_t bits) { return ptr[rip + constants_[bits]]; }
  // The stack's first slot stages the bytes of an AVX2 tail, and holds Block::column_strides.
  Xbyak::Address ColumnStrides() const { return ptr[rsp + 32]; }
  Xbyak::Address StackSlot(int slot) const { return ptr[rsp + 64 * (slot + 1)]; }

  void Prologue(int stack_slots) {
    push(rbp);
    mov(rbp, rsp);
    sub(rsp, 64 * (stack_slots + 1));
    and_(rsp, -64);
    mov(rax, ptr[rdi + offsetof(Block, column_strides)]);
    mov(ColumnStrides(), rax);
    mov(row_strides_, ptr[rdi + offsetof(Block, row_strides)]);
    mov(rows_, ptr[rdi + offsetof(Block, rows)]);
    mov(whole_columns_, ptr[rdi + offsetof(Block, columns)]);
    mov(pointers_, ptr[rdi + offsetof(Block, pointers)]);
    mov(tail_columns_, whole_columns_);
    and_(tail_columns_, lanes_ - 1);
    sub(whole_columns_, tail_columns_);
    if (wide_) {
      mov(eax, -1);
      bzhi(rax, rax, tail_columns_);
      kmovw(k1, eax);
    } else {
      vmovd(Low(tail_mask_), tail_columns_.cvt32());
      vpbroadcastd(tail_mask_, Low(tail_mask_));
      vpcmpgtd(tail_mask_, tail_mask_, ptr[rip + lane_numbers_]);
    }
  }

  void AdvancePointers() {
    for (size_t operand = 0; operand < access_.size(); ++operand) {
      mov(rax, ptr[row_strides_ + 8 * operand]);
      add(ptr[pointers_ + 8 * operand], rax);
    }
  }

  void ConstantPool() {
    while (getSize() % 64 != 0) int3();
    L(lane_numbers_);
    for (int lane = 0; lane < lanes_; ++lane) dd(lane);
    for (auto& [bits, label] : constants_) {
      L(label);
      dd(bits);
    }
  }

  void Run(const std::vector<MachineStep>& steps, bool masked) {
    masked_ = masked;
    for (const auto& [kind, index, result, sources] : steps) {
      switch (kind) {
        case MachineStep::Kind::kSpill: vmovaps(StackSlot(index), Vec(result)); break;
        case MachineStep::Kind::kReload: vmovaps(Vec(result), StackSlot(index)); break;
        case MachineStep::Kind::kCompute:
          Compute(code_[index], Vec(result), Vec(sources[0]), Vec(sources[1]), Vec(sources[2]));
      }
    }
  }

  void Compute(const VectorInstruction& instruction, const Xmm& d, const Xmm& a, const Xmm& b,
               const Xmm& c) {
    using enum Opcode;
    const bool real = instruction.lane == f32;
    const uint64_t immediate = instruction.immediate;
    switch (instruction.opcode) {
      case kConstant: return vbroadcastss(d, Constant(immediate));
      case kLoad: return Load(d, immediate, instruction.memory);
      case kStore: return Store(a, immediate, instruction.memory);
      case kReduceSum:
      case kReduceMax:
      case kReduceMin: return Reduce(instruction.opcode, a, immediate);
      case kConvert: return real ? vcvtdq2ps(d, a) : vcvttps2dq(d, a);
      case kAdd: return real ? vaddps(d, a, b) : vpaddd(d, a, b);
      case kSubtract: return real ? vsubps(d, a, b) : vpsubd(d, a, b);
      case kMultiply: return real ? vmulps(d, a, b) : vpmulld(d, a, b);
      case kDivide: return vdivps(d, a, b);
      case kMultiplyAdd: return MultiplyAdd(d, a, b, c);
      case kSqrt: return vsqrtps(d, a);
      case kRound: return Round(d, a, 0);
      case kFloor: return Round(d, a, 1);
      case kCeil: return Round(d, a, 2);
      case kMin: return real ? vminps(d, a, b) : vpminsd(d, a, b);
      case kMax: return real ? vmaxps(d, a, b) : vpmaxsd(d, a, b);
      case kAnd: return vandps(d, a, b);
      case kAndNot: return vandnps(d, a, b);
      case kOr: return vorps(d, a, b);
      case kXor: return vxorps(d, a, b);
      case kShiftLeft: return vpslld(d, a, immediate);
      case kShiftRight: return vpsrad(d, a, immediate);
      case kEqual: return Compare(kIfEqual, real, d, a, b);
      case kNotEqual: return Compare(kIfNotEqual, real, d, a, b);
      case kLess: return Compare(kIfLess, real, d, a, b);
      case kLessEqual: return Compare(kIfLessEqual, real, d, a, b);
      case kSelect: return Select(d, a, b, c);
      case kRoundToF16: vcvtps2ph(Half(d), a, 0); return vcvtph2ps(d, Half(d));
      case kCall: throw std::logic_error("only the interpreter has this instruction");
    }
  }

  void Round(const Xmm& d, const Xmm& a, uint8_t mode) {
    wide_ ? vrndscaleps(d, a, mode) : vroundps(d, a, mode);
  }

  // The instruction overwrites one of its three sources.
  void MultiplyAdd(const Xmm& d, const Xmm& a, const Xmm& b, const Xmm& c) {
    if (d == c) return vfmadd231ps(d, a, b);
    if (d == b) return vfmadd213ps(d, a, c);
    if (d != a) vmovaps(d, a);
    vfmadd213ps(d, b, c);
  }

  void Select(const Xmm& d, const Xmm& mask, const Xmm& b, const Xmm& c) {
    if (!wide_) return vblendvps(d, c, b, mask);
    // The same truth table, with its inputs in three orders.
    if (d == b) return vpternlogd(d, mask, c, 0xe2);
    if (d == c) return vpternlogd(d, mask, b, 0xb8);
    if (d != mask) vmovaps(d, mask);
    vpternlogd(d, b, c, 0xca);
  }

  // As vcmpps and vpcmpd both number them.
  enum Predicate : uint8_t { kIfEqual, kIfLess, kIfLessEqual, kIfUnordered, kIfNotEqual };

  void Compare(Predicate predicate, bool real, const Xmm& d, const Xmm& a, const Xmm& b) {
    if (wide_) {
      real ? vcmpps(k2, a, b, predicate) : vpcmpd(k2, a, b, predicate);
      return vpmovm2d(d, k2);
    }
    if (real) return vcmpps(d, a, b, predicate);
    if (predicate == kIfEqual) return vpcmpeqd(d, a, b);
    if (predicate == kIfLess) return vpcmpgtd(d, b, a);
    predicate == kIfNotEqual ? vpcmpeqd(d, a, b) : vpcmpgtd(d, a, b);
    vpcmpeqd(temporary_, temporary_, temporary_);
    vxorps(d, d, temporary_);
  }

  // Points rax at the operand's row, and returns the place of the current vector in it.
  Xbyak::RegExp Place(uint64_t operand, DType memory) {
    mov(rax, ptr[pointers_ + 8 * operand]);
    return PerRow(operand) ? Xbyak::RegExp(rax) : rax + column_ * static_cast<int>(SizeOf(memory));
  }

  void Gather(const Xmm& d, uint64_t operand) {
    mov(rax, ColumnStrides());
    vpbroadcastd(temporary_, ptr[rax + 8 * operand]);
    vpmulld(temporary_, temporary_, ptr[rip + lane_numbers_]);
    mov(rax, ptr[rax + 8 * operand]);
    imul(rax, column_);
    add(rax, ptr[pointers_ + 8 * operand]);
    vxorps(d, d, d);
    // A gather clears its mask.
    if (wide_) {
      masked_ ? kmovw(k2, k1) : kxnorw(k2, k2, k2);
      vgatherdps(d | k2, ptr[rax + temporary_]);
    } else {
      masked_ ? vmovaps(folded_, tail_mask_) : vpcmpeqd(folded_, folded_, folded_);
      vgatherdps(d, ptr[rax + temporary_], folded_);
    }
  }

  void Load(const Xmm& d, uint64_t operand, DType memory) {
    if (access_[operand] == Access::kStrided) return Gather(d, operand);
    Xbyak::RegExp from = Place(operand, memory);
    if (SizeOf(memory) == 4) {
      if (PerRow(operand)) return vbroadcastss(d, ptr[from]);
      if (!masked_) return vmovups(d, ptr[from]);
      return wide_ ? vmovups(d | k1 | T_z, ptr[from]) : vmaskmovps(d, tail_mask_, ptr[from]);
    }
    const int bytes = static_cast<int>(SizeOf(memory));
    if (PerRow(operand)) {
      bytes == 1 ? vpbroadcastb(Low(d), ptr[from]) : vpbroadcastw(Half(d), ptr[from]);
      return Widen(d, bytes == 1 ? Low(d) : Half(d), memory);
    }
    if (masked_ && !wide_) {
      lea(rax, ptr[from]);
      CopyTail(rsp, rax, bytes);
      from = rsp;
    }
    Widen(masked_ && wide_ ? d | k1 | T_z : d, ptr[from], memory);
  }

  void Widen(const Xmm& d, const Xbyak::Operand& from, DType memory) {
    if (memory == f16) return vcvtph2ps(d, from);
    if (memory != bf16) return memory == i8 ? vpmovsxbd(d, from) : vpmovzxbd(d, from);
    vpmovzxwd(d, from);
    vpslld(d, d, 16);
  }

  void Store(Xmm a, uint64_t operand, DType memory) {
    const Xbyak::Address to = ptr[Place(operand, memory)];
    const int bytes = static_cast<int>(SizeOf(memory));
    if (bytes == 4) {
      if (!masked_) return access_[operand] == Access::kStreamed ? vmovntps(to, a) : vmovups(to, a);
      return wide_ ? vmovups(to | k1, a) : vmaskmovps(to, tail_mask_, a);
    }
    if (memory == bf16) {
      vpsrad(folded_, a, 16);
      a = folded_;
    }
    if (wide_) {
      const Xbyak::Address part = masked_ ? to | k1 : to;
      return memory == f16 ? vcvtps2ph(part, a, 0)
             : bytes == 2  ? vpmovdw(part, a)
                           : vpmovdb(part, a);
    }
    const Xmm packed = Low(temporary_);
    if (memory == f16) {
      vcvtps2ph(packed, a, 0);
    } else {
      vextracti128(packed, AsWide(a), 1);
      vpackssdw(packed, Low(a), packed);
      if (bytes == 1)
        memory == i8 ? vpacksswb(packed, packed, packed) : vpackuswb(packed, packed, packed);
    }
    if (!masked_) return bytes == 1 ? vmovq(to, packed) : vmovups(to, packed);
    vmovups(ptr[rsp], packed);
    lea(rax, to);
    CopyTail(rax, rsp, bytes);
  }

  // AVX2 cannot mask anything narrower than 32 bits.
  void CopyTail(const Xbyak::Reg64& to, const Xbyak::Reg64& from, int element_bytes) {
    Label next;
    imul(r10, tail_columns_, element_bytes);
    L(next);
    mov(r11b, ptr[from + r10 - 1]);
    mov(ptr[to + r10 - 1], r11b);
    dec(r10);
    jnz(next);
  }

  void Fold(Opcode opcode, const Xmm& total, const Xmm& a) {
    if (opcode == Opcode::kReduceSum) return vaddps(total, total, a);
    // vmaxps can drop a NaN. A mask of all ones is itself a NaN, so it can put one back.
    Compare(kIfUnordered, /*real=*/true, temporary_, total, a);
    opcode == Opcode::kReduceMax ? vmaxps(total, total, a) : vminps(total, total, a);
    vorps(total, total, temporary_);
  }

  void Reduce(Opcode opcode, const Xmm& a, uint64_t operand) {
    if (!PerRow(operand)) {
      Load(folded_, operand, f32);
      Fold(opcode, folded_, a);
      return Store(folded_, operand, f32);
    }
    if (masked_) {
      vbroadcastss(folded_, Constant(IdentityOf(opcode, f32)));
      wide_ ? vmovaps(folded_ | k1, a) : vblendvps(folded_, folded_, a, tail_mask_);
    }
    Fold(opcode, accumulators_[operand].value, masked_ ? folded_ : a);
  }

  void FinishRow(uint64_t operand, const Accumulator& accumulator) {
    const auto& [opcode, total] = accumulator;
    constexpr uint8_t kSwapHalves = 0x4e;
    constexpr uint8_t kSwapPairs = 0xb1;
    if (wide_) {
      for (const uint8_t order : {kSwapHalves, kSwapPairs}) {
        vshuff32x4(AsWide(folded_), AsWide(total), total, order);
        Fold(opcode, total, folded_);
      }
    } else {
      vperm2f128(AsWide(folded_), AsWide(total), total, 1);
      Fold(opcode, total, folded_);
    }
    for (const uint8_t order : {kSwapHalves, kSwapPairs}) {
      vpermilps(folded_, total, order);
      Fold(opcode, total, folded_);
    }
    Load(folded_, operand, f32);
    Fold(opcode, total, folded_);
    vmovss(ptr[rax], Low(total));
  }

  const VectorCode& code_;
  const std::vector<Access>& access_;
  const bool wide_;
  const int lanes_;
  int registers_;  // Those not reserved.
  bool masked_ = false;

  const Xbyak::Reg64 pointers_ = rdi, row_strides_ = rsi, rows_ = rdx;
  const Xbyak::Reg64 column_ = rcx, whole_columns_ = r8, tail_columns_ = r9;
  const Xmm temporary_ = Reserve();
  const Xmm folded_ = Reserve();
  const Xmm tail_mask_ = Reserve();  // AVX-512 uses k1 instead.
  std::map<uint64_t, Accumulator> accumulators_;
  std::map<uint64_t, Label> constants_;
  Label lane_numbers_;
};

}  // namespace

std::vector<uint8_t> EmitX86(const VectorCode& code, const std::vector<Access>& access, Isa isa) {
  // Far more than an instruction takes in both bodies, with every source reloaded.
  constexpr size_t kBytesPerInstruction = 400;
  std::vector<uint8_t> buffer(1024 + kBytesPerInstruction * code.size());
  const size_t size = Emitter(buffer, code, access, isa).Emit();
  buffer.resize(size);
  return buffer;
}

}  // namespace lull::kernels::cpu
