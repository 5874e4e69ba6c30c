#include "graph/transforms/batching/traits.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "graph/program/derivative.h"
#include "graph/program/footprint.h"
#include "graph/program/free_placeholders.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph::batching {
namespace {

// An op on more than this keeps a kernel busy by itself. A larger operand can only be shared.
constexpr int64_t kLargeBytes = 256 << 10;
// With more rows than this, a matmul already uses each weight often enough.
constexpr int64_t kFewRows = 64;
// Leaves room for the new axis, and for those that batching rules add on the way.
constexpr int kMaxRank = Shape::max_rank - 4;
constexpr int32_t kMaxOperands = 16;
constexpr int32_t kMinUsesOfShared = 4;

// Stands for all derivatives past the first 63.
constexpr uint64_t kLaterDerivatives = uint64_t{1} << 63;

// What the users of an instruction say about it.
struct Usage {
  // A bit for each derivative that passes through it. One batch for two of those would give each
  // the other's work, and its NaNs.
  uint64_t derivatives = 0;
  uint64_t moves = 0;  // The derivatives whose targets it depends on.
  int32_t uses = 0;
  bool is_target = false;  // A batch would pass its cotangent by.
  bool is_update = false;  // It may be computed in a variable's own memory.
};

bool PassesDerivatives(const Instruction& instruction) {
  return (instruction.has_history != 0 || !HasValue(instruction.op)) &&
         RulesOf(instruction.op).partial != ZeroPartial;
}

// Adds the bit of each derivative in forward mode to `tangents`.
std::vector<Usage> FindUsage(const Program& program, std::vector<int32_t>& height,
                             uint64_t& tangents) {
  std::vector<Usage> usage(program.size());
  uint64_t next_derivative = 1;
  for (Id id = program.size() - 1; id >= 0; --id) {
    const Instruction& instruction = program.instructions[id];
    const Op op = instruction.op;
    const std::span<const Id> operands = program.OperandsOf(id);
    const OpKind kind = RulesOf(op).kind;
    if (kind == OpKind::kKernel) ++height[id];
    if (IsDerivative(op)) {
      const DerivativeOperands parts(op, instruction.attribute, operands);
      for (const Id y : parts.ys) usage[y].derivatives |= next_derivative;
      for (const Id target : parts.targets) {
        usage[target].is_target = true;
        usage[target].moves |= next_derivative;
      }
      if (op == Op::kTangent) tangents |= next_derivative;
      if (next_derivative != kLaterDerivatives) next_derivative <<= 1;
    }
    const bool flows = PassesDerivatives(instruction);
    const bool updates = op == Op::kVersion || (usage[id].is_update && kind != OpKind::kKernel &&
                                                instruction.has_history == 0);
    for (const Id operand : operands) {
      Usage& used = usage[operand];
      ++used.uses;
      if (flows && program.instructions[operand].tracked != 0)
        used.derivatives |= usage[id].derivatives;
      used.is_update |= updates;
      height[operand] = std::max(height[operand], height[id]);
    }
  }
  return usage;
}

Kind KindOf(const Instruction& instruction) {
  const Op op = instruction.op;
  const OpKind kind = RulesOf(op).kind;
  if (kind == OpKind::kView || op == Op::kIdentity)
    return IsMarked(instruction) ? Kind::kLoop : Kind::kView;
  return kind == OpKind::kElementwise || kind == OpKind::kReduction ? Kind::kLoop : Kind::kKernel;
}

class TraitFinder {
 public:
  TraitFinder(const Program& program, int64_t stretch_bytes)
      : program_(program),
        stretch_bytes_(stretch_bytes),
        traits_{.same = std::vector<Id>(program.size()),
                .signature = std::vector(program.size(), kNone),
                .height = std::vector<int32_t>(program.size())},
        usage_(FindUsage(program, traits_.height, tangents_)),
        leaf_(program.size(), kNone),
        is_late_(program.size()) {
    HashMap<std::pair<DType, absl::Span<const int64_t>>, int32_t> numbers;
    for (const Type& type : program.types) {
      const auto key = std::pair(type.dtype, absl::MakeSpan(type.shape.begin(), type.shape.end()));
      types_.push_back({numbers.try_emplace(key, types_.size()).first->second,
                        type.shape.rank() <= kMaxRank ? type.bytes() : 0});
    }
  }

