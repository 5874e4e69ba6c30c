#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "graph/lowering/joining.h"
#include "kernels/ir/contraction.h"

namespace lull::graph {
namespace {

// The multiply-adds from which the memo could gain by keeping a product's sums.
constexpr double kMinKeptWork = 100'000;

// Whether its loops read anything that they have not made themselves, besides the sums.
bool HasOtherInputs(const kernels::Contraction& contraction, const Task& task) {
  return std::ranges::any_of(contraction.epilogue.loops, [&](const kernels::LoopNest& loop) {
    return std::ranges::any_of(loop.operands, [&](const kernels::View& operand) {
      return std::ranges::count(task.reads, operand.address.slot) > 0;
    });
  });
}

Task TwinOf(PlacedProgram& layout, Id product) {
  Program& program = layout.program;
  const std::vector<Id> operands(program.OperandsOf(product).begin(),
                                 program.OperandsOf(product).end());
  const Id twin = program.Append(Instruction(program.instructions[product]),
                                 Type(program.TypeOf(product)), operands);
  layout.views.push_back(layout.views[product]);
  layout.views[twin].address.slot = twin;
  layout.orders.push_back(layout.orders[product]);
  Task task{.members = {twin}, .is_optional = true};
  DescribeOwnKernel(layout, task);
  return task;
}

}  // namespace

void OfferSums(PlacedProgram& layout, std::vector<Task>& tasks) {
  const TaskJoiner joiner(layout, tasks);
  const auto may_recur = [&](Id operand) { return joiner.MayRecur(layout.SlotOf(operand)); };
  std::vector<Task> all;
  all.reserve(tasks.size());
  for (Task& task : tasks) {
    if (auto* kernel = std::get_if<kernels::ContractionKernel>(&task.kernel);
        kernel != nullptr && kernel->passed_slots.empty()) {
      for (kernels::Contraction& each : kernel->contractions) {
        const Id product = SumsOf(each).address.slot;
        if (MultiplyAddsOf(each) < kMinKeptWork ||
            !std::ranges::all_of(layout.program.OperandsOf(product), may_recur) ||
            !HasOtherInputs(each, task))
          continue;
        const Id twin = all.emplace_back(TwinOf(layout, product)).members[0];
        each.known_sums = layout.views[twin].address;
        task.reads.push_back(twin);
      }
    }
    all.push_back(std::move(task));
  }
  tasks = std::move(all);
}

}  // namespace lull::graph
