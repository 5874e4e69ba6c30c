#include <algorithm>
#include <array>
#include <ranges>
#include <tuple>
#include <utility>
#include <vector>

#include "graph/base/shapes.h"
#include "graph/passes/passes.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

constexpr int64_t kPackBytes = 16;
// Copying an element takes as long as some hundreds of multiply-adds, so each must be in that many.
// The whole must outlast the extra launches.
constexpr int64_t kMinPaddedSide = 256;
constexpr double kMinPaddedWork = 1 << 30;
// Of a factor that is computed again in its padded shape: its steps, and the large arrays it reads.
constexpr int kMaxPaddedSteps = 96, kMaxPaddedSources = 2;

struct ProductSizes {
  int64_t m, n, k;
  bool operator==(const ProductSizes&) const = default;
};

ProductSizes SizesOfProduct(const Program& program, Id id) {
  const Shape& own = program.TypeOf(id).shape;
  return {own[0], own[1], program.TypeOf(program.OperandsOf(id)[0]).shape[1]};
}

// Those that the library should see. Only the sizes that run along a line of memory grow.
ProductSizes PaddedSizes(const Program& program, Id id) {
  const auto [m, n, k] = SizesOfProduct(program, id);
  const auto is_turned = [&](int i) {
    return program.instructions[program.OperandsOf(id)[i]].op == Op::kTranspose;
  };
  const bool terms_lie_in_b = program.Attr<Matmul>(id).transposes_b != is_turned(1);
  const int64_t pack =
      kPackBytes / kernels::SizeOf(program.TypeOf(program.OperandsOf(id)[0]).dtype);
  return {is_turned(0) ? kernels::RoundUp(m, pack) : m, kernels::RoundUp(n, pack),
          !is_turned(0) || terms_lie_in_b ? kernels::RoundUp(k, pack) : k};
}

bool GainsByPadding(const Program& program, Id id) {
  if (program.instructions[id].op != Op::kMatmul || program.TypeOf(id).shape.rank() != 2 ||
      kernels::LaneOf(program.TypeOf(id).dtype) != f32)
    return false;
  const auto [m, n, k] = SizesOfProduct(program, id);
  return std::min({m, n, k}) >= kMinPaddedSide &&
         static_cast<double>(m * n) * static_cast<double>(k) >= kMinPaddedWork &&
         PaddedSizes(program, id) != ProductSizes{m, n, k};
}

// Makes one axis of a value longer, by doing the same to the steps that compute it. What the new
// places hold is not defined.
class Lengthener {
 public:
  Lengthener(int64_t length, int64_t large_size) : length_(length), large_size_(large_size) {}

  // The axis counts from the end. Recurses no deeper than kMaxPaddedSteps.
  Value Of(Value x, int axis) {
    if (const auto found = made_.find({x.id(), axis}); found != made_.end()) return found->second;
    const Value made = ++steps_ <= kMaxPaddedSteps ? Rebuilt(x, axis) : Value();
    if (!made && x.type().size() >= large_size_) ++sources_;
    return made_[{x.id(), axis}] = made ? made : WithZeros(x, axis);
  }

  Value WithZeros(Value x, int axis) const {
    return Emit(Op::kPad, TypeFor(x, axis), {x, x.Constant(0)}, Strided(x.shape().rank() + axis, 1),
                ConstantArgument(x.program(), 0));
  }

  bool has_few_sources() const { return sources_ <= kMaxPaddedSources; }

 private:
  Type TypeFor(Value x, int axis) const {
    return {WithSize(x.shape(), x.shape().rank() + axis, length_), x.dtype()};
  }

