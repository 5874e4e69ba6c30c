// The vector IR's arithmetic, from registers to registers, for AVX2 and AVX-512.
#pragma once

#include <xbyak/xbyak.h>

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "kernels/cpu/isa.h"
#include "kernels/ir/dtype.h"
#include "kernels/ir/vector_ir.h"

namespace lull::kernels::cpu {

// Every value has the same number of lanes. So beside 64-bit lanes, 32-bit ones fill half a
// register.
class VectorAssembler : protected Xbyak::CodeGenerator {
 protected:
  using Xmm = Xbyak::Xmm;

  VectorAssembler(std::vector<uint8_t>& buffer, Isa isa, int64_t widest_lane_bytes)
      : CodeGenerator(buffer.size(), buffer.data()),
        avx512_(isa == Isa::kAvx512),
        register_bytes_(avx512_ ? 64 : 32),
        lanes_(register_bytes_ / static_cast<int>(widest_lane_bytes)),
        registers_(avx512_ ? 32 : 16) {}

  // Takes a register away from the allocator.
  int Reserve() { return --registers_; }

  static Xmm Sized(int index, int64_t bytes) {
    using Xbyak::Operand;
    return {bytes == 64 ? Operand::ZMM : bytes == 32 ? Operand::YMM : Operand::XMM, index};
  }
  Xmm Whole(int index) const { return Sized(index, register_bytes_); }
  // Just wide enough for an element of that type in each lane.
  Xmm Holding(int index, DType dtype) const { return Sized(index, lanes_ * SizeOf(dtype)); }
  Xmm Holding(const Xmm& v, DType dtype) const { return Holding(v.getIdx(), dtype); }
  static Xmm Low(const Xmm& v) { return Xmm(v.getIdx()); }
  static const Xbyak::Ymm& AsYmm(const Xmm& v) { return static_cast<const Xbyak::Ymm&>(v); }

  void Broadcast(const Xmm& d, const Xbyak::Address& from, DType lane) {
    if (SizeOf(lane) == 1) return vpbroadcastb(d, from);
    SizeOf(lane) == 8 ? vpbroadcastq(d, from) : vbroadcastss(d, from);
  }

  // Any instruction that neither touches memory nor calls.
  void Compute(const VectorInstruction& instruction, const Xmm& d, const Xmm& a, const Xmm& b,
               const Xmm& c) {
    using enum Opcode;
    const DType lane = instruction.lane;
    switch (instruction.opcode) {
      case kConvert: return Convert(d, lane, Holding(a, instruction.memory), instruction.memory);
      case kRoundToF16: vcvtps2ph(Holding(d, f16), a, 0); return vcvtph2ps(d, Holding(d, f16));
      case kMultiplyAdd: return MultiplyAdd(lane, d, a, b, c);
      case kSqrt: return lane == f32 ? vsqrtps(d, a) : vsqrtpd(d, a);
      case kRound: return Round(lane, d, a, 0);
      case kFloor: return Round(lane, d, a, 1);
      case kCeil: return Round(lane, d, a, 2);
      case kAnd: return vandps(d, a, b);
      case kAndNot: return vandnps(d, a, b);
      case kOr: return vorps(d, a, b);
      case kXor: return vxorps(d, a, b);
      case kShiftLeft:
        return lane == i32 ? vpslld(d, a, instruction.immediate)
                           : vpsllq(d, a, instruction.immediate);
      case kShiftRight:
        if (lane == i64 && !avx512_) return ShiftI64Right(d, a, instruction.immediate);
        return lane == i32 ? vpsrad(d, a, instruction.immediate)
                           : vpsraq(d, a, instruction.immediate);
      case kShiftLeftBy: return lane == i32 ? vpsllvd(d, a, b) : vpsllvq(d, a, b);
      case kShiftRightBy:
        if (lane == i64 && !avx512_) return ShiftI64Right(d, a, b);
        return lane == i32 ? vpsravd(d, a, b) : vpsravq(d, a, b);
      case kEqual: return Compare(kIfEqual, lane, d, a, b);
      case kNotEqual: return Compare(kIfNotEqual, lane, d, a, b);
      case kLess: return Compare(kIfLess, lane, d, a, b);
      case kLessEqual: return Compare(kIfLessEqual, lane, d, a, b);
      case kSelect: return Select(d, a, b, c);
      default: return Arithmetic(instruction.opcode, lane, d, a, b);
    }
  }

