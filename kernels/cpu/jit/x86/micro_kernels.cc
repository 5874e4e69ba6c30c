#include "kernels/cpu/jit/x86/micro_kernels.h"

#include <xbyak/xbyak.h>
#include <xbyak/xbyak_util.h>

#include <algorithm>
#include <array>
#include <new>
#include <ranges>
#include <vector>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/jit/jit.h"
#include "kernels/cpu/jit/x86/amx.h"
#include "kernels/cpu/jit/x86/byte_dots.h"
#include "kernels/ir/dtype.h"

namespace lull::kernels::cpu {
namespace {

// Whether AVX-512 has those of Xbyak's features, and LULL_ISA allows them.
bool HasDots(const Xbyak::util::Cpu::Type& features) {
  static const Xbyak::util::Cpu cpu;
  return MayUseDotProducts() && cpu.has(features);
}

#define LULL_ARGUMENT(field) qword[rdi + offsetof(MicroTile, field)]

// A kernel:
//   for each panel:
//     clear the sums
//     for each segment: take its row pointers, and for each of its words: load b, and multiply
//     store the sums, or add them to c
class MicroKernelEmitter : Xbyak::CodeGenerator {
 public:
  MicroKernelEmitter(std::vector<uint8_t>& buffer, const MicroKernelSpec& spec)
      : CodeGenerator(buffer.size(), buffer.data()), spec_(spec) {}

  bool flips() const { return flips_; }
  int Height() const {
    if (spec_.form == Form::kDots) return std::min<int>(6, (spare_ - 1) / (kDotColumns + 1));
    return std::min(8, (spare_ - 1) / spec_.vectors - 1);  // There are pointers for 8 rows.
  }

  // With 0 vectors, for whole panels. Returns its offset.
  size_t Emit(int rows, int vectors) {
    const bool is_dots = spec_.form == Form::kDots;
    rows_ = rows;
    is_masked_ = vectors > 0;
    across_ = is_masked_ ? vectors : is_dots ? static_cast<int>(kDotColumns) : spec_.vectors;
    align(16);
    const size_t start = getSize();
    const std::array saved = {rbx, rbp, r12, r13, r14, r15};
    for (const Xbyak::Reg64& each : saved) push(each);
    mov(ahead_, LULL_ARGUMENT(ahead.at));
    Label next_row, resume;
    next_row_ = &next_row;
    resume_ = &resume;
    is_dots ? Dots() : AlongColumns();
    mov(LULL_ARGUMENT(ahead.at), ahead_);
    for (const Xbyak::Reg64& each : saved | std::views::reverse) pop(each);
    vzeroupper();
    ret();
    FetchNextRow();
    return start;
  }

  // Returns the size of all the code.
  size_t Finish() {
    align(64);
    for (const uint8_t byte : std::array<uint8_t, 3>{0xff, 0, 0xff}) {
      if (byte == 0) L(zeros_);
      for (int i = 0; i < 64; ++i) db(byte);
    }
    return getSize();
  }

 private:
  using Xmm = Xbyak::Xmm;
  using Label = Xbyak::Label;

  Xmm Whole(int index) const {
    return {avx512_ ? Xbyak::Operand::ZMM : Xbyak::Operand::YMM, index};
  }
  Xmm Sum(int row, int column) const { return Whole(row * across_ + column); }
  // The registers after the sums hold operands.
  Xmm Factor(int number) const { return Whole(rows_ * across_ + number); }
  static Xbyak::Reg64 RowPointer(int row) { return Xbyak::Reg64(8 + row); }
  bool IsPartial(int vector) const { return is_masked_ && vector == across_ - 1; }

  // Each kernel has this once, in its innermost loop.
  void FetchAhead() {
    for (int line = 0; line < LinesFetched(spec_); ++line) {
      // The next block of dots is small, and about to be read.
      const Xbyak::Address next = ptr[ahead_ + size_t{64} * line];
      spec_.form == Form::kDots ? prefetcht0(next) : prefetcht1(next);
    }
    add(ahead_, LULL_ARGUMENT(ahead.step));
    cmp(ahead_, LULL_ARGUMENT(ahead.row_end));
    jae(*next_row_, T_NEAR);
    L(*resume_);
  }

