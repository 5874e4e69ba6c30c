// A loop's machine code: its control flow, its loads and stores, and its calls.
#include <algorithm>
#include <array>
#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <ranges>

#include "kernels/cpu/jit/interleave.h"
#include "kernels/cpu/jit/jit.h"
#include "kernels/cpu/jit/register_allocator.h"
#include "kernels/cpu/jit/x86/assembler.h"
#include "kernels/cpu/loops/library.h"

namespace lull::kernels::cpu {
namespace {

using Xbyak::Label;

int64_t WidestLaneBytes(const VectorCode& code) {
  int64_t bytes = 1;
  for (const VectorInstruction& instruction : code)
    bytes = std::max(bytes, SizeOf(instruction.lane));
  return bytes;
}

// The generated function:
//   for each row:
//     load what is constant along it
//     for each few whole vectors: body, interleaved, if that pays
//     for each whole vector: body
//     if columns remain: body, masked
//     fold each row reduction's accumulator into memory; advance the pointers
class Emitter : VectorAssembler {
 public:
  Emitter(std::vector<uint8_t>& buffer, const VectorCode& code,
          const std::vector<RowAccess>& access, Isa isa)
      : VectorAssembler(buffer, isa, WidestLaneBytes(code)), code_(code), access_(access) {}

  // Returns the size of the code.
  size_t Emit() {
    const std::vector<bool> repeatable = FindRepeatable();
    const LoopBody body = Interleave(code_, repeatable, registers_, 1);
    const std::optional<LoopBody> wide =
        is_single_ ? std::nullopt : InterleaveIfFaster(code_, repeatable, registers_);
    Label next_row;
    Label row_done;
    Prologue(std::max(body.allocation.stack_slots, wide ? wide->allocation.stack_slots : 0));

    for (const auto& [operand, row] : row_pointers_) mov(row, ptr[pointers_ + 8 * operand]);
    L(next_row);
    for (const auto& [operand, total] : accumulators_) {
      Broadcast(total.value, Constant(IdentityOf(total.opcode, total.lane)), total.lane);
    }
    xor_(column_, column_);
    if (wide) RunWide(*wide, row_done);
    Run(body, body.allocation.before_loop, /*masked=*/false);
    if (!is_single_) RunWhole(body);
    test(tail_columns_, tail_columns_);
    jz(row_done, T_NEAR);
    Run(body, body.allocation.steps, /*masked=*/true);
    L(row_done);
    for (const auto& [operand, total] : accumulators_) FinishRow(operand, total);
    Label done;
    dec(rows_);
    jz(done, T_NEAR);
    AdvancePointers();
    jmp(next_row, T_NEAR);
    L(done);
    if (std::ranges::count(access_, RowAccess::kStreamed) > 0) sfence();
    vzeroupper();
    for (size_t slot = 0; const auto& [operand, row] : row_pointers_)
      mov(row, ptr[rbp - 8 * ++slot]);
    leave();
    ret();
    EmitCalls();
    ConstantPool();
    return getSize();
  }

 private:
  struct Accumulator {
    Opcode opcode;
    DType lane;
    Xmm value;
  };

  struct RareCall {
    LibraryFunction function;
    MachineStep step;
    bool masked;
    Label start, end;
  };

  bool PerRow(uint64_t operand) const { return access_[operand] == RowAccess::kPerRow; }
  Xmm TailMask(DType lane) const {
    return Holding(SizeOf(lane) == 4 ? narrow_tail_mask_ : wide_tail_mask_, lane);
  }
  Xbyak::Address Constant(uint64_t bits) { return ptr[rip + constants_[bits]]; }
  // The stack's first slot stages the bytes of an AVX2 tail, and the spills follow it.
  Xbyak::RegExp StackSlot(int slot) const { return rsp + size_t{64} * (slot + 1); }

  Xbyak::RegExp CallSlot(int slot) const { return StackSlot(spill_slots_ + slot); }

  // It also gives each row reduction a register.
  std::vector<bool> FindRepeatable() {
    std::vector<bool> repeatable;
    for (const auto& [opcode, lane, memory, sources, immediate] : code_) {
      repeatable.push_back(opcode == Opcode::kConstant ||
                           (opcode == Opcode::kLoad && PerRow(immediate)));
      if (IsReduction(opcode) && PerRow(immediate)) {
        accumulators_[immediate] = {opcode, lane, Holding(Reserve(), lane)};
      }
    }
    return repeatable;
  }