  Traits Run() && {
    int64_t bytes = 0;
    FreePlaceholders free;
    bool has_bodies = false;
    for (Id id = 0; id < program_.size(); ++id) {
      const Instruction& instruction = program_.instructions[id];
      if (stretch_bytes_ != 0 && usage_[id].derivatives == 0) {
        const int64_t made = BytesMade(program_, id);
        traits_.passing_bytes += made;
        if ((bytes += made) > stretch_bytes_) {
          numbers_.clear();
          bytes = 0;
        }
      } else if (stretch_bytes_ != 0) {
        traits_.history_bytes += BytesMade(program_, id);
      }
      traits_.same[id] = id;
      has_bodies |= instruction.op == Op::kPlaceholder;
      bool late = IsDerivative(instruction.op);
      uint64_t moves = 0;
      for (const Id operand : program_.OperandsOf(id)) {
        late |= is_late_[operand] != 0;
        moves |= usage_[operand].moves;
      }
      if (PassesDerivatives(instruction)) usage_[id].moves |= moves;
      is_late_[id] = late;
      if (late || instruction.op == Op::kFill || (has_bodies && !free.Of(program_, id).empty()))
        continue;
      if (instruction.input != kNone && instruction.has_history == 0) {
        leaf_[id] = id;
      } else if (!FindRepeat(id) && CanJoin(id)) {
        Sign(id);
      }
    }
    return std::move(traits_);
  }

 private:
  struct TypeFacts {
    int32_t number;  // Equal for equal types.
    int64_t bytes;   // 0 if it has too many axes.
  };
  // An operand is its type's number, or the complement of its Id if it must be shared. Past two,
  // one number stands for all but the last.
  struct Key {
    bool operator==(const Key&) const = default;
    int64_t op_and_type, attribute;
    uint64_t derivatives;
    int32_t last_operand = 0, other_operands = 0;
    int32_t tangents = kNone;
  };
  struct KeyHash {
    size_t operator()(const Key& key) const {
      return absl::HashOf(key.op_and_type + 31 * key.attribute + 1021 * key.derivatives,
                          int64_t{key.last_operand} << 32 ^ key.other_operands);
    }
  };

  const TypeFacts& FactsOf(Id id) const { return types_[program_.instructions[id].type]; }

  Key KeyOf(Id id) const {
    const Instruction& instruction = program_.instructions[id];
    const int64_t flags = int64_t{instruction.operand_count} << 24 |
                          static_cast<int64_t>(instruction.op) << 16 |
                          static_cast<uint8_t>(instruction.from.device) << 8 |
                          (IsMarked(instruction) ? 8 : 0) | instruction.tracked << 2 |
                          instruction.has_history << 1 | (instruction.input != kNone ? 1 : 0);
    return {flags << 32 | FactsOf(id).number,
            instruction.op == Op::kCheck ? 0 : instruction.attribute.words()[0]};
  }

  // Returns whether an earlier instruction takes its place.
  bool FindRepeat(Id id) {
    const Instruction& instruction = program_.instructions[id];
    const Op op = instruction.op;
    const bool is_unary = op == Op::kCast || op == Op::kTranspose || op == Op::kReshape;
    const Id operand = is_unary ? leaf_[program_.OperandsOf(id)[0]] : kNone;
    if ((op != Op::kIota && operand == kNone) || instruction.input != kNone ||
        usage_[id].is_target || IsMarked(instruction))
      return false;
    Key key = KeyOf(id);
    key.last_operand = operand;
    const Id first = leaf_[id] = leaves_.try_emplace(key, id).first->second;
    // Cotangents that met in a 16-bit value would be summed in that type.
    const DType dtype = program_.TypeOf(id).dtype;
    if (first == id || (instruction.tracked != 0 && dtype != kernels::LaneOf(dtype))) return false;
    traits_.same[id] = first;
    // It has more uses than it seemed to have, and so it stays out of batches.
    usage_[first].uses = std::max(usage_[first].uses + usage_[id].uses, kMinUsesOfShared);
    traits_.signature[first] = kNone;
    return traits_.has_repeats = true;
  }