  void FetchNextRow() {
    Label done;
    L(*next_row_);
    mov(ahead_, LULL_ARGUMENT(ahead.row_end));
    dec(LULL_ARGUMENT(ahead.rows));
    jz(done);
    add(ahead_, LULL_ARGUMENT(ahead.row_stride));
    mov(LULL_ARGUMENT(ahead.row_end), ahead_);
    sub(ahead_, LULL_ARGUMENT(ahead.row_bytes));
    jmp(*resume_, T_NEAR);
    L(done);
    mov(ahead_, rdi);  // It stays in the cache, so asking for it costs nothing.
    mov(LULL_ARGUMENT(ahead.row_end), -1);
    mov(LULL_ARGUMENT(ahead.step), 0);
    jmp(*resume_, T_NEAR);
  }

  void ClearSums() {
    for (int i = 0; i < rows_ * across_; ++i) vxorps(Xmm(i), Xmm(i), Xmm(i));
  }

  void Add(const Xmm& sum, const Xbyak::Operand& term) {
    spec_.lane == f32   ? vaddps(sum, sum, term)
    : spec_.lane == f64 ? vaddpd(sum, sum, term)
                        : vpaddd(sum, sum, term);
  }

  void MultiplyAdd(const Xmm& sum, const Xmm& a, const Xmm& b) {
    switch (spec_.word) {
      case Word::kBf16Pair: return vdpbf16ps(sum, a, b);
      case Word::kByteQuad: return spec_.b == i8 ? vpdpbusd(sum, a, b) : vpdpbusd(sum, b, a);
      case Word::kI16Pair:
        if (has_vnni_) return vpdpwssd(sum, a, b);
        vpmaddwd(Whole(temporary_), a, b);
        return Add(sum, Whole(temporary_));
      case Word::kLane:
        if (spec_.lane != i32)
          return spec_.lane == f32 ? vfmadd231ps(sum, a, b) : vfmadd231pd(sum, a, b);
        vpmulld(Whole(temporary_), a, b);
        return Add(sum, Whole(temporary_));
    }
  }

  // A vector of words, from elements of that type.
  void Load(const Xmm& to, const Xbyak::RegExp& place, DType stored, bool is_partial = false) {
    const Xmm masked = is_partial && avx512_ ? to | k1 | T_z : to;
    const Xbyak::Address from = ptr[place];
    if (stored == spec_.lane || spec_.word == Word::kBf16Pair) {
      if (is_partial && !avx512_) return vmaskmovps(to, Whole(mask_), from);
      return spec_.lane == f64 ? vmovupd(masked, from) : vmovups(masked, from);
    }
    if (spec_.word == Word::kI16Pair)
      return stored == i8 ? vpmovsxbw(to, from) : vpmovzxbw(to, from);
    if (stored == f32) return vcvtps2pd(masked, from);
    if (stored == i32) return vcvtdq2pd(masked, from);
    // An f64 goes by way of 32 bits, in half of its register.
    const Xmm words = spec_.lane != f64 ? to : avx512_ ? Xbyak::Ymm(to.getIdx()) : Xmm(to.getIdx());
    const Xmm loaded = is_partial && avx512_ ? words | k1 | T_z : words;
    if (stored == f16) {
      vcvtph2ps(loaded, from);
    } else if (stored == bf16) {
      vpmovzxwd(loaded, from);
      vpslld(words, words, 16);
    } else {
      stored == i8 ? vpmovsxbd(loaded, from) : vpmovzxbd(loaded, from);
    }
    if (spec_.lane == f64) return IsFloat(stored) ? vcvtps2pd(to, words) : vcvtdq2pd(to, words);
    if (spec_.lane == f32 && !IsFloat(stored)) vcvtdq2ps(to, to);
  }