  void Prologue(int spill_slots) {
    spill_slots_ = spill_slots;
    push(rbp);
    mov(rbp, rsp);
    KeepRowPointers();
    sub(rsp, 64 * (1 + spill_slots + kCallSlots));
    and_(rsp, -64);
    mov(row_strides_, ptr[rdi + offsetof(Block, row_strides)]);
    mov(rows_, ptr[rdi + offsetof(Block, rows)]);
    mov(whole_columns_, ptr[rdi + offsetof(Block, columns)]);
    mov(pointers_, ptr[rdi + offsetof(Block, pointers)]);
    mov(tail_columns_, whole_columns_);
    and_(tail_columns_, lanes_ - 1);
    sub(whole_columns_, tail_columns_);
    MakeTailMasks();
  }

  // A short loop is bound by its loads, and a pointer from memory would be one more for each
  // operand.
  void KeepRowPointers() {
    std::vector<Xbyak::Reg64> free = {rbx, r12, r13, r14, r15};
    // CopyTail and LookUp change these.
    const auto needs_them = [](const VectorInstruction& each) {
      return SizeOf(each.memory) < 4 || each.opcode == Opcode::kLookUp;
    };
    if (std::ranges::none_of(code_, needs_them)) free.insert(free.end(), {r10, r11});
    for (size_t operand = 0; operand < access_.size() && !free.empty(); ++operand) {
      if (PerRow(operand)) continue;
      push(row_pointers_[operand] = free.back());
      free.pop_back();
    }
  }

  void MakeTailMasks() {
    if (avx512_) {
      mov(rax, -1);
      bzhi(rax, rax, tail_columns_);
      return kmovq(k1, rax);
    }
    const Xmm mask = TailMask(i32);
    vmovd(Low(mask), tail_columns_.cvt32());
    vpbroadcastd(mask, Low(mask));
    vpcmpgtd(mask, mask, ptr[rip + lane_numbers_]);
    if (wide_tail_mask_ != narrow_tail_mask_) vpmovsxdq(TailMask(i64), mask);
  }

  void AdvancePointers() {
    for (size_t operand = 0; operand < access_.size(); ++operand) {
      const Xbyak::Address stride = ptr[row_strides_ + 8 * operand];
      if (const auto row = row_pointers_.find(operand); row != row_pointers_.end()) {
        add(row->second, stride);
        continue;
      }
      mov(rax, stride);
      add(ptr[pointers_ + 8 * operand], rax);
    }
  }

  void ConstantPool() {
    while (getSize() % 64 != 0) int3();
    L(lane_numbers_);
    for (int lane = 0; lane < lanes_; ++lane) dd(lane);
    for (auto& [bits, label] : constants_) {
      L(label);
      dq(bits);
    }
  }

  void RunWhole(const LoopBody& body) {
    Label next;
    Label tail;
    cmp(column_, whole_columns_);
    jae(tail, T_NEAR);
    L(next);
    Run(body, body.allocation.steps, /*masked=*/false);
    add(column_, lanes_);
    cmp(column_, whole_columns_);
    jb(next, T_NEAR);
    L(tail);
  }

  // For as long as the row has that many whole vectors left.
  void RunWide(const LoopBody& body, const Label& row_done) {
    const int step = body.vectors * lanes_;
    Label next;
    Label rest;
    cmp(whole_columns_, step);
    jb(rest, T_NEAR);
    Run(body, body.allocation.before_loop, /*masked=*/false);
    L(next);
    Run(body, body.allocation.steps, /*masked=*/false);
    add(column_, step);
    lea(rax, ptr[column_ + step]);
    cmp(rax, whole_columns_);
    jbe(next, T_NEAR);
    lea(rax, ptr[whole_columns_ + tail_columns_]);
    cmp(column_, rax);
    je(row_done, T_NEAR);
    L(rest);
  }

  void Run(const LoopBody& body, const std::vector<MachineStep>& steps, bool masked) {
    masked_ = masked;
    for (const MachineStep& step : steps) {
      using enum MachineStep::Kind;
      switch (step.kind) {
        case kSpill: vmovaps(ptr[StackSlot(step.index)], Whole(step.result)); break;
        case kReload: vmovaps(Whole(step.result), ptr[StackSlot(step.index)]); break;
        case kCompute: vector_ = body.vector_of[step.index]; Execute(body.code[step.index], step);
      }
    }
  }

