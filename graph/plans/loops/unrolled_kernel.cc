#include <algorithm>
#include <cstdlib>
#include <functional>
#include <tuple>
#include <utility>
#include <vector>

#include "graph/plans/loops/body_kernel.h"
#include "graph/plans/loops/unrolled_linalg.h"
#include "graph/program/fusibility.h"
#include "graph/program/value.h"
#include "kernels/ir/draws.h"
#include "kernels/ir/vector_math.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

using kernels::Dims;
using kernels::Opcode;
using kernels::Vector;

// Past these, kernels that use whole vectors are the faster.
constexpr int64_t kMaxUnrolledElements = 64;
constexpr size_t kMaxUnrolledCode = 4000, kMaxCodePerOp = 40, kOpsPerDraw = 25;
// What the interpreter has registers for, and what a GPU's kernel has parameters for.
constexpr int kMaxLiveValues = 500;
constexpr size_t kMaxUnrolledOperands = 240;

// A value's registers, in row-major order.
using Elements = std::vector<Vector>;

// Where each element of that shape lies, in row-major order.
std::vector<int64_t> OffsetsOf(const Shape& shape, const Dims& strides) {
  std::vector<int64_t> offsets = {0};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    std::vector<int64_t> finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < shape[axis]; ++i) finer.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

// For each element of the wider shape, the one of the narrower that broadcasts to it.
std::vector<int64_t> BroadcastOffsets(const Shape& narrow, const Shape& wide) {
  return OffsetsOf(wide, BroadcastStrides(StridesIn(narrow, kRowMajor), narrow, wide));
}

int MostLiveValues(const kernels::VectorCode& code) {
  std::vector<int> ending(code.size());
  for (const kernels::Register last : LastUses(code)) ++ending[last];
  int live = 0, most = 0;
  for (const int ended : ending) {
    most = std::max(most, ++live);
    live -= ended;
  }
  return most;
}

class BodyUnroller {
 public:
  explicit BodyUnroller(Program body) : body_(std::move(body)), memory_(body_, kernel_) {}

  std::optional<kernels::IteratedKernel> Run() && {
    size_t ops = 0;
    for (Id id = 0; id < body_.size(); ++id) {
      const Value y(body_, id);
      if (code().size() > 2 * kMaxUnrolledCode) return std::nullopt;
      if (values_.emplace_back(Compute(y)).empty()) return std::nullopt;
      // A draw's kernel takes as long as several others.
      ops += y.op() == Op::kRandom ? kOpsPerDraw : body_.RulesAt(id).kind > OpKind::kView ? 1 : 0;
    }
    // Last, since a state is updated in place.
    for (int32_t i = 0; i < std::ssize(body_.outputs); ++i) {
      for (int64_t at = 0; const Vector element : values_[body_.outputs[i]])
        memory_.Store(element, i, {1}, at++);
    }
    if (alarm_) kernels::Store(*alarm_, boolean, memory_.Alarm());
    code() = Pruned(code());
    const auto computes = [](const kernels::VectorInstruction& each) {
      return each.opcode != Opcode::kConstant;
    };
    const auto size = static_cast<size_t>(std::ranges::count_if(code(), computes));
    const bool fits = size <= std::min(kMaxUnrolledCode, kMaxCodePerOp * (ops + 1)) &&
                      MostLiveValues(code()) <= kMaxLiveValues &&
                      kernel_.loop.operands.size() <= kMaxUnrolledOperands;
    return fits ? std::optional(std::move(kernel_)) : std::nullopt;
  }

 private:
  kernels::VectorCode& code() { return kernel_.loop.code; }
  const Elements& Of(Value x) const { return values_[x.id()]; }

  Vector Zero(DType lane) { return Append(code(), {.opcode = Opcode::kConstant, .lane = lane}); }