  // For the last vector of a narrow panel.
  void MakeMask() {
    mov(rdx, LULL_ARGUMENT(columns));
    sub(rdx, (across_ - 1) * lanes_);
    if (avx512_) {
      mov(rax, -1);
      bzhi(rax, rax, rdx);
      return kmovw(k1, eax);
    }
    lea(rax, ptr[rip + zeros_]);
    neg(rdx);
    vmovups(Whole(mask_), ptr[rax + rdx * lane_bytes_]);
  }

  void AlongColumns() {
    if (is_masked_ && spec_.word == Word::kLane) MakeMask();
    if (flips_) {
      mov(eax, 0x80808080);
      vpbroadcastd(Whole(temporary_), eax);
    }
    mov(b_stride_, LULL_ARGUMENT(b_stride));
    mov(a_step_, LULL_ARGUMENT(a_step));
    imul(rax, a_step_, -WordsPerStep(spec_));
    mov(last_step_, rax);
    imul(rax, a_step_, -1);
    imul(rax, LULL_ARGUMENT(depth));
    mov(first_word_, rax);
    Label next_panel, next_segment;
    L(next_panel);
    ClearSums();
    if (spec_.form == Form::kPanels)
      ForEachSum([&](const Xmm&, const Xbyak::RegExp& c, int) { prefetchw(ptr[c]); });
    mov(b_, LULL_ARGUMENT(b));
    mov(table_, LULL_ARGUMENT(a));
    mov(rax, LULL_ARGUMENT(segments));
    mov(segments_left_, rax);
    L(next_segment);
    spec_.form == Form::kLanewise ? LanewiseSegment() : BroadcastSegment();
    add(table_, LULL_ARGUMENT(segment_stride));
    dec(segments_left_);
    jnz(next_segment, T_NEAR);
    StoreSums();
    if (is_masked_) return;
    if (spec_.form == Form::kLanewise)
      add(LULL_ARGUMENT(a_offset), across_ * lanes_ * static_cast<int>(SizeOf(spec_.a)));
    NextPanel(across_ * vector_bytes_, next_panel);
  }

  void NextPanel(int c_bytes, const Label& again) {
    mov(rax, LULL_ARGUMENT(panel_stride));
    add(LULL_ARGUMENT(b), rax);
    add(LULL_ARGUMENT(c), c_bytes);
    dec(LULL_ARGUMENT(panels));
    jnz(again, T_NEAR);
  }

  // Loads a row of b, and moves on to the next.
  void LoadRowOfB() {
    const DType stored = spec_.form == Form::kPanels ? spec_.lane : spec_.b;
    const size_t bytes = lanes_ * SizeOf(stored);
    for (int i = 0; i < across_; ++i)
      Load(Factor(i), b_ + i * bytes, stored, IsPartial(i) && spec_.word == Word::kLane);
    add(b_, b_stride_);
  }

  void BroadcastSegment() {
    // The row pointers stand at the segment's end, and rax counts up to zero.
    mov(rax, LULL_ARGUMENT(a_offset));
    sub(rax, first_word_);
    for (int row = 0; row < rows_; ++row) {
      mov(RowPointer(row), ptr[table_ + size_t{8} * row]);
      add(RowPointer(row), rax);
    }
    mov(rax, first_word_);
    const int words = WordsPerStep(spec_);
    Label next_step, next_word, rest, done;
    if (words > 1) {
      cmp(rax, last_step_);
      jg(rest, T_NEAR);
    }
    align(16);
    L(next_step);
    FetchAhead();
    for (int word = 0; word < words; ++word) MultiplyWord();
    if (words == 1) return jnz(next_step, T_NEAR);
    cmp(rax, last_step_);
    jle(next_step, T_NEAR);
    L(rest);
    test(rax, rax);
    jz(done, T_NEAR);
    L(next_word);
    MultiplyWord();
    jnz(next_word, T_NEAR);
    L(done);
  }