  void Execute(const VectorInstruction& instruction, const MachineStep& step) {
    const auto& [opcode, lane, memory, sources, immediate] = instruction;
    const Xmm d = Holding(step.result, lane);
    const Xmm a = Holding(step.sources[0], lane);
    if (IsReduction(opcode)) return Reduce(opcode, lane, a, immediate);
    switch (opcode) {
      case Opcode::kConstant: return Broadcast(d, Constant(immediate), lane);
      case Opcode::kLoad: return Load(d, immediate, memory);
      case Opcode::kStore: return Store(a, immediate, memory);
      case Opcode::kLookUp: return LookUp(d, Holding(step.sources[0], i64), immediate, memory);
      case Opcode::kCall: return CallIfUnknown(Function(immediate), lane, step);
      default:
        return Compute(instruction, d, a, Holding(step.sources[1], lane),
                       Holding(step.sources[2], lane));
    }
  }

  void CallIfUnknown(Function function, DType lane, const MachineStep& step) {
    RareCall& rare = rare_calls_.emplace_back(FindFunction(function, lane), step, masked_);
    const Xmm formula = Holding(step.sources[2], lane), unknown = Holding(temporary_, lane);
    const bool is_narrow = SizeOf(lane) == 4;
    Broadcast(unknown, Constant(Unknown(SizeOf(lane))), lane);
    if (avx512_) {
      const Xbyak::Opmask found = masked_ ? k2 | k1 : k2;
      is_narrow ? vpcmpeqd(found, formula, unknown) : vpcmpeqq(found, formula, unknown);
      kortestw(k2, k2);
    } else {
      is_narrow ? vpcmpeqd(unknown, formula, unknown) : vpcmpeqq(unknown, formula, unknown);
      vptest(unknown, masked_ ? TailMask(lane) : unknown);
    }
    jnz(rare.start, T_NEAR);
    if (step.result != step.sources[2]) vmovaps(Holding(step.result, lane), formula);
    L(rare.end);
  }

  // They stand after the loop, and share the code that saves the registers.
  void EmitCalls() {
    if (rare_calls_.empty()) return;
    Label save_and_call;
    for (RareCall& rare : rare_calls_) {
      L(rare.start);
      for (int i = 0; i < 3; ++i) vmovaps(ptr[CallSlot(i)], Whole(rare.step.sources[i]));
      rare.masked ? mov(qword[CallSlot(3)], tail_columns_) : mov(qword[CallSlot(3)], lanes_);
      mov(rax, reinterpret_cast<uint64_t>(rare.function));
      call(save_and_call);
      vmovaps(Whole(rare.step.result), ptr[CallSlot(2)]);
      jmp(rare.end, T_NEAR);
    }
    L(save_and_call);
    const std::array integers = {rdi, rsi, rdx, rcx, r8, r9, r10, r11};
    const int vectors = avx512_ ? 32 : 16;
    // With the return address, these take whole slots, so the stack stays aligned.
    const size_t below = 56 + 64 * vectors, to_frame = below + 8 * integers.size() + 8;
    for (const Xbyak::Reg64& each : integers) push(each);
    sub(rsp, below);
    for (int i = 0; i < vectors; ++i) vmovaps(ptr[rsp + size_t{64} * i], Whole(i));
    lea(rdi, ptr[CallSlot(0) + to_frame]);
    lea(rsi, ptr[CallSlot(1) + to_frame]);
    lea(rdx, ptr[CallSlot(2) + to_frame]);
    mov(rcx, ptr[CallSlot(3) + to_frame]);
    vzeroupper();
    call(rax);
    for (int i = 0; i < vectors; ++i) vmovaps(Whole(i), ptr[rsp + size_t{64} * i]);
    add(rsp, below);
    for (const Xbyak::Reg64& each : integers | std::views::reverse) pop(each);
    if (avx512_) MakeTailMasks();
    ret();
  }

  // The place of the current vector in the operand's row. It may use rax.
  Xbyak::RegExp Place(uint64_t operand, DType memory) {
    const int bytes = static_cast<int>(SizeOf(memory));
    const Xbyak::RegExp offset = column_ * bytes + static_cast<size_t>(vector_) * lanes_ * bytes;
    if (const auto row = row_pointers_.find(operand); row != row_pointers_.end())
      return row->second + offset;
    mov(rax, ptr[pointers_ + 8 * operand]);
    return PerRow(operand) ? Xbyak::RegExp(rax) : rax + offset;
  }