  void Fold(Opcode reduction, DType lane, const Xmm& total, const Xmm& a) {
    using enum Opcode;
    const Opcode opcode = reduction == kReduceSum ? kAdd : reduction == kReduceMax ? kMax : kMin;
    if (opcode == kAdd || !IsFloat(lane)) return Arithmetic(opcode, lane, total, total, a);
    // vmaxps keeps only its second source's NaN. A mask of all ones is a NaN too, and stands for
    // a's.
    const Xmm unordered = Holding(temporary_, lane);
    Compare(kIfUnordered, lane, unordered, a, a);
    Arithmetic(opcode, lane, total, a, total);
    vorps(total, total, unordered);
  }

  // Leaves the result in the first lane.
  void FoldLanes(Opcode reduction, DType lane, const Xmm& total, const Xmm& spare) {
    constexpr uint8_t kSwapHalves = 0x4e;
    constexpr uint8_t kSwapPairs = 0xb1;
    for (int64_t distance = total.getBit() / 16; distance >= SizeOf(lane); distance /= 2) {
      const uint8_t order = distance == 32 || distance == 8 ? kSwapHalves : kSwapPairs;
      if (distance < 4) {
        vpsrldq(spare, total, static_cast<uint8_t>(distance));
      } else if (distance < 16) {
        vpermilps(spare, total, order);
      } else if (avx512_) {
        vshuff32x4(AsYmm(spare), AsYmm(total), total, total.isZMM() ? order : 1);
      } else {
        vperm2f128(AsYmm(spare), AsYmm(total), total, 1);
      }
      Fold(reduction, lane, total, spare);
    }
  }

  const bool avx512_;
  const int register_bytes_, lanes_;
  int registers_;  // Those not reserved.
  const int temporary_ = Reserve();

 private:
  // As vcmpps and vpcmpd both number them.
  enum Predicate : uint8_t { kIfEqual, kIfLess, kIfLessEqual, kIfUnordered, kIfNotEqual };

  void Arithmetic(Opcode opcode, DType lane, const Xmm& d, const Xmm& a, const Xmm& b) {
    if (SizeOf(lane) == 1) return ArithmeticOnBytes(opcode, lane == i8, d, a, b);
    const bool is_sum = opcode == Opcode::kAdd || opcode == Opcode::kSubtract;
    if (lane == i64 && !avx512_ && !is_sum) return ArithmeticOnI64(opcode, d, a, b);
#define LULL_BY_LANE(for_f32, for_f64, for_i32, for_i64) \
  (lane == f32   ? for_f32(d, a, b)                      \
   : lane == f64 ? for_f64(d, a, b)                      \
   : lane == i32 ? for_i32(d, a, b)                      \
                 : for_i64(d, a, b))
    switch (opcode) {
      case Opcode::kAdd: return LULL_BY_LANE(vaddps, vaddpd, vpaddd, vpaddq);
      case Opcode::kSubtract: return LULL_BY_LANE(vsubps, vsubpd, vpsubd, vpsubq);
      case Opcode::kMultiply: return LULL_BY_LANE(vmulps, vmulpd, vpmulld, vpmullq);
      case Opcode::kMin: return LULL_BY_LANE(vminps, vminpd, vpminsd, vpminsq);
      case Opcode::kMax: return LULL_BY_LANE(vmaxps, vmaxpd, vpmaxsd, vpmaxsq);
      case Opcode::kDivide: return lane == f32 ? vdivps(d, a, b) : vdivpd(d, a, b);
      default: throw std::logic_error("not an arithmetic instruction");
    }
#undef LULL_BY_LANE
  }

  void ArithmeticOnBytes(Opcode opcode, bool is_signed, const Xmm& d, const Xmm& a, const Xmm& b) {
    switch (opcode) {
      case Opcode::kAdd: return vpaddb(d, a, b);
      case Opcode::kSubtract: return vpsubb(d, a, b);
      case Opcode::kMin: return is_signed ? vpminsb(d, a, b) : vpminub(d, a, b);
      default: return is_signed ? vpmaxsb(d, a, b) : vpmaxub(d, a, b);
    }
  }

  // These two make up for instructions that AVX2 lacks.
  void ArithmeticOnI64(Opcode opcode, const Xmm& d, const Xmm& a, const Xmm& b) {
    const Xmm t = Whole(temporary_);
    if (opcode != Opcode::kMultiply) {
      vpcmpgtq(t, a, b);
      return opcode == Opcode::kMin ? vblendvpd(d, a, b, t) : vblendvpd(d, b, a, t);
    }
    // The two products of a high half with a low one, added up in the high half.
    vpshufd(t, b, 0xb1);
    vpmulld(t, t, a);
    vphaddd(t, t, t);
    vpshufd(t, t, 0x50);
    vpsllq(t, t, 32);
    vpmuludq(d, a, b);
    vpaddq(d, d, t);
  }