  // Sets the zero flag after a segment's last.
  void MultiplyWord() {
    LoadRowOfB();
    const Xmm a = Factor(across_);
    for (int row = 0; row < rows_; ++row) {
      const Xbyak::Address from = ptr[RowPointer(row) + rax];
      lane_bytes_ == 8 ? vbroadcastsd(static_cast<const Xbyak::Ymm&>(a), from)
                       : vbroadcastss(a, from);
      if (flips_) vpxord(a, a, Whole(temporary_));
      for (int i = 0; i < across_; ++i) MultiplyAdd(Sum(row, i), a, Factor(i));
    }
    add(rax, a_step_);
  }

  void LanewiseSegment() {
    FetchAhead();
    LoadRowOfB();
    const Xmm a = Factor(across_);
    const size_t bytes = lanes_ * SizeOf(spec_.a);
    mov(rax, LULL_ARGUMENT(a_offset));
    for (int row = 0; row < rows_; ++row) {
      mov(RowPointer(row), ptr[table_ + size_t{8} * row]);
      for (int i = 0; i < across_; ++i) {
        Load(a, RowPointer(row) + rax + i * bytes, spec_.a, IsPartial(i));
        MultiplyAdd(Sum(row, i), a, Factor(i));
      }
    }
  }

  // Calls visit(a sum, its place in c, its vector's number).
  void ForEachSum(const auto& visit) {
    mov(rax, LULL_ARGUMENT(c));
    for (int row = 0; row < rows_; ++row) {
      for (int i = 0; i < across_; ++i)
        visit(Sum(row, i), rax + static_cast<size_t>(i) * vector_bytes_, i);
      add(rax, LULL_ARGUMENT(c_stride));
    }
  }

  void StoreSums() {
    if (is_masked_ && spec_.word != Word::kLane) MakeMask();
    Label exact, store;
    if (flips_) {
      mov(rax, LULL_ARGUMENT(excess));
      test(rax, rax);
      jz(exact, T_NEAR);
      for (int i = 0; i < rows_ * across_; ++i)
        vpsubd(Whole(i), Whole(i), ptr[rax + static_cast<size_t>(i % across_) * vector_bytes_]);
      add(LULL_ARGUMENT(excess), across_ * vector_bytes_);
      L(exact);
    }
    cmp(LULL_ARGUMENT(add), 0);
    je(store, T_NEAR);
    ForEachSum([&](const Xmm& sum, const Xbyak::RegExp& c, int i) {
      if (!IsPartial(i)) return Add(sum, ptr[c]);
      Load(Factor(0), c, spec_.lane, /*is_partial=*/true);
      Add(sum, Factor(0));
    });
    L(store);
    ForEachSum([&](const Xmm& sum, const Xbyak::RegExp& c, int i) {
      if (!IsPartial(i)) return vmovups(ptr[c], sum);
      if (!avx512_) return vmaskmovps(ptr[c], Whole(mask_), sum);
      lane_bytes_ == 8 ? vmovupd(ptr[c] | k1, sum) : vmovups(ptr[c] | k1, sum);
    });
  }

