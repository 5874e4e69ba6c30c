#include "graph/passes/cut_at_layers.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "graph/passes/localize.h"
#include "graph/program/footprint.h"
#include "graph/program/periods.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

constexpr int32_t kMinLayers = 6, kMinCutInstructions = 512;
// A layer has a weight of its own of so many bytes. A loop without one is better rolled or batched.
constexpr int64_t kMinLayerWeightBytes = 64 << 10;
// What is planned must be no more than this share of the whole.
constexpr int32_t kMinSaving = 3;
// Bounds the recursion through a chain of views.
constexpr int kMaxViewsCopied = 8;

// Only the last piece may overwrite an input, as an update of a cache does. Between pieces, images
// would have to lie as users see them.
bool MayCut(const Program& program) {
  const auto suits = [&](const Instruction& x) {
    const OpRules& rules = RulesOf(x.op);
    const int32_t base =
        rules.in_place ? program.instructions[program.operands[x.first_operand]].input : kNone;
    return (rules.kind <= OpKind::kAlias || rules.kind >= OpKind::kView) &&
           x.op != Op::kPlaceholder && x.from.device == kHost && x.from.debug == DebugLevel::kOff &&
           (!HasEffect(x.op) || x.op == Op::kCheck) &&
           rules.order(x.op, kItsResult, 4) == kRowMajor &&
           (base == kNone || program.overwritable[base] == 0);
  };
  return program.size() >= kMinCutInstructions && std::ranges::all_of(program.instructions, suits);
}

// For each instruction, the number of the first of those ends that needs it, or else their count.
std::vector<int32_t> OwnersOf(const Program& program, std::span<const Id> ends) {
  std::vector<int32_t> owners(program.size(), static_cast<int32_t>(ends.size()));
  for (int32_t number = 0; const Id end : ends) owners[end] = number++;
  for (Id id = program.size() - 1; id >= 0; --id) {
    for (const Id operand : program.OperandsOf(id))
      owners[operand] = std::min(owners[operand], owners[id]);
  }
  return owners;
}

// Where each layer ends: at the place of the period which the fewest bytes have to pass.
std::vector<Id> EndsOfLayers(const Program& program, PeriodicPath path) {
  const std::vector<Id> ids(path.ids.rbegin(), path.ids.rend());
  const std::vector<int32_t> owners = OwnersOf(program, ids);
  std::vector<int32_t> last_uses = owners;
  for (Id id = 0; id < program.size(); ++id) {
    for (const Id operand : program.OperandsOf(id))
      last_uses[operand] = std::max(last_uses[operand], owners[id]);
  }
  std::vector<int64_t> passing(ids.size() + 1);
  for (Id id = 0; id < program.size(); ++id) {
    if (program.OperandsOf(id).empty()) continue;
    passing[owners[id]] += CappedBytes(program.TypeOf(id));
    passing[last_uses[id]] -= CappedBytes(program.TypeOf(id));
  }
  std::partial_sum(passing.begin(), passing.end(), passing.begin());
  const size_t middle = ids.size() / path.period / 2 * path.period;
  const std::span period = std::span(passing).subspan(middle, path.period);
  std::vector<Id> ends;
  for (size_t at = std::ranges::min_element(period) - period.begin(); at < ids.size();
       at += path.period)
    ends.push_back(ids[at]);
  return ends;
}

class LayerCutter {
 public:
  LayerCutter(const Program& program, std::span<const Id> ends)
      : program_(program),
        owners_(OwnersOf(program, ends)),
        renamed_(program.size(), {kNone, kNone}),
        homes_(program.size(), kNone),
        values_(program.size(), kNone),
        cut_{static_cast<int32_t>(program.overwritable.size()),
             std::vector<Cut::Piece>(ends.size() + 1)} {}

  // Whether the layer in the middle is the first to multiply by such a weight.
  bool HasOwnWeights() const {
    const auto middle = static_cast<int32_t>(cut_.pieces.size() / 2);
    for (Id id = 0; id < program_.size(); ++id) {
      const Op op = program_.instructions[id].op;
      if (owners_[id] != middle || (op != Op::kMatmul && op != Op::kQuantizedMatmul)) continue;
      Id weight = program_.OperandsOf(id)[1];
      while (program_.RulesAt(weight).kind == OpKind::kView ||
             program_.instructions[weight].op == Op::kCast)
        weight = program_.OperandsOf(weight)[0];
      if (owners_[weight] == middle && program_.instructions[weight].input != kNone &&
          program_.TypeOf(weight).bytes() >= kMinLayerWeightBytes)
        return true;
    }
    return false;
  }