  void ShiftI64Right(const Xmm& d, const Xmm& a, uint8_t bits) {
    const Xmm sign = Whole(temporary_);
    vpxor(sign, sign, sign);
    vpcmpgtq(sign, sign, a);
    vpxor(d, a, sign);
    vpsrlq(d, d, bits);
    vpxor(d, d, sign);
  }

  // d may be either source, so the shifted sign bit is ready before that is written.
  void ShiftI64Right(const Xmm& d, const Xmm& a, const Xmm& bits) {
    const Xmm sign = Whole(temporary_);
    vpcmpeqq(sign, sign, sign);
    vpsllq(sign, sign, 63);
    vpsrlvq(sign, sign, bits);
    vpsrlvq(d, a, bits);
    vpxor(d, d, sign);
    vpsubq(d, d, sign);
  }

  void Convert(const Xmm& d, DType to, const Xmm& a, DType from) {
    if (to == f32)
      return from == f64 ? vcvtpd2ps(d, a) : from == i32 ? vcvtdq2ps(d, a) : vcvtqq2ps(d, a);
    if (to == f64)
      return from == f32 ? vcvtps2pd(d, a) : from == i32 ? vcvtdq2pd(d, a) : vcvtqq2pd(d, a);
    if (from == f32) return to == i32 ? vcvttps2dq(d, a) : vcvttps2qq(d, a);
    if (from == f64) return to == i32 ? vcvttpd2dq(d, a) : vcvttpd2qq(d, a);
    if (to == i64) return vpmovsxdq(d, a);
    if (avx512_) return vpmovqd(d, a);
    constexpr uint8_t kEvenOnes = 0x88;
    vextracti128(Xmm(temporary_), AsYmm(a), 1);
    vshufps(d, Low(a), Xmm(temporary_), kEvenOnes);
  }

  void Round(DType lane, const Xmm& d, const Xmm& a, uint8_t mode) {
    if (avx512_) return lane == f32 ? vrndscaleps(d, a, mode) : vrndscalepd(d, a, mode);
    lane == f32 ? vroundps(d, a, mode) : vroundpd(d, a, mode);
  }

  // The instruction overwrites one of its three sources.
  void MultiplyAdd(DType lane, const Xmm& d, const Xmm& a, const Xmm& b, const Xmm& c) {
    if (d == c) return lane == f32 ? vfmadd231ps(d, a, b) : vfmadd231pd(d, a, b);
    if (d != a && d != b) vmovaps(d, a);
    const Xmm& factor = d == b ? a : b;
    lane == f32 ? vfmadd213ps(d, factor, c) : vfmadd213pd(d, factor, c);
  }

  void Select(const Xmm& d, const Xmm& mask, const Xmm& b, const Xmm& c) {
    if (!avx512_) return vblendvps(d, c, b, mask);
    // One truth table, with its inputs in three orders.
    if (d == b) return vpternlogd(d, mask, c, 0xe2);
    if (d == c) return vpternlogd(d, mask, b, 0xb8);
    if (d != mask) vmovaps(d, mask);
    vpternlogd(d, b, c, 0xca);
  }

  void Compare(Predicate predicate, DType lane, const Xmm& d, const Xmm& a, const Xmm& b) {
    const bool narrow = SizeOf(lane) == 4;
    if (SizeOf(lane) == 1) {
      lane == i8 ? vpcmpb(k2, a, b, predicate) : vpcmpub(k2, a, b, predicate);
      return vpmovm2b(d, k2);
    }
    if (avx512_) {
      if (IsFloat(lane)) {
        narrow ? vcmpps(k2, a, b, predicate) : vcmppd(k2, a, b, predicate);
      } else {
        narrow ? vpcmpd(k2, a, b, predicate) : vpcmpq(k2, a, b, predicate);
      }
      return narrow ? vpmovm2d(d, k2) : vpmovm2q(d, k2);
    }
    if (IsFloat(lane)) return narrow ? vcmpps(d, a, b, predicate) : vcmppd(d, a, b, predicate);
    if (predicate == kIfLess) return narrow ? vpcmpgtd(d, b, a) : vpcmpgtq(d, b, a);
    if (predicate == kIfLessEqual) {
      narrow ? vpcmpgtd(d, a, b) : vpcmpgtq(d, a, b);
    } else {
      narrow ? vpcmpeqd(d, a, b) : vpcmpeqq(d, a, b);
    }
    if (predicate == kIfEqual) return;
    const Xmm ones = Holding(temporary_, lane);
    vpcmpeqd(ones, ones, ones);
    vxorps(d, d, ones);
  }
};

}  // namespace lull::kernels::cpu