  // The last vector of a sum ends with it, and so overlaps the one before, where it is cleared.
  void Dots() {
    const int terms = lanes_ * (spec_.word == Word::kLane ? 1 : 2);
    const int a_bytes = vector_bytes_ / terms, b_bytes = static_cast<int>(SizeOf(spec_.b));
    const std::array columns = {rbx, rcx, r14, r15};
    const auto multiply = [&](bool is_last) {
      for (int row = 0; row < rows_; ++row) {
        vmovups(Factor(row), ptr[RowPointer(row) + rax * a_bytes]);
        if (is_last) vandps(Factor(row), Factor(row), ptr[rdx]);
      }
      const Xmm b = Factor(rows_);
      for (int i = 0; i < across_; ++i) {
        Load(b, columns[i], spec_.b);
        if (is_last) vandps(b, b, ptr[rdx]);
        for (int row = 0; row < rows_; ++row) MultiplyAdd(Sum(row, i), Factor(row), b);
        add(columns[i], terms * b_bytes);
      }
    };
    mov(rax, LULL_ARGUMENT(a));
    for (int row = 0; row < rows_; ++row) {
      mov(RowPointer(row), ptr[rax + size_t{8} * row]);
      add(RowPointer(row), LULL_ARGUMENT(a_offset));
    }
    mov(last_vector_, LULL_ARGUMENT(depth));
    sub(last_vector_, terms);
    Label next_panel, next_vector, done;
    L(next_panel);
    ClearSums();
    for (int i = 0; i < across_; ++i) {
      i == 0 ? mov(columns[0], LULL_ARGUMENT(b)) : mov(columns[i], columns[i - 1]);
      if (i > 0) add(columns[i], LULL_ARGUMENT(b_stride));
    }
    xor_(eax, eax);
    align(16);
    L(next_vector);
    FetchAhead();
    multiply(/*is_last=*/false);
    add(rax, terms);
    cmp(rax, last_vector_);
    jle(next_vector, T_NEAR);
    sub(rax, last_vector_);
    cmp(rax, terms);
    je(done, T_NEAR);
    neg(rax);  // Less than zero, by the overlap.
    for (int i = 0; i < across_; ++i) lea(columns[i], ptr[columns[i] + rax * b_bytes]);
    lea(rdx, ptr[rip + zeros_]);
    lea(rdx, ptr[rdx + rax * a_bytes + 64]);
    mov(rax, last_vector_);
    multiply(/*is_last=*/true);
    L(done);
    mov(rax, LULL_ARGUMENT(c));
    for (int row = 0; row < rows_; ++row) {
      StoreDots(row);
      add(rax, LULL_ARGUMENT(c_stride));
    }
    NextPanel(across_ * lane_bytes_, next_panel);
  }

  // Adds up the lanes of a row's sums, the same way for one column as for four, and stores at rax.
  void StoreDots(int row) {
    const Xmm spare = Factor(0);
    const auto sum = [&](int i) { return Sum(row, i % across_); };
    // Interleaves two vectors' elements of that size, and adds the halves.
    const auto merge = [&](const Xmm& x, const Xmm& y, int bytes) {
      bytes == 4 ? vunpckhps(spare, x, y) : vunpckhpd(spare, x, y);
      bytes == 4 ? vunpcklps(x, x, y) : vunpcklpd(x, x, y);
      Add(x, spare);
    };
    merge(sum(0), sum(1), lane_bytes_);
    if (across_ > 1) merge(sum(2), sum(3), lane_bytes_);
    if (lane_bytes_ == 4) merge(sum(0), sum(2), 8);
    for (int part = 0; part * 16 < across_ * lane_bytes_; ++part) {
      const int index = sum(2 * part).getIdx();
      const Xmm total(index), low(spare.getIdx());
      if (avx512_) {
        vextractf32x8(Xbyak::Ymm(spare.getIdx()), Xbyak::Zmm(index), 1);
        Add(Xbyak::Ymm(index), Xbyak::Ymm(spare.getIdx()));
      }
      avx512_ ? vextractf32x4(low, Xbyak::Ymm(index), 1) : vextractf128(low, Xbyak::Ymm(index), 1);
      Add(total, low);
      const Xbyak::Address c = ptr[rax + size_t{16} * part];
      Label store;
      cmp(LULL_ARGUMENT(add), 0);
      je(store);
      across_ > 1 ? vmovups(low, c) : lane_bytes_ == 4 ? vmovss(low, c) : vmovsd(low, c);
      Add(total, low);
      L(store);
      across_ > 1 ? vmovups(c, total) : lane_bytes_ == 4 ? vmovss(c, total) : vmovsd(c, total);
    }
  }