  // A load for each lane. The gather instructions are no faster, and take no narrow type.
  void LookUp(const Xmm& d, const Xmm& places, uint64_t operand, DType memory) {
    const Xmm safe = Holding(folded_, i64);  // The lanes past a row's end read element 0.
    if (masked_) avx512_ ? vmovapd(safe | k1 | T_z, places) : vandps(safe, places, TailMask(i64));
    vmovaps(ptr[CallSlot(0)], masked_ ? safe : places);
    mov(r10, ptr[pointers_ + 8 * operand]);
    const int bytes = static_cast<int>(SizeOf(memory)), per_part = std::min(16 / bytes, lanes_);
    for (int lane = 0; lane < lanes_; ++lane) {
      const Xmm part = lane < per_part ? Low(d) : Xmm(temporary_);
      const auto at = static_cast<uint8_t>(lane % per_part);
      const Xbyak::Address from = ptr[r10 + rax * bytes];
      mov(rax, ptr[CallSlot(0) + size_t{8} * lane]);
      if (at == 0) vxorps(part, part, part);
      bytes == 1   ? vpinsrb(part, part, from, at)
      : bytes == 2 ? vpinsrw(part, part, from, at)
      : bytes == 4 ? vpinsrd(part, part, from, at)
                   : vpinsrq(part, part, from, at);
      if (lane < per_part || at + 1 < per_part) continue;
      avx512_ ? vinserti32x4(AsYmm(d), AsYmm(d), part, lane / per_part)
              : vinserti128(AsYmm(d), AsYmm(d), part, 1);
    }
    if (bytes < 4) Widen(d, Low(d), memory);
  }

  bool FillsLane(DType memory) const { return SizeOf(memory) >= 4 || lanes_ == register_bytes_; }

  void MoveMasked(const auto& to, const auto& from, DType lane) {
    SizeOf(lane) == 1   ? vmovdqu8(to, from)
    : SizeOf(lane) == 4 ? vmovups(to, from)
                        : vmovupd(to, from);
  }

  void Load(const Xmm& d, uint64_t operand, DType memory) {
    Xbyak::RegExp from = Place(operand, memory);
    const int bytes = static_cast<int>(SizeOf(memory));
    if (FillsLane(memory)) {
      if (PerRow(operand) || is_single_) return Broadcast(d, ptr[from], memory);
      if (!masked_) return vmovups(d, ptr[from]);
      if (!avx512_) return vmaskmovps(d, TailMask(memory), ptr[from]);
      return MoveMasked(d | k1 | T_z, ptr[from], memory);
    }
    if (PerRow(operand) || is_single_) {
      const Xmm packed = Holding(d, memory);
      bytes == 1 ? vpbroadcastb(packed, ptr[from]) : vpbroadcastw(packed, ptr[from]);
      return Widen(d, packed, memory);
    }
    if (masked_ && !avx512_) {
      lea(rax, ptr[from]);
      CopyTail(rsp, rax, bytes);
      from = rsp;
    }
    Widen(masked_ && avx512_ ? d | k1 | T_z : d, ptr[from], memory);
  }

  void Widen(const Xmm& d, const Xbyak::Operand& from, DType memory) {
    if (memory == f16) return vcvtph2ps(d, from);
    if (memory != bf16) return memory == i8 ? vpmovsxbd(d, from) : vpmovzxbd(d, from);
    vpmovzxwd(d, from);
    vpslld(d, d, 16);
  }

  void Store(const Xmm& a, uint64_t operand, DType memory) {
    const Xbyak::Address to = ptr[Place(operand, memory)];
    if (!FillsLane(memory)) return StoreNarrow(a, to, memory);
    if (is_single_)
      return StoreLow(to, a, SizeOf(memory));  // A masked one would stall the next load.
    if (!masked_)
      return access_[operand] == RowAccess::kStreamed ? vmovntps(to, a) : vmovups(to, a);
    if (!avx512_) return vmaskmovps(to, TailMask(memory), a);
    MoveMasked(to | k1, a, memory);
  }

