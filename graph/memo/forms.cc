#include "graph/memo/forms.h"

#include <algorithm>
#include <iterator>

#include "graph/ops/gather.h"
#include "kernels/hash_map.h"

namespace lull::graph::memo {
namespace {

static_assert(sizeof(Instruction) == 40 && sizeof(LoopForm) == 20,
              "a new field belongs in the forms, if it can change a value or an error");

constexpr size_t kFewReads = 32;

// Each list starts with its length, so no two descriptions run into the same words.
void AddList(const auto& list, Form& form) {
  form.push_back(std::ranges::distance(list));
  form.insert(form.end(), list.begin(), list.end());
}

void AddOp(const Program& program, Id id, Form& form) {
  const Instruction& instruction = program.instructions[id];
  const Type& type = program.TypeOf(id);
  form.insert(form.end(), {static_cast<int64_t>(instruction.op), static_cast<int64_t>(type.dtype),
                           instruction.operand_count});
  // A check's attribute only says where it is.
  if (instruction.op != Op::kCheck)
    std::ranges::copy(program.AttributeWordsOf(id), std::back_inserter(form));
  AddList(type.shape, form);
}

class TaskWriter {
 public:
  TaskWriter(const Layout& layout, const Task& task, Form& form, std::vector<int32_t>& arguments)
      : layout_(layout), program_(layout.program), task_(task), form_(form), arguments_(arguments) {
    if (task.reads.size() <= kFewReads) return;
    for (size_t i = 0; i < task.reads.size(); ++i) places_.emplace(task.reads[i], i);
  }

  void Write() {
    form_.push_back(std::ssize(task_.members));
    for (const Id member : task_.members) {
      AddOp(program_, member, form_);
      form_.insert(form_.end(), {layout_.orders[member].word(), PlaceIn(task_.writes, member)});
      for (const Id operand : program_.OperandsOf(member)) AddOperand(operand);
      if (program_.instructions[member].op == Op::kGather) {
        AddPicks(member);
      } else if (program_.instructions[member].argument != kNone) {
        AddArgument(program_.instructions[member].argument);
      }
    }
    if (const auto* pack = std::get_if<kernels::PackKernel>(&task_.kernel)) {
      AddList(pack->dims, form_);
      AddList(pack->format, form_);
      AddView(pack->weights);
    } else if (const auto* matmul = std::get_if<kernels::MatmulKernel>(&task_.kernel)) {
      form_.push_back(matmul->sizes_vary ? 1 : 0);
    } else if (const auto* fused = std::get_if<kernels::FusedKernel>(&task_.kernel)) {
      for (const kernels::Loop& loop : fused->loops) form_.push_back(std::ssize(loop.code));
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

  void AddArgument(int32_t argument) {
    const int32_t constant = argument - program_.argument_count;
    if (constant < 0) arguments_.push_back(argument);
    form_.push_back(constant < 0 ? 0 : 1);
    if (constant >= 0) form_.push_back(static_cast<int64_t>(program_.constants[constant]));
  }

  void AddView(const kernels::View& view) {
    const auto& [slot, offset, terms] = view.address;
    const int64_t member = PlaceIn(task_.members, slot);
    const bool is_fill = program_.instructions[slot].op == Op::kFill;
    form_.insert(form_.end(), {member, member != kNone || is_fill ? kNone : PlaceAmongReads(slot),
                               offset, static_cast<int64_t>(view.dtype), std::ssize(terms)});
    for (const auto [argument, stride] : terms) {
      form_.push_back(stride);
      AddArgument(argument);
    }
    AddList(view.strides, form_);
    if (is_fill) AddArgument(program_.instructions[slot].argument);
  }

  void AddOperand(Id operand) {
    AddList(program_.TypeOf(operand).shape, form_);
    AddView(layout_.views[operand]);
  }

  void AddPicks(Id gather) {
    for (int64_t row = 0; row < program_.TypeOf(gather).shape[0]; ++row) {
      const Pick pick = PickOf(program_, gather, row);
      form_.push_back(pick.source);
      pick.source == Pick::kArgument ? AddArgument(pick.row) : form_.push_back(pick.row);
    }
  }

  const Layout& layout_;
  const Program& program_;
  const Task& task_;
  Form& form_;
  std::vector<int32_t>& arguments_;
  HashMap<Id, int64_t> places_;  // Of the reads, unless they are few.
};

}  // namespace

void DescribeTask(const Layout& layout, const Task& task, Form& form,
                  std::vector<int32_t>& arguments) {
  TaskWriter(layout, task, form, arguments).Write();
}

void DescribeProgram(const Program& program, Form& form) {
  form.insert(form.end(), {kNone, program.size(), program.argument_count});
  for (Id id = 0; id < program.size(); ++id) {
    AddOp(program, id, form);
    const Instruction& instruction = program.instructions[id];
    form.insert(form.end(), {instruction.input, instruction.argument,
                             static_cast<int64_t>(instruction.from.watch)});
  }
  AddList(program.operands, form);
  AddList(program.outputs, form);
  AddList(program.output_devices, form);
  AddList(program.constants, form);
  if (const auto& loop = program.loop) {
    form.insert(form.end(), {loop->states, loop->items, loop->stacks, loop->padded,
                             loop->has_test ? 1 : 0, loop->reverse ? 1 : 0});
  }
}

}  // namespace lull::graph::memo
