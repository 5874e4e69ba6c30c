#include "graph/transforms/joint_pullbacks.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "graph/base/shapes.h"
#include "graph/program/ops/gather.h"
#include "graph/program/ops/matrices.h"

namespace lull::graph {
namespace {

// These limit one joined product, and so the copies that it needs.
constexpr int64_t kMaxJoinedLength = 4096;
constexpr size_t kMaxJoinedParts = 512;
// A product whose own sums are longer than this is efficient as it is.
constexpr int64_t kMaxShortLength = 128;
// Copying this many elements costs less than a kernel does.
constexpr int64_t kFewElements = 4096;

// The axis of the cotangent, and that of the other operand, over which the product's term sums.
std::pair<int, int> SummedAxes(Value y, int operand) {
  return operand == 1 ? std::pair(0, 0) : std::pair(1, y.Attr<Matmul>().transposes_b ? 0 : 1);
}

}  // namespace

Cotangent PullRows(Value source, std::span<const ReturnedRow> rows, bool tagged) {
  Program& program = source.program();
  const Type stack = program.TypeOf(rows[0].cotangent);
  const int64_t size = stack.size() / stack.shape[0];
  const Type result{{source.type().size() / size, size}, stack.dtype};
  const auto zero =
      Pick{ConstantArgument(program, kernels::ElementBits(stack.dtype, Unselected(tagged))),
           Pick::kArgument};
  std::vector<Pick> picks(result.shape[0], zero);
  std::vector<Pick> repeats;
  std::vector<Pick> places;
  for (const auto [to, from, cotangent] : rows) {
    if (picks[to].source == Pick::kArgument) {
      picks[to] = {from, cotangent};
    } else {
      repeats.push_back({from, cotangent});
      places.push_back({ConstantArgument(program, to), Pick::kArgument});
    }
  }
  Value sum = Gather(program, result, picks);
  if (!repeats.empty()) {
    const DType lane = kernels::LaneOf(stack.dtype);
    const Value terms = Gather(program, {{std::ssize(repeats), size}, stack.dtype}, repeats);
    const Value indices = Gather(program, {{std::ssize(places)}, i64}, places);
    sum = Emit(Op::kScatterAdd, {CastTo(sum, lane), indices, CastTo(terms, lane)});
  }
  return CastTo(Cotangent{ReshapeTo(sum, source.shape()), tagged}, source.dtype());
}

bool IsWorthJoining(Value y, int operand) {
  if (y[0].shape().rank() != 2 || y[1].shape().rank() != 2) return false;
  const int64_t copied = y.type().size() + y[1 - operand].type().size();
  return y.shape()[SummedAxes(y, operand).first] <= kMaxShortLength &&
         copied < std::max(kFewElements, 2 * y[operand].type().size());
}

void PullProducts(std::vector<SharedProduct> products, absl::FunctionRef<void(Value)> add) {
  // In the order of the forward pass, in which the operands may already lie side by side.
  std::ranges::reverse(products);
  const auto form = [](const SharedProduct& one) {
    return std::tuple(one.operand, one.y.attribute().words()[0], one.cotangent.dtype(),
                      one.y[1 - one.operand].dtype());
  };
  std::ranges::stable_sort(products, {}, form);
  for (auto next = products.begin(); next != products.end();) {
    const SharedProduct first = *next;
    const auto [own_axis, other_axis] = SummedAxes(first.y, first.operand);
    std::vector<Value> cotangents;
    std::vector<Value> others;
    for (int64_t length = 0; next != products.end() && form(*next) == form(first) &&
                             length < kMaxJoinedLength && others.size() < kMaxJoinedParts;
         ++next) {
      length += cotangents.emplace_back(next->cotangent).shape()[own_axis];
      others.push_back(next->y[1 - first.operand]);
    }
    const Value cotangent = Concat(cotangents, own_axis);
    add(PullMatmul(Concat(others, other_axis), cotangent, first.operand, first.y.Attr<Matmul>()));
  }
}

}  // namespace lull::graph
