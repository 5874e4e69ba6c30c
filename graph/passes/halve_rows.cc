#include "graph/passes/halve_rows.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "graph/base/shapes.h"
#include "graph/program/rewrite.h"

namespace lull::graph {
namespace {

// With fewer rows, a product is bound by reading its weight, which each half would do again.
constexpr int64_t kMinRowsToHalve = 16;
// Of an iteration. The weights must fit each core's own cache.
constexpr double kMinHalvedTerms = 1 << 17, kMaxHalvedTerms = 1 << 25;
constexpr int64_t kMaxSharedBytes = 1 << 20;

enum class Share : uint8_t { kUnused, kWhole, kHalf };

// What a half of the instruction needs of its operand i, or nothing if its rows meet.
std::optional<Share> ShareOfOperand(const Program& body, Id id, size_t i) {
  const Op op = body.instructions[id].op;
  const Shape &own = body.TypeOf(id).shape, &from = body.TypeOf(body.OperandsOf(id)[i]).shape;
  const Share aligned =
      from.rank() == own.rank() && from[0] == own[0] ? Share::kHalf : Share::kWhole;
  const auto unless = [&](bool meet) { return meet ? std::nullopt : std::optional(aligned); };
  switch (op) {
    case Op::kMatmul: return own.rank() == 2 && i == 1 ? Share::kWhole : aligned;
    case Op::kSlice:
    case Op::kPad:
    case Op::kAddToSlice: return unless(body.Attr<Strided>(id).axis == 0);
    case Op::kPart: return unless(body.Attr<EqualPart>(id).axis == 0);
    case Op::kConcat: return unless(body.Attr<Axis>(id).axis == 0);
    case Op::kTranspose: return unless(body.Attr<Order>(id).Axes(own.rank())[0] != 0);
    case Op::kReshape:
      return from.rank() > 0 && from[0] == own[0] ? std::optional(Share::kHalf) : std::nullopt;
    case Op::kBarrier:
    case Op::kBroadcast: return aligned;
    default:
      // A reduction over the rows would leave one.
      const OpKind kind = RulesOf(op).kind;
      return unless(kind != OpKind::kElementwise && kind != OpKind::kReduction);
  }
}

// For each instruction. Empty if one is needed both ways, or has rows that meet.
std::vector<Share> SharesOf(const Program& body, int64_t rows) {
  std::vector<Share> shares(body.size());
  const auto need = [&](Id id, Share share) {
    const Shape& shape = body.TypeOf(id).shape;
    const Share before = std::exchange(shares[id], share);
    return (before == Share::kUnused || before == share) &&
           (share == Share::kWhole ||
            (shape.rank() > 0 && shape[0] == rows && body.instructions[id].op != Op::kIota));
  };
  if (!std::ranges::all_of(body.outputs, [&](Id id) { return need(id, Share::kHalf); })) return {};
  for (Id id = body.size() - 1; id >= 0; --id) {
    const Instruction& x = body.instructions[id];
    const bool is_state = x.input != kNone && x.input < body.loop->states;
    if (HasEffect(x.op) || (is_state && !need(id, Share::kHalf))) return {};
    for (size_t i = 0; i < body.OperandsOf(id).size(); ++i) {
      const auto share = shares[id] == Share::kHalf ? ShareOfOperand(body, id, i) : Share::kWhole;
      if (!share || !need(body.OperandsOf(id)[i], *share)) return {};
    }
  }
  return shares;
}

bool HalvingPays(const Program& body, const std::vector<Share>& shares) {
  double terms = 0;
  int64_t shared_bytes = 0;
  for (Id id = 0; id < body.size(); ++id) {
    const Instruction& x = body.instructions[id];
    if (shares[id] == Share::kWhole && body.RulesAt(id).kind != OpKind::kView)
      shared_bytes += std::min(body.TypeOf(id).bytes(), kMaxSharedBytes + 1);
    if (shares[id] == Share::kHalf && x.op == Op::kMatmul)
      terms += static_cast<double>(body.TypeOf(id).size()) *
               static_cast<double>(body.TypeOf(body.OperandsOf(id)[0]).shape[-1]);
  }
  return terms >= kMinHalvedTerms && terms <= kMaxHalvedTerms && shared_bytes <= kMaxSharedBytes;
}

}  // namespace

std::optional<HalfBody> HalveRows(const Program& body) {
  if (body.outputs.empty() || body.TypeOf(body.outputs[0]).shape.rank() == 0) return std::nullopt;
  const int64_t rows = body.TypeOf(body.outputs[0]).shape[0];
  if (rows < kMinRowsToHalve || rows % 2 != 0) return std::nullopt;
  const std::vector<Share> shares = SharesOf(body, rows);
  if (shares.empty() || !HalvingPays(body, shares)) return std::nullopt;
  std::vector<bool> halved_inputs(body.overwritable.size());
  std::fill_n(halved_inputs.begin(), body.loop->states, true);
  Rewrite copy(body);
  for (Id id = 0; id < body.size(); ++id) {
    const Instruction& x = body.instructions[id];
    Type type = body.TypeOf(id);
    if (shares[id] == Share::kHalf) type.shape = WithSize(type.shape, 0, rows / 2);
    if (x.input != kNone) halved_inputs[x.input] = shares[id] == Share::kHalf;
    copy.renamed[id] = copy.result.Append(x, type, copy.OperandsOf(id));
  }
  return HalfBody{std::move(copy).Finish(), std::move(halved_inputs)};
}

}  // namespace lull::graph
