#include <utility>
#include <variant>
#include <vector>

#include "graph/lowering/joining.h"

namespace lull::graph {
namespace {

constexpr size_t kMaxSiblings = 8;

// Of its first product, if that is a matmul.
const kernels::View* LeftOperandOf(const Task& task) {
  const auto* joined = std::get_if<kernels::ContractionKernel>(&task.kernel);
  const auto* matmul = joined != nullptr
                           ? std::get_if<kernels::MatmulKernel>(&joined->contractions[0].product)
                           : std::get_if<kernels::MatmulKernel>(&task.kernel);
  return matmul != nullptr ? &matmul->a : nullptr;
}

}  // namespace

void JoinSiblings(const PlacedProgram& layout, std::vector<Task>& tasks) {
  TaskJoiner joiner(layout, tasks);
  std::vector<int32_t> eldest(layout.program.size(), kNone);  // By the input's slot.
  for (int32_t index = 0; index < std::ssize(tasks); ++index) {
    Task& task = tasks[index];
    const kernels::View* input = LeftOperandOf(task);
    if (input == nullptr) continue;
    int32_t& home = eldest[input->address.slot];
    // The memo keeps whole kernels, and could keep either of two products of a stored input.
    const bool is_apart = joiner.WriterOf(input->address.slot) == kNone && joiner.MayRecur(task);
    if (is_apart) continue;
    if (home == kNone || *LeftOperandOf(tasks[home]) != *input ||
        joiner.LastProducer(task) >= home ||
        joiner.MayRecur(task) != joiner.MayRecur(tasks[home]) ||
        IsFar(joiner.BytesBetween(home, index + 1), 0) ||
        ContractionsOf(tasks[home]).size() == kMaxSiblings) {
      home = index;
      continue;
    }
    ContractionsOf(tasks[home]).push_back(std::move(ContractionsOf(task)[0]));
    joiner.Join(home, index, home, /*passes=*/false);
  }
}

}  // namespace lull::graph
