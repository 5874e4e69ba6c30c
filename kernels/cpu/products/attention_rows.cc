#include "kernels/cpu/products/attention_rows.h"

#include <algorithm>
#include <limits>

#include "kernels/ir/transcendentals.h"
#include "kernels/ir/vector_math.h"

namespace lull::kernels::cpu {
namespace {

using enum AttentionRows::Array;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The code of one pass over the rows.
struct Pass {
  const AttentionKernel& kernel;
  VectorCode& code;

  Vector Read(AttentionRows::Array array) const { return Load(code, SumTypeOf(kernel), array); }
  static void Write(Vector value, AttentionRows::Array array) { Store(value, value.lane, array); }
  static Vector Reciprocal(Vector x) { return ZeroWhere(x == 0, 1 / x); }

  Vector Hidden(Vector scores, AttentionRows::Array flags) const {
    return Select(Load(code, boolean, flags), scores, scores.Constant(-kInfinity));
  }
  static Vector Biased(Vector scores, Vector bias) {
    return Select(bias == -kInfinity, bias, scores + bias);
  }

  Vector Dropped(Vector x) const {
    if (!kernel.dropout) return x;
    const Vector probability = Read(kProbability);
    const Vector draws = Cast(Load(code, f32, kDraws), f32, x.lane);
    return x * ZeroWhere(draws < probability, 1 / (1 - probability));
  }

  void Mask() const {
    Vector scores = Read(kScores) * Read(kScale);
    if (kernel.mask) {
      scores = kernel.mask->dtype == boolean ? Hidden(scores, kMask) : Biased(scores, Read(kMask));
    }
    if (kernel.causal) scores = Hidden(scores, kVisible);
    // A hidden value may have been NaN.
    if (kernel.cotangent && (kernel.mask || kernel.causal))
      Write(ZeroWhere(scores == -kInfinity, Read(kPulled)), kPulled);
    Write(scores, kScores);
    Apply(Opcode::kReduceMax, scores, kTop);
  }
  // A row with nothing to attend to gets zeros.
  void Grow() const {
    const Vector top = Read(kTop);
    const Vector grown = Exp(Read(kScores) - ZeroWhere(top == -kInfinity, top));
    Write(grown, kScores);
    Apply(Opcode::kReduceSum, grown, kTotal);
    if (kernel.cotangent) Apply(Opcode::kReduceSum, grown * Dropped(Read(kPulled)), kDot);
  }
  void Normalize() const {
    const Vector share = Reciprocal(Read(kTotal));
    const Vector weights = Read(kScores) * share;
    if (kernel.cotangent) {
      Write(weights * (Dropped(Read(kPulled)) - Read(kDot) * share) * Read(kScale), kPulled);
    }
    Write(Dropped(weights), kScores);
  }
};

}  // namespace

AttentionRows::AttentionRows(const AttentionKernel& kernel, bool jit) : dtype_(SumTypeOf(kernel)) {
  LoopNest loop{.dims = {kernel.queries, kernel.keys}};
  for (int array = 0; array < kArrayCount; ++array) {
    loop.operands.push_back({.dtype = dtype_, .strides = {0, array < kTop ? 1 : 0}});
  }
  loop.operands[kVisible].dtype = boolean;
  loop.operands[kDraws].dtype = f32;
  if (kernel.mask) {
    loop.operands[kMask] = {.dtype = kernel.mask->dtype,
                            .strides = {0, kernel.mask->strides.back()}};
  }
  for (int array = 0; array < kArrayCount; ++array) {
    column_strides_[array] = loop.operands[array].strides[1] * SizeOf(loop.operands[array].dtype);
  }
  for (const auto write : {&Pass::Mask, &Pass::Grow, &Pass::Normalize}) {
    loop.code.clear();
    (Pass{kernel, loop.code}.*write)();
    passes_.emplace_back(loop, jit);
  }
}

void AttentionRows::Run(const Arrays& arrays, int64_t rows, int64_t columns) const {
  VisitLane(dtype_, [&]<class T>(T) {
    const auto start = [&](Array array, T value) {
      std::fill_n(reinterpret_cast<T*>(arrays.pointers[array]), rows, value);
    };
    start(kTop, -std::numeric_limits<T>::infinity());
    start(kTotal, 0);
    start(kDot, 0);
  });
  for (const BlockCode& pass : passes_) {
    std::array pointers = arrays.pointers;
    pass({pointers.data(), arrays.row_strides.data(), column_strides_.data(), rows, columns});
  }
}

}  // namespace lull::kernels::cpu