  void StoreNarrow(Xmm a, const Xbyak::Address& to, DType memory) {
    const int bytes = static_cast<int>(SizeOf(memory));
    if (memory == bf16) {
      vpsrad(Holding(folded_, i32), a, 16);
      a = Holding(folded_, i32);
    }
    if (avx512_) {
      const Xbyak::Address part = masked_ ? to | k1 : to;
      return memory == f16 ? vcvtps2ph(part, a, 0)
             : bytes == 2  ? vpmovdw(part, a)
                           : vpmovdb(part, a);
    }
    const Xmm packed(temporary_);
    if (memory == f16) {
      vcvtps2ph(packed, a, 0);
    } else {
      if (a.isYMM()) vextracti128(packed, AsYmm(a), 1);
      vpackssdw(packed, Low(a), packed);
      if (memory == i8) vpacksswb(packed, packed, packed);
      if (memory == u8 || memory == boolean) vpackuswb(packed, packed, packed);
    }
    if (!masked_) return StoreLow(to, packed, lanes_ * bytes);
    vmovups(ptr[rsp], packed);
    lea(rax, to);
    CopyTail(rax, rsp, bytes);
  }

  void StoreLow(const Xbyak::Address& to, const Xmm& a, int64_t bytes) {
    if (bytes == 1) return vpextrb(to, Low(a), 0);
    bytes == 4 ? vmovss(to, Low(a)) : bytes == 8 ? vmovsd(to, Low(a)) : vmovups(to, Low(a));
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

  void Reduce(Opcode opcode, DType lane, const Xmm& a, uint64_t operand) {
    const Xmm folded = Holding(folded_, lane);
    if (!PerRow(operand)) {
      Load(folded, operand, lane);
      Fold(opcode, lane, folded, a);
      return Store(folded, operand, lane);
    }
    if (masked_) {
      Broadcast(folded, Constant(IdentityOf(opcode, lane)), lane);
      if (avx512_) {
        MoveMasked(folded | k1, a, lane);
      } else {
        vblendvps(folded, folded, a, TailMask(lane));
      }
    }
    Fold(opcode, lane, accumulators_[operand].value, masked_ ? folded : a);
  }

  void FinishRow(uint64_t operand, const Accumulator& accumulator) {
    const auto& [opcode, lane, total] = accumulator;
    const Xmm folded = Holding(folded_, lane);
    FoldLanes(opcode, lane, total, folded);
    Load(folded, operand, lane);
    Fold(opcode, lane, total, folded);
    StoreLow(ptr[rax], total, SizeOf(lane));
  }

  // For a call's three sources and its count.
  static constexpr int kCallSlots = 4;

  const VectorCode& code_;
  const std::vector<RowAccess>& access_;
  const bool is_single_ = std::ranges::count(access_, RowAccess::kSingle) > 0;
  bool masked_ = false;
  int vector_ = 0;  // Which of the vectors that the body takes at once.

  const Xbyak::Reg64 pointers_ = rdi, row_strides_ = rsi, rows_ = rdx;
  const Xbyak::Reg64 column_ = rcx, whole_columns_ = r8, tail_columns_ = r9;
  const int folded_ = Reserve();
  // For 32-bit and 64-bit lanes. AVX-512 uses k1 instead.
  const int narrow_tail_mask_ = avx512_ ? 0 : Reserve();
  const int wide_tail_mask_ = !avx512_ && lanes_ == 4 ? Reserve() : narrow_tail_mask_;
  std::map<uint64_t, Accumulator> accumulators_;
  std::map<uint64_t, Xbyak::Reg64> row_pointers_;  // By operand, for the first few.
  std::deque<RareCall> rare_calls_;
  int spill_slots_ = 0;
  std::map<uint64_t, Label> constants_;
  Label lane_numbers_;
};

}  // namespace

bool CanEmitX86(const VectorInstruction& instruction, Isa isa) {
  if (isa != Isa::kAvx2) return isa == Isa::kAvx512;
  const auto& [opcode, lane, memory, sources, immediate] = instruction;
  if (SizeOf(lane) == 1) return false;
  return opcode != Opcode::kConvert || (lane != i64 && memory != i64) || lane == i32 ||
         memory == i32;
}

std::vector<uint8_t> EmitX86(const VectorCode& code, const std::vector<RowAccess>& access,
                             Isa isa) {
  // Far more than these take in all the bodies, with every source reloaded.
  constexpr size_t kBytesPerInstruction = 800;
  constexpr size_t kBytesPerOperand = 1200;  // Of a lookup.
  const auto calls =
      static_cast<size_t>(std::ranges::count(code, Opcode::kCall, &VectorInstruction::opcode));
  std::vector<uint8_t> buffer(2048 + kBytesPerInstruction * (code.size() + calls) +
                              kBytesPerOperand * access.size());
  const size_t size = Emitter(buffer, code, access, isa).Emit();
  buffer.resize(size);
  return buffer;
}

}  // namespace lull::kernels::cpu
