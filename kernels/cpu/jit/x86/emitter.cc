// A loop's machine code: its control flow, its loads and stores, and its calls.
#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <set>

#include "kernels/cpu/jit/interleave.h"
#include "kernels/cpu/jit/jit.h"
#include "kernels/cpu/jit/register_allocator.h"
#include "kernels/cpu/jit/x86/assembler.h"
#include "kernels/cpu/loops/library.h"

namespace lull::kernels::cpu {
namespace {

using Xbyak::Label;

int64_t WidestLaneBytes(const VectorCode& code) {
  int64_t bytes = 4;
  for (const VectorInstruction& instruction : code)
    bytes = std::max(bytes, SizeOf(instruction.lane));
  return bytes;
}

int64_t CountCalls(const VectorCode& code) {
  return std::ranges::count(code, Opcode::kCall, &VectorInstruction::opcode);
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
  Emitter(std::vector<uint8_t>& buffer, const VectorCode& code, const std::vector<Access>& access,
          Isa isa)
      : VectorAssembler(buffer, isa, WidestLaneBytes(code)), code_(code), access_(access) {}

  // Returns the size of the code.
  size_t Emit() {
    const std::vector<bool> repeatable = FindRepeatable();
    const LoopBody body = Interleave(code_, repeatable, registers_, 1);
    // A gather reads only the first vector, and a call saves only the narrow body's registers.
    const bool is_plain =
        CountCalls(code_) == 0 && std::ranges::count(access_, Access::kStrided) == 0;
    const std::optional<LoopBody> wide =
        is_plain ? InterleaveIfFaster(code_, repeatable, registers_) : std::nullopt;
    NoteRegisters(body.allocation);
    Label next_row;
    Label next_vector;
    Label tail;
    Label row_done;
    Prologue(std::max(body.allocation.stack_slots, wide ? wide->allocation.stack_slots : 0));

    L(next_row);
    for (const auto& [operand, row] : row_pointers_) mov(row, ptr[pointers_ + 8 * operand]);
    for (const auto& [operand, total] : accumulators_) {
      Broadcast(total.value, Constant(IdentityOf(total.opcode, total.lane)), total.lane);
    }
    xor_(column_, column_);
    if (wide) RunWide(*wide, row_done);
    Run(body, body.allocation.before_loop, /*masked=*/false);
    cmp(column_, whole_columns_);
    jae(tail, T_NEAR);
    L(next_vector);
    Run(body, body.allocation.steps, /*masked=*/false);
    add(column_, lanes_);
    cmp(column_, whole_columns_);
    jb(next_vector, T_NEAR);

    L(tail);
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
    if (std::ranges::count(access_, Access::kStreamed) > 0) sfence();
    vzeroupper();
    for (size_t slot = 0; const auto& [operand, row] : row_pointers_)
      mov(row, ptr[rbp - 8 * ++slot]);
    leave();
    ret();
    ConstantPool();
    return getSize();
  }

 private:
  struct Accumulator {
    Opcode opcode;
    DType lane;
    Xmm value;
  };

  bool PerRow(uint64_t operand) const { return access_[operand] == Access::kPerRow; }
  Xmm TailMask(DType lane) const {
    return Holding(SizeOf(lane) == 4 ? narrow_tail_mask_ : wide_tail_mask_, lane);
  }
  Xbyak::Address Constant(uint64_t bits) { return ptr[rip + constants_[bits]]; }
  // The stack's first slot stages the bytes of an AVX2 tail, and holds Block::column_strides.
  Xbyak::Address ColumnStrides() const { return ptr[rsp + 32]; }
  Xbyak::RegExp StackSlot(int slot) const { return rsp + size_t{64} * (slot + 1); }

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

  void NoteRegisters(const Allocation& allocation) {
    for (const MachineStep& step : allocation.before_loop) in_use_.insert(step.result);
    for (const MachineStep& step : allocation.steps) in_use_.insert(step.result);
    for (int reserved = registers_; reserved < folded_; ++reserved) in_use_.insert(reserved);
  }

  void Prologue(int spill_slots) {
    saved_at_ = spill_slots;
    const int call_slots = CountCalls(code_) > 0 ? kSavedSlots : 0;
    push(rbp);
    mov(rbp, rsp);
    KeepRowPointers();
    sub(rsp, 64 * (1 + spill_slots + call_slots));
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
    MakeTailMasks();
  }

  // A short loop is bound by its loads, and a pointer from memory would be one more for each
  // operand.
  void KeepRowPointers() {
    std::vector<Xbyak::Reg64> free = {rbx, r12, r13, r14, r15};
    // A call, or CopyTail, changes these.
    const auto is_narrow = [](const VectorInstruction& each) { return SizeOf(each.memory) < 4; };
    if (CountCalls(code_) == 0 && std::ranges::none_of(code_, is_narrow))
      free.insert(free.end(), {r10, r11});
    for (size_t operand = 0; operand < access_.size() && !free.empty(); ++operand) {
      if (PerRow(operand) || access_[operand] == Access::kStrided) continue;
      push(row_pointers_[operand] = free.back());
      free.pop_back();
    }
  }

  void MakeTailMasks() {
    if (avx512_) {
      mov(eax, -1);
      bzhi(rax, rax, tail_columns_);
      return kmovw(k1, eax);
    }
    const Xmm mask = TailMask(i32);
    vmovd(Low(mask), tail_columns_.cvt32());
    vpbroadcastd(mask, Low(mask));
    vpcmpgtd(mask, mask, ptr[rip + lane_numbers_]);
    if (wide_tail_mask_ != narrow_tail_mask_) vpmovsxdq(TailMask(i64), mask);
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
      dq(bits);
    }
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
      case Opcode::kCall: return CallLibrary(FindFunction(Function(immediate), lane), step);
      default:
        return Compute(instruction, d, a, Holding(step.sources[1], lane),
                       Holding(step.sources[2], lane));
    }
  }

