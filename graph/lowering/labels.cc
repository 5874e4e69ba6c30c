// What explain and profile say of a schedule's kernels.
#include <algorithm>
#include <tuple>
#include <utility>

#include "graph/lowering/lowering.h"
#include "graph/lowering/schedule.h"
#include "graph/passes/passes.h"
#include "graph/program/fusibility.h"
#include "kernels/ir/contraction.h"

namespace lull::graph {
namespace {

// What stays in registers, or in a block of rows, does not count.
int64_t BytesOf(const PlacedProgram& layout, const Task& task) {
  const Program& program = layout.program;
  if (task.in_place) return 2 * program.TypeOf(program.OperandsOf(task.members[0]).back()).bytes();
  int64_t written = 0;
  for (const Id slot : task.writes) written += program.TypeOf(slot).bytes();
  absl::InlinedVector<std::tuple<Id, Id, int64_t>, 8> read;  // A slot, its view, and bytes.
  for (const Id member : task.members) {
    for (const Id operand : program.OperandsOf(member)) {
      const Id slot = layout.SlotOf(operand);
      const Op op = program.instructions[slot].op;
      if (HasNoMemory(op) || std::ranges::count(task.members, slot) > 0) continue;
      int64_t bytes = std::min(program.TypeOf(operand).bytes(), program.TypeOf(slot).bytes());
      if (program.instructions[member].op == Op::kTake) bytes = std::min(bytes, written);
      if (IsTableOf(program, member, operand))
        bytes = std::min(bytes, program.TypeOf(member).bytes());
      read.emplace_back(slot, operand, bytes);
    }
  }
  std::ranges::sort(read);
  read.erase(std::ranges::unique(read).begin(), read.end());
  // Several views of one slot read no more than all of it.
  int64_t left = 0;
  for (Id last = kNone; const auto& [slot, view, bytes] : read) {
    if (std::exchange(last, slot) != slot) left = program.TypeOf(slot).bytes();
    written += std::min(bytes, left);
    left -= std::min(bytes, left);
  }
  return written;
}

// A multiply-add counts as two, and any elementwise op as one.
double FlopsOf(const Program& program, const Task& task) {
  if (task.is_optional) return 0;  // As for ElementsOf.
  const auto product = [](auto... sizes) { return (static_cast<double>(sizes) * ...); };
  if (const auto* k = std::get_if<kernels::MatmulKernel>(&task.kernel))
    return 2 * kernels::MultiplyAddsOf({*k});
  if (const auto* k = std::get_if<kernels::ConvolutionKernel>(&task.kernel))
    return 2 * kernels::MultiplyAddsOf({*k});
  if (const auto* k = std::get_if<kernels::AttentionKernel>(&task.kernel)) {
    const double hidden =
        k->causal ? product(0.5, std::min(k->queries, k->keys), std::min(k->queries, k->keys) - 1)
                  : 0;
    const int64_t widths =
        k->cotangent ? 3 * k->width + 2 * k->value_width : k->width + k->value_width;
    return product(2, kernels::Product(k->batch), k->heads, product(k->queries, k->keys) - hidden,
                   widths);
  }
  double flops = 0;
  if (const auto* k = std::get_if<kernels::ContractionKernel>(&task.kernel)) {
    for (const kernels::Contraction& each : k->contractions) flops += 2 * MultiplyAddsOf(each);
  }
  for (const Id member : task.members) {
    if (RunsInLoop(program, member)) flops += product(kernels::Product(DomainOf(program, member)));
  }
  return flops;
}

int64_t ElementsOf(const Program& program, const Task& task) {
  if (task.in_place) return program.TypeOf(program.OperandsOf(task.members[0]).back()).size();
  // The kernel that follows it counts them, whether or not the memo has had them computed.
  if (task.is_optional) return 0;
  uint64_t elements = 0;  // It may wrap for a kernel that could never run.
  const bool has_several = !HasValue(program.instructions[task.members[0]].op);
  for (const Id member : has_several ? std::span<const Id>(task.writes) : task.members)
    elements += kernels::Product(DomainOf(program, member));
  return static_cast<int64_t>(elements);
}

}  // namespace

KernelLabel Schedule::LabelOf(size_t index) const {
  const Task& task = tasks[index];
  const Id first = task.members[0];
  return {task.is_optional ? "memo"
          : task.members.size() > 1 && RunsInLoop(layout.program, first)
              ? "fused"
              : layout.program.RulesAt(first).name,
          DomainOf(layout.program, *layout.SlotsWrittenBy(first).begin()),
          layout.program.instructions[first].from,
          BytesOf(layout, task),
          FlopsOf(layout.program, task),
          ElementsOf(layout.program, task)};
}

int64_t ElementsOf(std::span<const KernelLabel> labels, const std::vector<bool>& skipped) {
  uint64_t elements = 0;
  for (size_t i = 0; i < labels.size(); ++i)
    elements += i < skipped.size() && skipped[i] ? 0 : labels[i].elements;
  return static_cast<int64_t>(elements);
}

std::vector<std::string> Schedule::Describe() const {
  const Program& program = layout.program;
  std::vector<bool> in_place(program.size());
  for (const Overwrite& overwrite : commit.overwrites) in_place[overwrite.output] = true;
  std::vector<std::string> lines;
  for (const Task& task : tasks) {
    const KernelLabel label = LabelOf(lines.size());
    std::string& line = lines.emplace_back(Text(label.op, " ", label.shape));
    if (std::ranges::any_of(task.writes, [&](Id slot) { return in_place[slot]; }))
      line += ", in place";
    if (LacksKernel(label.from.device, program.RulesAt(task.members[0])))
      line += Text(", for ", DeviceAt(label.from.device), ", which has no such kernel");
    if (task.members.size() == 1) continue;
    line += ":";
    for (const Id id :
         std::span(task.members).subspan(RunsInLoop(program, task.members[0]) ? 0 : 1))
      line += Text(" ", program.RulesAt(id).name);
  }
  return lines;
}

}  // namespace lull::graph
