#include "graph/plan.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <mutex>
#include <sstream>
#include <utility>

#include "absl/container/fixed_array.h"
#include "graph/call.h"
#include "graph/passes/fuse.h"
#include "graph/passes/passes.h"
#include "graph/passes/plan_memory.h"
#include "graph/settings.h"
#include "kernels/cpu/backend.h"

namespace lull::graph {
namespace {

using kernels::Buffer;

Program Optimize(const Program& program, const Config& config) {
  Program plain = Simplify(InlineBodies(Differentiate(PoolFirst(program))));
  return FoldBiases(config.fuse ? Recompute(std::move(plain)) : std::move(plain));
}

// What the passes make of a program.
struct Schedule {
  Schedule(const Program& program, const Config& config)
      : layout(LayOut(Optimize(program, config))), tasks(FormTasks(layout, config.fuse)) {
    if (config.fuse) ChainRows(layout, tasks);
    commit = PlanCommit(layout, tasks);
    for (const Task& task : tasks) {
      executables.push_back(kernels::cpu::Bind(task.kernel, config.jit));
    }
    memory = PlanMemory(layout, tasks, commit, executables);
  }

  const char* NameOf(const Task& task) const {
    return task.members.size() > 1 ? "fused" : layout.program.RulesAt(task.members[0]).name;
  }
  const Shape& ShapeOf(const Task& task) const { return DomainOf(layout.program, task.members[0]); }

  // The tasks [first, last), numbered from 0.
  scheduler::TaskGraph Graph(int32_t first, int32_t last) const {
    std::vector<double> costs;
    for (int32_t task = first; task < last; ++task) costs.push_back(executables[task].cost_ns);
    std::vector<scheduler::Edge> edges;
    for (const auto [before, after] : memory.edges) {
      if (before >= first && after < last) edges.push_back({before - first, after - first});
    }
    return {costs, edges};
  }

  Layout layout;
  std::vector<Task> tasks;
  Commit commit;
  std::vector<kernels::Executable> executables;
  MemoryPlan memory;
};

}  // namespace

Plan::Plan(const Program& program, const Config& config) {
  Schedule schedule(program, config);
  const Program& final = schedule.layout.program;
  constants_ = final.constants;
  slot_count_ = final.size();
  first_commit_ = static_cast<int32_t>(schedule.commit.first_task);
  work_ = schedule.Graph(0, first_commit_);
  commit_ = schedule.Graph(first_commit_, static_cast<int32_t>(schedule.tasks.size()));

  const auto arena = static_cast<int32_t>(final.overwritable.size());
  const int64_t temporaries_at = (final.argument_count + std::ssize(constants_) + 7) / 8 * 64;
  new_buffer_bytes_ = {temporaries_at + schedule.memory.arena_bytes};

  std::vector<int32_t> buffer_of(final.size());
  for (Id slot = 0; slot < final.size(); ++slot) buffer_of[slot] = final.instructions[slot].input;
  for (const auto [output, input] : schedule.commit.overwrites) {
    overwritten_buffers_.push_back(buffer_of[output] = buffer_of[input]);
  }
  for (const Id output : final.outputs) {
    int32_t& buffer = buffer_of[schedule.layout.SlotOf(output)];
    if (buffer == kNone) {
      buffer = arena + static_cast<int32_t>(new_buffer_bytes_.size());
      new_buffer_bytes_.push_back(final.TypeOf(output).bytes());
    }
    output_buffers_.push_back(buffer);
  }
  for (Id slot = 0; slot < final.size(); ++slot) {
    const int64_t offset = schedule.memory.slot_offsets[slot];
    if (buffer_of[slot] != kNone) {
      places_.push_back({slot, buffer_of[slot], 0});
    } else if (offset != MemoryPlan::kNowhere) {
      places_.push_back({slot, arena, temporaries_at + offset});
    } else if (final.instructions[slot].op == Op::kFill) {
      places_.push_back({slot, arena, int64_t{8} * final.instructions[slot].argument});
    }
  }

  kernels_.reserve(schedule.tasks.size());
  for (size_t task = 0; task < schedule.tasks.size(); ++task) {
    kernels_.push_back({std::move(schedule.executables[task]),
                        temporaries_at + schedule.memory.scratch_offsets[task],
                        schedule.NameOf(schedule.tasks[task]),
                        schedule.ShapeOf(schedule.tasks[task])});
  }
}

Plan::Result Plan::Run(std::span<const Buffer> inputs, std::span<const uint64_t> arguments,
                       std::vector<KernelTime>* times) const {
  const std::vector<Buffer> fresh(new_buffer_bytes_.begin(), new_buffer_bytes_.end());
  const auto buffer_at = [&](size_t index) -> const Buffer& {
    return index < inputs.size() ? inputs[index] : fresh[index - inputs.size()];
  };
  Result result{.kernels_run = std::ssize(kernels_)};
  result.outputs.reserve(output_buffers_.size());
  for (const int32_t buffer : output_buffers_) result.outputs.push_back(buffer_at(buffer));
  absl::FixedArray<std::byte*, 512> slots(slot_count_);
  for (const auto [slot, buffer, offset] : places_) slots[slot] = buffer_at(buffer).data() + offset;
  std::byte* arena = fresh[0].data();
  auto* block = reinterpret_cast<uint64_t*>(arena);
  std::ranges::copy(constants_, std::ranges::copy(arguments, block).out);

  std::mutex mutex;
  const kernels::Frame frame{slots.data(), block, [&](kernels::CheckFailure failure) {
                               const std::lock_guard lock(mutex);
                               result.failed_checks.push_back(failure);
                             }};
  std::vector<KernelTime> own_times(times != nullptr ? kernels_.size() : 0);
  const auto run = [&](int32_t task) {
    const BoundKernel& kernel = kernels_[task];
    if (times == nullptr) return kernel.executable.run(frame, arena + kernel.scratch_offset);
    const auto start = std::chrono::steady_clock::now();
    kernel.executable.run(frame, arena + kernel.scratch_offset);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    own_times[task] = {Text(kernel.name, " ", kernel.shape), time.count(),
                       std::this_thread::get_id()};
  };
  // A request is met even by a plan that is all commit, such as one in-place update.
  if (cancel_requested || !work_.Run(std::cref(run), {.cancel = &cancel_requested})) {
    cancel_requested = false;
    Fail<Cancelled>("it was cancelled; nothing is lost, and the next read tries again");
  }
  if (!result.failed_checks.empty()) return {{}, std::move(result.failed_checks), first_commit_};
  for (const int32_t buffer : overwritten_buffers_) inputs[buffer].MarkOverwritten();
  commit_.Run([&](int32_t task) { run(first_commit_ + task); });
  if (times != nullptr) std::ranges::move(own_times, std::back_inserter(*times));
  return result;
}

std::string Explain(const Program& program, const Config& config) {
  const Schedule schedule(program, config);
  std::vector<bool> in_place(schedule.layout.program.size());
  for (const Overwrite& overwrite : schedule.commit.overwrites) in_place[overwrite.output] = true;
  std::ostringstream text;
  for (size_t index = 0; index < schedule.tasks.size(); ++index) {
    const Task& task = schedule.tasks[index];
    text << schedule.NameOf(task) << " " << schedule.ShapeOf(task);
    if (std::ranges::any_of(task.writes, [&](Id slot) { return in_place[slot]; }))
      text << ", in place";
    if (task.members.size() > 1) {
      text << ":";
      for (const Id id : task.members) text << " " << schedule.layout.program.RulesAt(id).name;
    }
    text << "\n";
  }
  return text.str();
}

}  // namespace lull::graph