  // Empty if the pieces would keep much alive that the program's own order lets go.
  std::optional<Cut> Run() && {
    std::vector<std::vector<Id>> members(cut_.pieces.size());
    for (Id id = 0; id < program_.size(); ++id) members[owners_[id]].push_back(id);
    for (int32_t number = 0; number < std::ssize(members); ++number) {
      cut_.pieces[number].program.instructions.reserve(members[number].size() * 5 / 4);
      for (const Id id : members[number]) {
        if (!IsCopied(id)) homes_[id] = Write(id, number, 0);
      }
    }
    if (WaitingBytes() > kSlackBytes / 2) return std::nullopt;
    const auto last = static_cast<int32_t>(cut_.pieces.size() - 1);
    Cut::Piece& piece = cut_.pieces[last];
    for (const Id output : program_.outputs)
      piece.program.outputs.push_back(Import(output, last, 0));
    piece.program.output_devices = program_.output_devices;
    for (size_t i = 0; i < piece.inputs.size(); ++i) {
      const size_t value = piece.inputs[i];
      piece.program.overwritable[i] =
          value < program_.overwritable.size() && program_.overwritable[value] != 0;
    }
    for (Cut::Piece& each : cut_.pieces) {
      each.program.options = program_.options;
      Localize(each, program_, /*numbers_sources=*/true);
    }
    return std::move(cut_);
  }

 private:
  // An input, a fill or an iota, of which each piece that needs it has its own.
  bool IsCopied(Id id) const { return program_.OperandsOf(id).empty(); }

  // Of the values that wait for a piece after the next, and are no results.
  int64_t WaitingBytes() const {
    std::vector<bool> is_result(program_.size());
    for (const Id output : program_.outputs) is_result[output] = true;
    int64_t bytes = 0;
    for (Id id = 0; id < program_.size(); ++id) {
      if (values_[id] != kNone && renamed_[id].first > owners_[id] + 1 && !is_result[id])
        bytes += CappedBytes(program_.TypeOf(id));
    }
    return bytes;
  }

  Id Write(Id id, int32_t number, int depth) {
    absl::InlinedVector<Id, 4> operands;
    for (const Id operand : program_.OperandsOf(id))
      operands.push_back(Import(operand, number, depth));
    Instruction instruction = program_.instructions[id];
    instruction.tracked = instruction.has_history = 0;
    const Id written =
        cut_.pieces[number].program.Append(instruction, program_.TypeOf(id), operands);
    renamed_[id] = {number, written};
    return written;
  }

  Id Import(Id id, int32_t number, int depth) {
    if (renamed_[id].first == number) return renamed_[id].second;
    const Instruction& instruction = program_.instructions[id];
    if (instruction.input == kNone &&
        (IsCopied(id) || (program_.RulesAt(id).kind == OpKind::kView && depth < kMaxViewsCopied)))
      return Write(id, number, depth + 1);
    Cut::Piece& piece = cut_.pieces[number];
    const Instruction input{.op = Op::kInput,
                            .input = static_cast<int32_t>(piece.inputs.size()),
                            .from = instruction.from};
    piece.inputs.push_back(instruction.input != kNone ? instruction.input : Export(id));
    piece.program.overwritable.push_back(0);
    renamed_[id] = {number, piece.program.Append(input, program_.TypeOf(id), {})};
    return renamed_[id].second;
  }

  int32_t Export(Id id) {
    if (values_[id] != kNone) return values_[id];
    Cut::Piece& piece = cut_.pieces[owners_[id]];
    piece.program.outputs.push_back(homes_[id]);
    piece.program.output_devices.push_back(kHost);
    return values_[id] = piece.outputs.emplace_back(cut_.value_count++);
  }

  const Program& program_;
  // For each instruction: its piece, the last piece that has it and its Id there, its Id in its own
  // piece, and its value's number.
  const std::vector<int32_t> owners_;
  std::vector<std::pair<int32_t, Id>> renamed_;
  std::vector<Id> homes_;
  std::vector<int32_t> values_;
  Cut cut_;
};

// Gives each piece that equals an earlier one its number. Returns the instructions of the others.
int32_t FindEqualPieces(std::span<Cut::Piece> pieces) {
  int32_t distinct = 0;
  HashMap<size_t, int32_t> firsts;
  for (int32_t number = 0; Cut::Piece & piece : pieces) {
    const int32_t first = firsts.try_emplace(Hash(piece.program), number).first->second;
    if (first != number++ && pieces[first].program == piece.program) {
      piece.equal_piece = first;
    } else {
      distinct += piece.program.size();
    }
  }
  return distinct;
}

}  // namespace

std::optional<Cut> CutAtLayers(const Program& program) {
  std::optional<Cut> cut;
  if (!MayCut(program)) return cut;
  // One try is all that a program gets, since it copies the whole.
  FindPeriodicPath(
      program, kMinLayers, [](Id) { return true; },
      [&](PeriodicPath path) {
        LayerCutter cutter(program, EndsOfLayers(program, path));
        if (!cutter.HasOwnWeights()) return false;
        cut = std::move(cutter).Run();
        return true;
      });
  if (cut && kMinSaving * FindEqualPieces(cut->pieces) > program.size()) cut.reset();
  return cut;
}

}  // namespace lull::graph
