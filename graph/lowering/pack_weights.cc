#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "graph/lowering/lowering.h"

namespace lull::graph {
namespace {

using kernels::ConvolutionKernel;
using kernels::MatmulKernel;
using kernels::PackKernel;

// A matmul packs panels in the L1 cache, which is cheaper than a round trip through memory.
constexpr size_t kMinPackedUses = 3;
constexpr int64_t kMinPackedBytes = 16 << 10;

struct Packing {
  PackKernel kernel;
  std::vector<size_t> users;  // Tasks, in order.
};

auto IdentityOf(const PackKernel& kernel) {
  const kernels::Address& address = kernel.weights.address;
  std::vector<int64_t> words = {address.slot, address.offset};
  for (const auto [argument, stride] : address.terms) words.insert(words.end(), {argument, stride});
  return std::tuple(std::move(words), kernel.dims, kernel.weights.strides, kernel.format);
}

std::vector<Packing> FindPackings(const std::vector<Task>& tasks, const kernels::Backend& backend) {
  std::vector<Packing> packings;
  std::map<decltype(IdentityOf({})), size_t> numbers;
  for (size_t task = 0; task < tasks.size(); ++task) {
    const auto* matmul = std::get_if<MatmulKernel>(&tasks[task].kernel);
    if (matmul != nullptr &&
        matmul->k * matmul->n < kMinPackedBytes / kernels::SizeOf(matmul->b.dtype))
      continue;
    std::optional<PackKernel> kernel = backend.PackingFor(tasks[task].kernel);
    if (!kernel) continue;
    const auto [entry, is_new] = numbers.try_emplace(IdentityOf(*kernel), packings.size());
    if (is_new) packings.push_back({*std::move(kernel)});
    packings[entry->second].users.push_back(task);
  }
  return packings;
}

// Whether it is an input that outlives the run. The memo keeps any other value as it is.
bool MayRecur(const Program& program, Id slot) {
  const int32_t input = program.instructions[slot].input;
  return input != kNone && program.overwritable[input] == 0 && !program.loop;
}

Id AddSlot(PlacedProgram& layout, const Packing& packing, const Task& first_user) {
  Program& program = layout.program;
  const Id product = first_user.members[0];
  const std::span<const Id> operands = program.OperandsOf(product);
  const Id weights = *std::ranges::find(operands, packing.kernel.weights.address.slot,
                                        [&](Id operand) { return layout.SlotOf(operand); });
  const Id slot = program.Append({.op = Op::kPack, .from = program.instructions[product].from},
                                 {{packing.kernel.bytes}, u8}, std::array{weights});
  layout.views.push_back({{.slot = slot}, u8, {1}});
  layout.orders.push_back(kRowMajor);
  return slot;
}

}  // namespace

void PackWeights(PlacedProgram& layout, std::vector<Task>& tasks, const kernels::Backend& backend) {
  std::vector<Packing> packings = FindPackings(tasks, backend);
  if (packings.empty()) return;
  std::vector<Task> all;
  all.reserve(tasks.size() + packings.size());
  size_t next = 0;
  for (Packing& packing : packings) {
    const Id weights = packing.kernel.weights.address.slot;
    const bool is_needed = !packing.kernel.format.empty() || packing.users.size() >= kMinPackedUses;
    if (!is_needed && !MayRecur(layout.program, weights)) continue;
    const Id slot = AddSlot(layout, packing, tasks[packing.users[0]]);
    packing.kernel.out = {.slot = slot};
    for (const size_t user : packing.users) {
      kernels::Kernel& product = tasks[user].kernel;
      if (auto* matmul = std::get_if<MatmulKernel>(&product)) {
        matmul->packed = packing.kernel.out;
      } else {
        std::get<ConvolutionKernel>(product).parts[ConvolutionKernel::kWeights] =
            packing.kernel.out;
      }
      auto& reads = tasks[user].reads;
      if (is_needed) reads.erase(std::ranges::find(reads, weights));
      reads.push_back(slot);
    }
    while (next < packing.users[0]) all.push_back(std::move(tasks[next++]));
    all.push_back({std::move(packing.kernel), {slot}, {weights}, {slot}, !is_needed});
  }
  while (next < tasks.size()) all.push_back(std::move(tasks[next++]));
  tasks = std::move(all);
}

}  // namespace lull::graph
