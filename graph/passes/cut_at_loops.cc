// Work runs as late as it can, so that an optimizer's update is in the last piece. But it passes no
// loop that is far away, or a host loop over scans would keep the results of them all.
#include "graph/passes/cut_at_loops.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "graph/passes/localize.h"
#include "graph/passes/prune_loops.h"
#include "graph/program/footprint.h"
#include "graph/program/region.h"
#include "graph/program/rewrite.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// A loop that is inside no other.
struct Outermost {
  LoopOp<Id> parts;
  std::vector<Id> results;
  std::vector<Id> stacks;  // Those of them, the padded first.
  int32_t padded = 0;
  Region region;
};

// A loop's body as a program of its own.
class BodyWriter {
 public:
  BodyWriter(const LocatedProgram& whole, Program& body)
      : whole_(whole.program), devices_(whole.devices), body_(body) {}

  // Returns what its inputs come from.
  std::vector<Id> Write(const Outermost& loop, Provenance from) {
    renamed_[loop.parts.index] =
        body_.Append({.op = Op::kFill, .argument = kIndexArgument, .from = from}, {{}, i64}, {});
    for (const auto& state : loop.parts.states)
      AddInput(state.placeholder, state.first, kByItsOwnOutput);
    for (const auto& item : loop.parts.items) AddInput(item.placeholder, item.sequence, 0);
    for (const Id id : loop.region.captured) {
      whole_.instructions[id].op == Op::kFill ? Copy(id) : AddInput(id, id, 0);
    }
    for (const Id id : loop.region.members) {
      const std::span<const Id> operands = whole_.OperandsOf(id);
      if (whole_.instructions[id].op == Op::kGate && operands[1] == loop.parts.index) {
        renamed_[id] = Id{renamed_.at(operands[0])};
      } else {
        Copy(id);
      }
    }
    for (const auto& state : loop.parts.states) AddOutput(state.next, devices_[state.placeholder]);
    for (const Id stack : loop.stacks) AddOutput(whole_.OperandsOf(stack)[1], devices_[stack]);
    for (const Id test : loop.parts.test) AddOutput(test, loop.parts.device);
    return std::move(sources_);
  }

 private:
  void AddInput(Id id, Id source, uint8_t overwritable) {
    const Instruction input{.op = Op::kInput,
                            .input = static_cast<int32_t>(sources_.size()),
                            .from = whole_.instructions[id].from};
    renamed_[id] = body_.Append(input, whole_.TypeOf(id), {});
    body_.overwritable.push_back(overwritable);
    sources_.push_back(source);
  }

  void Copy(Id id) {
    std::vector<Id> operands;
    for (const Id operand : whole_.OperandsOf(id)) operands.push_back(renamed_.at(operand));
    renamed_[id] = body_.Append(whole_.instructions[id], whole_.TypeOf(id), operands);
  }

  void AddOutput(Id id, DeviceIndex device) {
    body_.outputs.push_back(renamed_.at(id));
    body_.output_devices.push_back(device);
  }

  const Program& whole_;
  const std::vector<DeviceIndex>& devices_;
  Program& body_;
  HashMap<Id, Id> renamed_;
  std::vector<Id> sources_;
};

class Cutter {
 public:
  explicit Cutter(const Program& program)
      : whole_(PruneLoops(program)),
        program_(whole_.program),
        depths_(program_.size(), kNone),
        values_(program_.size(), kNone) {
    cut_.value_count = static_cast<int32_t>(program.overwritable.size());
  }

  Cut Run() && {
    FindLoops();
    Place();
    Builder& last = BuilderAt(0);
    for (Id id = 0; id < program_.size(); ++id) Add(id);
    for (const Id output : program_.outputs)
      last.piece.program.outputs.push_back(Import(last, output));
    last.piece.program.output_devices = program_.output_devices;
    for (size_t i = 0; i < last.piece.inputs.size(); ++i) {
      const size_t value = last.piece.inputs[i];
      last.piece.program.overwritable[i] =
          value < program_.overwritable.size() && program_.overwritable[value] != 0;
    }
    for (auto& [depth, builder] : builders_) {
      Cut::Piece& piece = cut_.pieces.emplace_back(std::move(builder.piece));
      Localize(piece, program_, /*numbers_sources=*/piece.program.loop.has_value());
    }
    return std::move(cut_);
  }

 private:
  struct Builder {
    Cut::Piece piece;
    HashMap<Id, Id> renamed;
  };

  Op OpAt(Id id) const { return program_.instructions[id].op; }
  bool IsOutside(Id id) { return free_.Of(program_, id).empty(); }

  void FindLoops() {
    // Only loops read a stack whose uses are all as sequences.
    std::vector<int32_t> other_uses = CountUses(program_);
    for (Id id = 0; id < program_.size(); ++id) {
      if (IsLoopResult(OpAt(id)) && IsOutside(id))
        loops_[program_.OperandsOf(id)[0]].results.push_back(id);
      if (OpAt(id) != Op::kLoop || !IsOutside(id)) continue;
      for (const auto& item : LoopAt(program_, id).items) --other_uses[item.sequence];
    }
    for (auto& [id, loop] : loops_) {
      loop.parts = LoopAt(program_, id);
      std::ranges::copy_if(loop.results, std::back_inserter(loop.stacks),
                           [&](Id result) { return OpAt(result) == Op::kStack; });
      const auto is_padded = [&](Id stack) { return other_uses[stack] > 0; };
      loop.padded = static_cast<int32_t>(
          std::ranges::stable_partition(loop.stacks, is_padded).begin() - loop.stacks.begin());
      std::vector<Id> roots = loop.parts.computed();
      for (const Id stack : loop.stacks) roots.push_back(program_.OperandsOf(stack)[1]);
      loop.region = RegionOf(program_, free_, loop.parts, roots);
    }
  }