  // Empty for an op that it cannot unroll.
  Elements Compute(Value y) {
    const OpRules& rules = RulesOf(y.op());
    if (rules.kind == OpKind::kElementwise) return Map(y);
    if (rules.kind == OpKind::kReduction) return Reduce(y);
    Elements all;
    switch (y.op()) {
      case Op::kInput:
        for (int64_t i = 0; i < y.type().size(); ++i) all.push_back(memory_.Load(y.id(), {1}, i));
        return all;
      case Op::kFill: all.assign(y.type().size(), memory_.Load(y.id(), {1})); return all;
      case Op::kIota:
        for (int64_t i = 0; i < y.type().size(); ++i) all.push_back(Zero(y.dtype()).Bits(i));
        return all;
      case Op::kBarrier:
      case Op::kReshape: return Of(y[0]);
      case Op::kBroadcast: return Pick(y[0], BroadcastOffsets(y[0].shape(), y.shape()));
      case Op::kTranspose:
        return Pick(y[0], OffsetsOf(y.shape(),
                                    Permute(StridesIn(y[0].shape(), kRowMajor), y.Attr<Order>())));
      case Op::kSlice: return Slice(y);
      case Op::kPad: return Place(y, y[0], Elements(y.type().size(), Of(y[1])[0]));
      case Op::kAddToSlice: return Place(y, y[1], Of(y[0]));
      case Op::kConcat: return Join(y);
      case Op::kMatmul: return Multiply(y);
      case Op::kCholesky:
      case Op::kTriangularSolve: return Eliminate(y);
      case Op::kCheck: return Check(y);
      case Op::kRandom: return DrawFloats(y);
      default: return {};
    }
  }

  Elements Pick(Value x, const std::vector<int64_t>& offsets) const {
    Elements picked;
    for (const int64_t offset : offsets) picked.push_back(Of(x)[offset]);
    return picked;
  }

  Elements Map(Value y) {
    std::vector<Elements> operands;
    operands.reserve(y.instruction().operand_count);
    for (int i = 0; i < y.instruction().operand_count; ++i)
      operands.push_back(Pick(y[i], BroadcastOffsets(y[i].shape(), y.shape())));
    Elements all;
    for (int64_t at = 0; at < y.type().size(); ++at) {
      Elements own;
      for (const Elements& operand : operands) own.push_back(operand[at]);
      all.push_back(LowerElement(y, own));
    }
    return all;
  }

  Elements Reduce(Value y) {
    const Opcode fold = RulesOf(y.op()).fold;
    Elements totals(y.type().size(), Zero(y.dtype()).Bits(IdentityOf(fold, y.dtype())));
    for (size_t i = 0; const int64_t at : BroadcastOffsets(y.shape(), y[0].shape())) {
      const Vector term = Of(y[0])[i++];
      totals[at] = fold == Opcode::kReduceSum   ? totals[at] + term
                   : fold == Opcode::kReduceMax ? Maximum(totals[at], term)
                                                : Minimum(totals[at], term);
    }
    return totals;
  }

  static Elements Converted(Elements all, DType from, DType to) {
    for (Vector& element : all) element = from == to ? element : Cast(element, from, to);
    return all;
  }

  Elements Multiply(Value y) {
    const Shape a = y[0].shape(), b = y[1].shape(),
                batch = Part(y.shape(), 0, y.shape().rank() - 2);
    const int64_t m = y.shape()[-2], n = y.shape()[-1], k = a[-1];
    const std::vector<int64_t> lefts = BroadcastOffsets(Part(a, 0, a.rank() - 2), batch);
    const std::vector<int64_t> rights = BroadcastOffsets(Part(b, 0, b.rank() - 2), batch);
    const bool transposes = y.Attr<Matmul>().transposes_b;
    const DType lane = kernels::LaneOf(y.dtype());
    const Elements x = Converted(Of(y[0]), y[0].dtype(), lane),
                   w = Converted(Of(y[1]), y[1].dtype(), lane);
    Elements sums(y.type().size(), Zero(lane));
    for (int64_t at = 0; at < std::ssize(sums); ++at) {
      const int64_t matrix = at / (m * n), row = at / n % m, column = at % n;
      for (int64_t i = 0; i < k; ++i) {
        const Vector left = x[(lefts[matrix] * m + row) * k + i];
        const Vector right =
            w[rights[matrix] * k * n + (transposes ? column * k + i : i * n + column)];
        sums[at] = kernels::IsFloat(y.dtype()) ? MultiplyAdd(left, right, sums[at])
                                               : sums[at] + left * right;
      }
    }
    return Converted(std::move(sums), lane, y.dtype());
  }

  Elements Eliminate(Value y) const {
    const int64_t side = y[0].shape()[-1], size = y.shape()[-2] * y.shape()[-1];
    Elements all;
    for (int64_t i = 0; i * size < y.type().size(); ++i) {
      const auto a = std::span(Of(y[0])).subspan(i * side * side, side * side);
      const Elements own = y.op() == Op::kCholesky
                               ? UnrolledCholesky(a, side)
                               : UnrolledSolution(a, std::span(Of(y[1])).subspan(i * size, size),
                                                  side, y.Attr<LinalgMode>().mode);
      all.insert(all.end(), own.begin(), own.end());
    }
    return all;
  }