  // A call may change any register, so it works on their saved copies.
  void CallLibrary(LibraryFunction function, const MachineStep& step) {
    const std::array integers = {pointers_, row_strides_,   rows_,
                                 column_,   whole_columns_, tail_columns_};
    const auto saved = [this](int index) { return StackSlot(saved_at_ + 1 + index); };
    for (size_t i = 0; i < integers.size(); ++i)
      mov(ptr[StackSlot(saved_at_) + 8 * i], integers[i]);
    for (const int index : in_use_) vmovaps(ptr[saved(index)], Whole(index));
    lea(rdi, ptr[saved(step.sources[0])]);
    lea(rsi, ptr[saved(step.sources[1])]);
    lea(rdx, ptr[saved(step.result)]);
    masked_ ? mov(rcx, tail_columns_) : mov(ecx, lanes_);
    mov(rax, reinterpret_cast<uint64_t>(function));
    vzeroupper();
    call(rax);
    for (const int index : in_use_) vmovaps(Whole(index), ptr[saved(index)]);
    for (size_t i = 0; i < integers.size(); ++i)
      mov(integers[i], ptr[StackSlot(saved_at_) + 8 * i]);
    if (avx512_) MakeTailMasks();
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

  void Gather(const Xmm& d, uint64_t operand, DType lane) {
    const Xmm offsets = Holding(temporary_, i32);
    mov(rax, ColumnStrides());
    vpbroadcastd(offsets, ptr[rax + 8 * operand]);
    vpmulld(offsets, offsets, ptr[rip + lane_numbers_]);
    mov(rax, ptr[rax + 8 * operand]);
    imul(rax, column_);
    add(rax, ptr[pointers_ + 8 * operand]);
    vxorps(d, d, d);
    const Xbyak::Address from = ptr[rax + offsets];
    // A gather clears its mask.
    if (avx512_) {
      masked_ ? kmovw(k2, k1) : kxnorw(k2, k2, k2);
      return SizeOf(lane) == 4 ? vgatherdps(d | k2, from) : vgatherdpd(d | k2, from);
    }
    const Xmm mask = Holding(folded_, lane);
    masked_ ? vmovaps(mask, TailMask(lane)) : vpcmpeqd(mask, mask, mask);
    SizeOf(lane) == 4 ? vgatherdps(d, from, mask) : vgatherdpd(d, from, mask);
  }

  void Load(const Xmm& d, uint64_t operand, DType memory) {
    if (access_[operand] == Access::kStrided) return Gather(d, operand, memory);
    Xbyak::RegExp from = Place(operand, memory);
    const int bytes = static_cast<int>(SizeOf(memory));
    if (bytes >= 4) {
      if (PerRow(operand)) return Broadcast(d, ptr[from], memory);
      if (!masked_) return vmovups(d, ptr[from]);
      if (!avx512_) return vmaskmovps(d, TailMask(memory), ptr[from]);
      return bytes == 4 ? vmovups(d | k1 | T_z, ptr[from]) : vmovupd(d | k1 | T_z, ptr[from]);
    }
    if (PerRow(operand)) {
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
    if (SizeOf(memory) < 4) return StoreNarrow(a, to, memory);
    if (!masked_) return access_[operand] == Access::kStreamed ? vmovntps(to, a) : vmovups(to, a);
    if (!avx512_) return vmaskmovps(to, TailMask(memory), a);
    SizeOf(memory) == 4 ? vmovups(to | k1, a) : vmovupd(to | k1, a);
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
        SizeOf(lane) == 4 ? vmovaps(folded | k1, a) : vmovapd(folded | k1, a);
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

  // One for the integer registers, and one for each vector.
  static constexpr int kSavedSlots = 33;

  const VectorCode& code_;
  const std::vector<Access>& access_;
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
  std::set<int> in_use_;                           // The vector registers that a call must save.
  int saved_at_ = 0;                               // The first stack slot for that.
  std::map<uint64_t, Label> constants_;
  Label lane_numbers_;
};

}  // namespace

bool CanEmitX86(const VectorInstruction& instruction, Isa isa) {
  if (isa != Isa::kAvx2) return isa == Isa::kAvx512;
  using enum Opcode;
  const auto& [opcode, lane, memory, sources, immediate] = instruction;
  if (opcode == kConvert) return (lane != i64 && memory != i64) || lane == i32 || memory == i32;
  constexpr std::array kNotFor64Bits = {kMultiply, kMin, kMax, kShiftRight, kReduceMin, kReduceMax};
  return lane != i64 || std::ranges::count(kNotFor64Bits, opcode) == 0;
}

std::vector<uint8_t> EmitX86(const VectorCode& code, const std::vector<Access>& access, Isa isa) {
  // Far more than these take in all the bodies, with every source reloaded.
  constexpr size_t kBytesPerInstruction = 800;
  constexpr size_t kBytesPerCall = 2000;
  constexpr size_t kBytesPerOperand = 32;
  std::vector<uint8_t> buffer(1024 + kBytesPerInstruction * code.size() +
                              kBytesPerCall * CountCalls(code) + kBytesPerOperand * access.size());
  const size_t size = Emitter(buffer, code, access, isa).Emit();
  buffer.resize(size);
  return buffer;
}

}  // namespace lull::kernels::cpu
