#include "graph/memo/kernel_keys.h"

#include <algorithm>
#include <iterator>

#include "graph/lowering/lowering.h"
#include "graph/program/ops/gather.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph::memo {
namespace {

static_assert(sizeof(Instruction) == 40 && sizeof(LoopSignature) == 20,
              "a new field belongs in the keys, if it can change a value or an error");

constexpr size_t kFewReads = 32;

// Each list starts with its length, so no two descriptions run into the same words.
void AddList(const auto& list, KernelKey& kernel_key) {
  kernel_key.push_back(std::ranges::distance(list));
  kernel_key.insert(kernel_key.end(), list.begin(), list.end());
}

void AddOp(const Program& program, Id id, KernelKey& kernel_key) {
  const Instruction& instruction = program.instructions[id];
  const Type& type = program.TypeOf(id);
  kernel_key.insert(kernel_key.end(),
                    {static_cast<int64_t>(instruction.op), static_cast<int64_t>(type.dtype),
                     instruction.operand_count});
  // A check's attribute only says where it is.
  if (instruction.op != Op::kCheck)
    std::ranges::copy(program.AttributeWordsOf(id), std::back_inserter(kernel_key));
  AddList(type.shape, kernel_key);
}

class TaskWriter {
 public:
  TaskWriter(const PlacedProgram& layout, const Task& task, KernelKey& kernel_key,
             std::vector<int32_t>& arguments)
      : layout_(layout),
        program_(layout.program),
        task_(task),
        kernel_key_(kernel_key),
        arguments_(arguments) {
    if (task.reads.size() <= kFewReads) return;
    for (size_t i = 0; i < task.reads.size(); ++i) places_.emplace(task.reads[i], i);
  }

  void Write() {
    kernel_key_.push_back(std::ssize(task_.members));
    for (const Id member : task_.members) {
      AddOp(program_, member, kernel_key_);
      kernel_key_.insert(kernel_key_.end(),
                         {layout_.orders[member].word(), PlaceIn(task_.writes, member)});
      for (const Id operand : program_.OperandsOf(member)) AddOperand(operand);
      if (program_.instructions[member].op == Op::kGather) {
        AddPicks(member);
      } else if (program_.instructions[member].argument != kNone) {
        AddArgument(program_.instructions[member].argument);
      }
    }
    if (!HasValue(program_.instructions[task_.members[0]].op)) {
      for (const Id result : task_.writes) {
        AddOp(program_, result, kernel_key_);
        kernel_key_.push_back(layout_.orders[result].word());
      }
    }
    if (const auto* joined = std::get_if<kernels::ContractionKernel>(&task_.kernel)) {
      for (const kernels::Contraction& each : joined->contractions) AddLoops(each.epilogue);
    } else if (const auto* fused = std::get_if<kernels::FusedKernel>(&task_.kernel)) {
      AddLoops(*fused);
    }
  }

 private:
  static int64_t PlaceIn(std::span<const Id> list, Id id) {
    const auto found = std::ranges::find(list, id);
    return found == list.end() ? kNone : found - list.begin();
  }

  int64_t PlaceAmongReads(Id slot) const {
    const auto found = places_.find(slot);
    return found != places_.end() ? found->second : PlaceIn(task_.reads, slot);
  }

  void AddLoops(const kernels::FusedKernel& kernel) {
    for (const kernels::LoopNest& loop : kernel.loops) kernel_key_.push_back(std::ssize(loop.code));
  }

  void AddArgument(int32_t argument) {
    const int32_t constant = argument - program_.argument_count;
    if (constant < 0) arguments_.push_back(argument);
    kernel_key_.push_back(constant < 0 ? 0 : 1);
    if (constant >= 0) kernel_key_.push_back(static_cast<int64_t>(program_.constants[constant]));
  }

  void AddView(const kernels::View& view) {
    const auto& [slot, offset, terms] = view.address;
    const int64_t member = PlaceIn(task_.members, slot);
    const bool is_fill = program_.instructions[slot].op == Op::kFill;
    kernel_key_.insert(kernel_key_.end(),
                       {member, member != kNone || is_fill ? kNone : PlaceAmongReads(slot), offset,
                        static_cast<int64_t>(view.dtype), std::ssize(terms)});
    for (const auto [argument, stride] : terms) {
      kernel_key_.push_back(stride);
      AddArgument(argument);
    }
    AddList(view.strides, kernel_key_);
    if (HasNoMemory(program_.instructions[slot].op)) {
      kernel_key_.insert(kernel_key_.end(), {static_cast<int64_t>(program_.instructions[slot].op),
                                             program_.instructions[slot].attribute.words()[0]});
    }
    if (is_fill) AddArgument(program_.instructions[slot].argument);
  }

  void AddOperand(Id operand) {
    AddList(program_.TypeOf(operand).shape, kernel_key_);
    AddView(layout_.views[operand]);
  }

  void AddPicks(Id gather) {
    for (int64_t row = 0; row < program_.TypeOf(gather).shape[0]; ++row) {
      const Pick pick = PickOf(program_, gather, row);
      kernel_key_.push_back(pick.source);
      pick.source == Pick::kArgument ? AddArgument(pick.row) : kernel_key_.push_back(pick.row);
    }
  }

  const PlacedProgram& layout_;
  const Program& program_;
  const Task& task_;
  KernelKey& kernel_key_;
  std::vector<int32_t>& arguments_;
  HashMap<Id, int64_t> places_;  // Each read's place, unless the reads are few.
};

}  // namespace

void DescribeTask(const PlacedProgram& layout, const Task& task, KernelKey& kernel_key,
                  std::vector<int32_t>& arguments) {
  TaskWriter(layout, task, kernel_key, arguments).Write();
}

void DescribeProgram(const Program& program, KernelKey& kernel_key) {
  kernel_key.insert(kernel_key.end(), {kNone, program.size(), program.argument_count});
  for (Id id = 0; id < program.size(); ++id) {
    AddOp(program, id, kernel_key);
    const Instruction& instruction = program.instructions[id];
    kernel_key.insert(kernel_key.end(), {instruction.input, instruction.argument,
                                         static_cast<int64_t>(instruction.from.debug)});
  }
  AddList(program.operands, kernel_key);
  AddList(program.outputs, kernel_key);
  AddList(program.output_devices, kernel_key);
  AddList(program.constants, kernel_key);
  if (const auto& loop = program.loop) {
    kernel_key.insert(kernel_key.end(), {loop->states, loop->items, loop->stacks, loop->padded,
                                         loop->has_test ? 1 : 0, loop->reverse ? 1 : 0});
  }
}

}  // namespace lull::graph::memo