  // Once the alarm is raised, the results are not used.
  Elements Check(Value y) {
    if (!alarm_) alarm_ = kernels::Load(code(), boolean, memory_.Alarm());
    for (const Vector is_bad : Of(y[1])) alarm_ = *alarm_ | is_bad;
    return Of(y[0]);
  }

  Elements DrawFloats(Value y) {
    if (!kernels::IsFloat(y.dtype())) return {};
    const auto draw = y.Attr<Draw>();
    const Vector number = memory_.LoadArgument(y.instruction().argument, i64, {1});
    Elements all;
    for (int64_t block = draw.chunk.first / (y.dtype() == f32 ? 4 : 2);
         std::ssize(all) < y.type().size(); ++block) {
      for (const Vector value : UniformBlock(Of(y[0])[0], number, block, y.dtype()))
        all.push_back(value);
    }
    for (size_t i = 0; draw.distribution == kernels::Distribution::kNormal && i < all.size();
         i += 2)
      std::tie(all[i], all[i + 1]) = NormalPair(all[i], all[i + 1]);
    all.resize(y.type().size());
    return all;
  }

  Elements Join(Value y) const {
    Elements all;
    const int64_t rows = kernels::Product(Part(y.shape(), 0, y.Attr<Axis>().axis));
    for (int64_t row = 0; row < rows; ++row) {
      for (int i = 0; i < y.instruction().operand_count; ++i) {
        const int64_t length = std::ssize(Of(y[i])) / rows;
        all.insert(all.end(), Of(y[i]).begin() + row * length,
                   Of(y[i]).begin() + (row + 1) * length);
      }
    }
    return all;
  }

  // A slice's start is mostly an argument. So this calls use(the offsets of its elements in the
  // whole, choose) for each start that it could have. choose(a, b) is a if it starts there.
  void ForEachStart(Value y, const Shape& part, const Shape& whole, const auto& use) {
    const auto slice = y.Attr<Strided>();
    Dims strides = StridesIn(whole, kRowMajor);
    const int64_t stride = strides[slice.axis], step = part[slice.axis] > 1 ? slice.step : 1;
    const int64_t reach = (part[slice.axis] - 1) * step;
    strides[slice.axis] *= step;
    int64_t first = std::max<int64_t>(-reach, 0),
            end = whole[slice.axis] - std::max<int64_t>(reach, 0);
    if (const auto fixed = body_.ConstantOf(y.id()))
      end = (first = static_cast<int64_t>(*fixed)) + 1;
    for (int64_t start = first; start < end; ++start) {
      std::vector<int64_t> offsets = OffsetsOf(part, strides);
      for (int64_t& offset : offsets) offset += start * stride;
      use(offsets, [&](Vector a, Vector b) {
        return end - first == 1 ? a : Select(StartsAt(y.instruction().argument, start), a, b);
      });
    }
  }

  Vector StartsAt(int32_t argument, int64_t start) {
    const auto [entry, is_new] = starts_at_.try_emplace({argument, start});
    if (is_new)
      entry->second = memory_.LoadArgument(argument, i64, {1}) == static_cast<double>(start);
    return entry->second;
  }

  Elements Slice(Value y) {
    Elements all;
    ForEachStart(y, y.shape(), y[0].shape(),
                 [&](const std::vector<int64_t>& offsets, const auto& choose) {
                   const Elements picked = Pick(y[0], offsets);
                   if (all.empty()) return void(all = picked);
                   for (size_t i = 0; i < all.size(); ++i) all[i] = choose(picked[i], all[i]);
                 });
    return all;
  }

  Elements Place(Value y, Value part, const Elements& base) {
    Elements all = base;
    if (Of(part).empty()) return all;
    ForEachStart(y, part.shape(), y.shape(),
                 [&](const std::vector<int64_t>& offsets, const auto& choose) {
                   for (size_t i = 0; const int64_t at : offsets) {
                     const Vector value = Of(part)[i++];
                     all[at] = choose(y.op() == Op::kPad ? value : base[at] + value, all[at]);
                   }
                 });
    return all;
  }

  Program body_;
  kernels::IteratedKernel kernel_{.loop = {.dims = {1}, .may_stream = false},
                                  .count_argument = LoopSignature::kCount};
  BodyOperands memory_;
  std::vector<Elements> values_;
  std::optional<Vector> alarm_;
  HashMap<std::pair<int32_t, int64_t>, Vector> starts_at_;
};

}  // namespace

std::optional<kernels::IteratedKernel> UnrolledKernel(const Program& body) {
  for (Id id = 0; id < body.size(); ++id) {
    if (body.TypeOf(id).size() > kMaxUnrolledElements) return std::nullopt;
  }
  return BodyUnroller(body).Run();
}

}  // namespace lull::graph