  bool CanJoin(Id id) const {
    const Usage& usage = usage_[id];
    const int64_t bytes = FactsOf(id).bytes;
    return !usage.is_target && !usage.is_update && usage.derivatives < kLaterDerivatives &&
           bytes > 0 && bytes <= kLargeBytes &&
           program_.instructions[id].operand_count <= kMaxOperands &&
           program_.RulesAt(id).is_batchable(program_, id);
  }

  // The operand that a batch should have in common: a weight, or a table. Or kNone.
  int SharedOperand(Id id) const {
    const Op op = program_.instructions[id].op;
    const bool is_product =
        op == Op::kMatmul || op == Op::kConvolution || op == Op::kConvolutionInput;
    if (!is_product && op != Op::kTake && op != Op::kSlice) return kNone;
    const auto operand = [&](int i) { return traits_.same[program_.OperandsOf(id)[i]]; };
    const int i = is_product && usage_[operand(1)].uses >= usage_[operand(0)].uses ? 1 : 0;
    const bool is_leaf = leaf_[operand(i)] != kNone;
    return usage_[operand(i)].uses >= kMinUsesOfShared &&
                   (is_leaf || FactsOf(operand(i)).bytes > kSmallBytes)
               ? i
               : kNone;
  }

  // Equal for ops whose operands move alike. A tangent of zeros would meet the other's infinities.
  int32_t NumberOfTangents(Id id, uint64_t tangents) {
    int32_t number = kNone;
    for (const Id operand : program_.OperandsOf(id)) {
      number = movers_.try_emplace({number, usage_[operand].moves & tangents}, movers_.size())
                   .first->second;
    }
    return number;
  }

  void Sign(Id id) {
    const int shared = SharedOperand(id);
    Key key = KeyOf(id);
    key.derivatives = usage_[id].derivatives & usage_[id].moves;
    if ((key.derivatives & tangents_) != 0)
      key.tangents = NumberOfTangents(id, key.derivatives & tangents_);
    int64_t most_bytes = FactsOf(id).bytes;
    for (int i = 0; const Id operand : program_.OperandsOf(id)) {
      const TypeFacts& facts = FactsOf(operand);
      if (facts.bytes == 0) return;
      const bool stays = i == shared || facts.bytes > kLargeBytes;
      key.other_operands =
          i++ < 2 ? key.last_operand
                  : lists_.try_emplace({key.other_operands, key.last_operand}, lists_.size())
                        .first->second;
      key.last_operand = stays ? ~traits_.same[operand] : facts.number;
      if (!stays) most_bytes = std::max(most_bytes, facts.bytes);
    }
    const auto [entry, is_new] = numbers_.try_emplace(key, traits_.signatures.size());
    if (is_new) {
      const bool repays = most_bytes <= kSmallBytes || ReusesWeights(id, shared);
      traits_.signatures.push_back({id, 0, KindOf(program_.instructions[id]), repays});
    }
    ++traits_.signatures[traits_.signature[id] = entry->second].count;
  }

  bool ReusesWeights(Id id, int shared) const {
    const Op op = program_.instructions[id].op;
    if (shared == kNone || op == Op::kTake || op == Op::kSlice) return false;
    const Type& type = program_.TypeOf(id);
    return op == Op::kMatmul ? type.size() / type.shape[shared == 1 ? -1 : -2] <= kFewRows
                             : type.shape[0] == 1;
  }

  const Program& program_;
  const int64_t stretch_bytes_;
  Traits traits_;
  uint64_t tangents_ = 0;
  std::vector<Usage> usage_;
  std::vector<TypeFacts> types_;
  std::vector<Id> leaf_;  // For an input, or views and casts of one: the first that equals it.
  // It follows a derivative, as an optimizer's update does.
  std::vector<uint8_t> is_late_;
  HashMap<Key, Id, KeyHash> leaves_;
  HashMap<Key, int32_t, KeyHash> numbers_;
  HashMap<std::pair<int32_t, int32_t>, int32_t> lists_;
  HashMap<std::pair<int32_t, uint64_t>, int32_t> movers_;
};

}  // namespace

Traits FindTraits(const Program& program, int64_t stretch_bytes) {
  return TraitFinder(program, stretch_bytes).Run();
}

}  // namespace lull::graph::batching
