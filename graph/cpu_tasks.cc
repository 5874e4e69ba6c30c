#include "graph/cpu_tasks.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/backend.h"

namespace lull::graph {

CpuTasks::CpuTasks(const Schedule& schedule, const Config& config) {
  std::vector<kernels::Demand> demands;
  std::vector<double> costs;
  kernels.reserve(schedule.tasks.size());
  labels.reserve(schedule.tasks.size());
  for (const Task& task : schedule.tasks) {
    labels.push_back(schedule.LabelOf(kernels.size()));
    const auto& kernel = kernels.emplace_back(kernels::cpu::Bind(task.kernel, config.jit));
    demands.push_back({kernel.cost_ns, kernel.scratch_bytes});
    costs.push_back(task.is_optional ? 0 : kernel.cost_ns);
    if (task.is_optional) optional.emplace_back(kernels.size() - 1, task.writes[0]);
  }
  elements = ElementsOf(labels);
  units = memo::FindUnits(schedule, demands, kHost, config);
  constexpr int64_t kCacheLine = 64;
  table = schedule.MakeTimetable(demands, kCacheLine);
  work = {std::span(costs).first(table.first_commit), std::exchange(table.work_edges, {})};
  commit = {std::span(costs).subspan(table.first_commit), std::exchange(table.commit_edges, {})};
}

const uint64_t* CpuTasks::WriteArguments(std::span<const uint64_t> arguments,
                                         std::byte* arena) const {
  auto* block = reinterpret_cast<uint64_t*>(arena);
  std::ranges::copy(table.constants, std::ranges::copy(arguments, block).out);
  return block;
}

}  // namespace lull::graph