  // A depth counts the pieces that follow. Those of loops are odd.
  void Place() {
    const auto need = [&](Id id, int32_t depth) { depths_[id] = std::max(depths_[id], depth); };
    for (const Id output : program_.outputs) need(output, 0);
    int32_t least = 0;
    int32_t deepest = 0;
    int64_t bytes = 0;  // Made since the last loop that nothing may pass.
    for (Id id = program_.size() - 1; id >= 0; --id) {
      if (OpAt(id) == Op::kCheck && IsOutside(id)) need(id, 0);
      bytes += BytesMade(program_, id);
      if (depths_[id] == kNone) continue;
      if (OpAt(id) != Op::kFill) need(id, OpAt(id) == Op::kLoop ? least + 1 : least);
      const int32_t depth = depths_[id];
      deepest = std::max(deepest, depth);
      if (OpAt(id) == Op::kLoop && bytes > kSlackBytes) {
        least = deepest + deepest % 2;
        bytes = 0;
      }
      if (IsLoopResult(OpAt(id))) {
        need(program_.OperandsOf(id)[0], depth + 1);
      } else if (OpAt(id) != Op::kLoop) {
        for (const Id operand : program_.OperandsOf(id)) need(operand, depth);
      } else {
        const Outermost& loop = loops_.at(id);
        need(loop.parts.count, depth + 1);
        for (const auto& state : loop.parts.states) need(state.first, depth + 1);
        for (const auto& item : loop.parts.items) need(item.sequence, depth + 1);
        for (const Id captured : loop.region.captured) need(captured, depth + 1);
      }
    }
  }

  Builder& BuilderAt(int32_t depth) { return builders_[{depth, 0}]; }

  // The number of a value that is needed outside its own piece.
  int32_t Export(Id id) {
    if (values_[id] != kNone) return values_[id];
    Builder& builder = BuilderAt(depths_[id]);
    builder.piece.program.outputs.push_back(Import(builder, id));
    builder.piece.program.output_devices.push_back(whole_.devices[id]);
    return values_[id] = builder.piece.outputs.emplace_back(cut_.value_count++);
  }

  Id Import(Builder& builder, Id id) {
    if (const auto found = builder.renamed.find(id); found != builder.renamed.end())
      return found->second;
    Program& program = builder.piece.program;
    Instruction instruction = program_.instructions[id];
    if (instruction.op != Op::kFill) {
      instruction = {.op = Op::kInput,
                     .input = static_cast<int32_t>(builder.piece.inputs.size()),
                     .from = instruction.from};
      builder.piece.inputs.push_back(Export(id));
      program.overwritable.push_back(0);
    }
    return builder.renamed[id] = program.Append(instruction, program_.TypeOf(id), {});
  }

  void Add(Id id) {
    const Instruction& instruction = program_.instructions[id];
    if (depths_[id] == kNone || instruction.op == Op::kFill || IsLoopResult(instruction.op)) return;
    if (instruction.op == Op::kLoop) return AddLoop(id);
    if (instruction.input != kNone) {
      values_[id] = instruction.input;
      return;
    }
    if (instruction.op == Op::kResult) depths_[id] = depths_[program_.OperandsOf(id)[0]];
    Builder& builder = BuilderAt(depths_[id]);
    std::vector<Id> operands;
    for (const Id operand : program_.OperandsOf(id)) operands.push_back(Import(builder, operand));
    builder.renamed[id] = builder.piece.program.Append(instruction, program_.TypeOf(id), operands);
  }

  void AddLoop(Id id) {
    const Outermost& loop = loops_.at(id);
    const auto size = [](const auto& items) { return static_cast<int32_t>(items.size()); };
    const LoopSignature form{size(loop.parts.states),  size(loop.parts.items),
                             size(loop.stacks),        loop.padded,
                             !loop.parts.test.empty(), loop.parts.reverse};
    Cut::Piece piece{.program = {.loop = form}, .rows = program_.TypeOf(id).shape[0]};
    for (const Id source :
         BodyWriter(whole_, piece.program).Write(loop, program_.instructions[id].from))
      piece.inputs.push_back(Export(source));
    if (const Instruction& count = program_.instructions[loop.parts.count];
        count.op == Op::kFill && !program_.ConstantOf(loop.parts.count)) {
      piece.count_argument = count.argument;
    } else {
      piece.count_value = Export(loop.parts.count);
    }
    for (int32_t i = 0; i <= form.states + form.stacks; ++i)
      piece.outputs.push_back(cut_.value_count++);
    for (const Id result : loop.results) values_[result] = piece.outputs[PositionOf(result, loop)];
    builders_[{depths_[id], -id}].piece = std::move(piece);
  }

  size_t PositionOf(Id result, const Outermost& loop) const {
    const auto& states = loop.parts.states;
    if (OpAt(result) == Op::kFinal) {
      return std::ranges::find(states, program_.OperandsOf(result)[1],
                               &LoopOp<Id>::State::placeholder) -
             states.begin();
    }
    return states.size() + (std::ranges::find(loop.stacks, result) - loop.stacks.begin());
  }

  const LocatedProgram whole_;
  const Program& program_;
  FreePlaceholders free_;
  std::map<Id, Outermost> loops_;
  std::vector<int32_t> depths_, values_;
  std::map<std::pair<int32_t, Id>, Builder, std::greater<>> builders_;  // In the order of running.
  Cut cut_;
};

}  // namespace

Cut CutAtLoops(const Program& program) { return Cutter(program).Run(); }

}  // namespace lull::graph