  // Empty for an op that must run as it is.
  Value Rebuilt(Value x, int axis) {
    const Instruction instruction = x.instruction();
    const Shape shape = x.shape();
    const Type type = TypeFor(x, axis);
    const auto again = [&](Values operands) {
      std::vector<Id> ids;
      for (const Value operand : operands) ids.push_back(operand.id());
      return Value(x.program(), x.program().Append(instruction, type, ids));
    };
    switch (x.op()) {
      case Op::kFill: return again({});
      case Op::kIota: return x.type().size() == shape[axis] ? again({}) : Value();
      case Op::kSlice:
        if (FixedStart(x.program(), x.id()) != 0 || x[0].type() != type) return {};
        sources_ += 1;
        return x[0];
      case Op::kTranspose: {
        const auto from = static_cast<int>(x.Attr<Order>().Axes(shape.rank()).end()[axis]);
        return again(std::array{Of(x[0], from - shape.rank())});
      }
      case Op::kReshape:
        if (axis != -1 || x[0].shape().rank() == 0 || x[0].shape()[-1] != shape[-1]) return {};
        break;
      case Op::kBarrier:
      case Op::kBroadcast: break;
      default:
        if (RulesOf(x.op()).kind != OpKind::kElementwise) return {};
    }
    std::vector<Value> operands;
    for (int i = 0; i < instruction.operand_count; ++i) {
      const bool varies = x[i].shape().rank() >= -axis && x[i].shape()[axis] == shape[axis];
      operands.push_back(varies ? Of(x[i], axis) : x[i]);
    }
    return again(operands);
  }

  const int64_t length_, large_size_;
  HashMap<std::pair<Id, int>, Value> made_;
  int steps_ = 0, sources_ = 0;
};

// With zeros up to that length. The axis counts from the end.
Value PaddedTo(Value x, int axis, int64_t length) {
  const Shape shape = x.shape();
  if (shape[axis] == length) return x;
  // The zeros are chosen in the shape of the loop that computes the value.
  if (x.op() == Op::kReshape && axis == -1 && x[0].shape()[-1] == shape[-1])
    return ReshapeTo(PaddedTo(x[0], axis, length), WithSize(shape, shape.rank() - 1, length));
  Lengthener longer(length, x.type().size());
  if (RulesOf(x.op()).kind != OpKind::kElementwise) return longer.WithZeros(x, axis);
  const Value made = longer.Of(x, axis);
  if (!longer.has_few_sources()) return longer.WithZeros(x, axis);
  const Value places = Iota(x.program(), WithSize(ToShape(kernels::Dims(-axis, 1)), 0, length));
  return Where(places < static_cast<double>(shape[axis]), made, made.Constant(0));
}

}  // namespace

Program PadProducts(Program program) {
  const auto ids = std::views::iota(0, program.size());
  if (std::ranges::none_of(ids, [&](Id id) { return GainsByPadding(program, id); })) return program;
  Rewrite copy(program);
  // Both products of a backward pass take one cotangent.
  HashMap<std::tuple<Id, int, int64_t>, Value> padded;
  const auto pad = [&](Value x, int axis, int64_t length) {
    const bool is_turned = x.op() == Op::kTranspose && x.Attr<Order>() != kRowMajor;
    const Value stored = is_turned ? x[0] : x;
    const int own = is_turned ? -3 - axis : axis;
    Value& made = padded[{stored.id(), own, length}];
    copy.result.build.appending = stored.instruction().from;
    if (!made) made = PaddedTo(stored, own, length);
    return is_turned ? Emit(Op::kTranspose, {made}, x.attribute()) : made;
  };
  for (const Id id : ids) {
    if (!GainsByPadding(program, id)) {
      copy.Keep(id);
      continue;
    }
    const auto [m, n, k] = PaddedSizes(program, id);
    const auto matmul = program.Attr<Matmul>(id);
    const std::vector<Id> operands = copy.OperandsOf(id);
    const int columns = matmul.transposes_b ? -2 : -1;
    const Value a = pad(pad({copy.result, operands[0]}, -2, m), -1, k),
                b = pad(pad({copy.result, operands[1]}, columns, n), -3 - columns, k);
    copy.result.build.appending = program.instructions[id].from;
    const Shape& shape = program.TypeOf(id).shape;
    Value product = Emit(Op::kMatmul, {a, b}, matmul);
    for (const int axis : {0, 1}) {
      if (product.shape()[axis] != shape[axis]) product = SliceOf(product, axis, 0, shape[axis]);
    }
    copy.renamed[id] = product.id();
  }
  copy.result.build.appending = {};
  return Simplify(std::move(copy).Finish());
}

}  // namespace lull::graph