  const MicroKernelSpec spec_;
  const bool avx512_ = ActiveIsa() == Isa::kAvx512;
  const bool has_vnni_ = HasByteDots();
  const bool flips_ = spec_.word == Word::kByteQuad && spec_.a == spec_.b;
  const int vector_bytes_ = avx512_ ? 64 : 32, lane_bytes_ = static_cast<int>(SizeOf(spec_.lane));
  const int lanes_ = vector_bytes_ / lane_bytes_;
  // The last vector registers. Pairs need a mask only once they are done with the temporary.
  const int temporary_ = avx512_ ? 31 : 15;
  const int mask_ = temporary_ - (spec_.lane == i32 && spec_.word == Word::kLane ? 1 : 0);
  const int spare_ = spec_.form == Form::kDots && spec_.lane != i32 ? temporary_ + 1 : mask_;
  const Xbyak::Reg64 b_ = rbx, b_stride_ = rcx, table_ = rdx, ahead_ = rsi;
  const Xbyak::Reg64 a_step_ = rbp, last_vector_ = rbp;  // Along columns, and for dots.
  // In the red zone.
  const Xbyak::Address segments_left_ = qword[rsp - 8], first_word_ = qword[rsp - 16],
                       last_step_ = qword[rsp - 24];
  Label zeros_;  // 64 bytes, with as many of all ones on each side.
  Label *next_row_ = nullptr, *resume_ = nullptr;
  int rows_ = 0, across_ = 0;
  bool is_masked_ = false;
};

#undef LULL_ARGUMENT

}  // namespace

MicroKernels GenerateX86(const MicroKernelSpec& spec) {
  if (ActiveIsa() == Isa::kBaseline || spec.lane == i64) return {};
  if (const MicroKernel kernel = AmxKernel(spec)) {
    MicroKernels all{.height = kAmxHeight};
    for (auto& row : all.kernels) row.fill(kernel);
    return all;
  }
  // AVX2 cannot mask anything narrower than 32 bits.
  const bool loads_narrow = (spec.form == Form::kLanewise && spec.a != spec.lane) ||
                            (spec.form != Form::kPanels && spec.b != spec.lane);
  const int widest = spec.form == Form::kDots                    ? 1
                     : ActiveIsa() == Isa::kAvx2 && loads_narrow ? 0
                                                                 : spec.vectors;
  std::vector<uint8_t> bytes(64 << 10);
  MicroKernelEmitter emitter(bytes, spec);
  MicroKernels all{.height = emitter.Height(), .has_excess = emitter.flips()};
  std::vector<size_t> offsets;
  for (int rows = 1; rows <= all.height; ++rows) {
    for (int vectors = 0; vectors <= widest; ++vectors)
      offsets.push_back(emitter.Emit(rows, vectors));
  }
  all.code = MachineCode::Load({bytes.data(), emitter.Finish()});
  if (all.code == nullptr) throw std::bad_alloc();
  for (size_t i = 0; i < offsets.size(); ++i)
    all.kernels[i / (widest + 1)][i % (widest + 1)] = all.code->At<MicroKernel>(offsets[i]);
  return all;
}

// Three, where four would leave a last panel that is too narrow to run at full speed.
int X86PanelVectors(int64_t vectors) {
  if (ActiveIsa() != Isa::kAvx512) return static_cast<int>(std::min<int64_t>(vectors, 2));
  if (vectors <= kMaxMicroVectors) return static_cast<int>(vectors);
  return vectors < 16 && vectors % 4 != 0 && vectors % 3 != 1 ? 3 : 4;
}

Word FastestX86Word(Form form, DType a, DType b, DType lane) {
  if (ActiveIsa() == Isa::kBaseline || (form != Form::kPanels && form != Form::kDots))
    return Word::kLane;
  if (a == bf16 && b == bf16 && lane == f32 && HasDots(Xbyak::util::Cpu::tAVX512_BF16))
    return Word::kBf16Pair;
  if (lane != i32 || SizeOf(a) > 1 || SizeOf(b) > 1) return Word::kLane;
  return form == Form::kPanels && (a == i8 || b == i8) && HasByteDots() ? Word::kByteQuad
                                                                        : Word::kI16Pair;
}

bool HasByteDots() { return HasDots(Xbyak::util::Cpu::tAVX512_VNNI); }

}  // namespace lull::kernels::cpu
