#include "graph/lowering/joining.h"

#include <algorithm>
#include <utility>
#include <variant>

namespace lull::graph {

TaskJoiner::TaskJoiner(const PlacedProgram& layout, std::vector<Task>& tasks)
    : program_(layout.program),
      tasks_(tasks),
      is_output_(OutputSlots(layout)),
      may_recur_(program_.size()),
      writers_(program_.size(), kNone),
      readers_(program_.size()) {
  for (Id id = 0; id < program_.size(); ++id)
    may_recur_[id] = !program_.loop && !IsOverwritable(id);
  for (int32_t index = 0; index < std::ssize(tasks); ++index) {
    const Task& task = tasks[index];
    for (const Id slot : task.reads) {
      if (readers_[slot].first == kNone) readers_[slot].first = index;
      readers_[slot].last = index;
    }
    for (const Id slot : task.writes) {
      writers_[slot] = index;
      may_recur_[slot] = MayRecur(task);
    }
    distances_.Add(BytesWritten(task));
  }
}

TaskJoiner::~TaskJoiner() {
  std::erase_if(tasks_, [](const Task& task) { return task.members.empty(); });
}

bool TaskJoiner::IsPrivate(Id slot) const {
  return !is_output_[slot] && readers_[slot].first != kNone &&
         readers_[slot].first == readers_[slot].last;
}

bool TaskJoiner::IsOverwritable(Id slot) const {
  const int32_t input = program_.instructions[slot].input;
  return input != kNone && program_.overwritable[input] != 0;
}

bool TaskJoiner::MayRecur(const Task& task) const {
  return IsPure(program_, task.members[0]) &&
         std::ranges::all_of(task.reads, [&](Id slot) { return may_recur_[slot]; });
}

int64_t TaskJoiner::BytesWritten(const Task& task) const {
  int64_t bytes = 0;
  for (const Id slot : task.writes) bytes += BytesMade(program_, slot);
  return bytes;
}

int32_t TaskJoiner::LastProducer(const Task& task) const {
  int32_t last = kNone;
  for (const Id slot : task.reads) last = std::max(last, writers_[slot]);
  return last;
}

bool TaskJoiner::MayCommit(const Task& loop, int64_t size) const {
  return std::ranges::all_of(loop.writes, [&](Id slot) { return readers_[slot].first == kNone; }) &&
         std::ranges::any_of(loop.reads, [&](Id slot) {
           return IsOverwritable(slot) && program_.TypeOf(slot).size() == size;
         });
}

Task& TaskJoiner::Join(int32_t first, int32_t second, int32_t home, bool passes) {
  Task joined = std::exchange(tasks_[first], {});
  const Task more = std::exchange(tasks_[second], {});
  for (const Id slot : more.reads) {
    if (writers_[slot] != first) joined.reads.push_back(slot);
  }
  if (passes) joined.writes.clear();
  joined.members.insert(joined.members.end(), more.members.begin(), more.members.end());
  joined.writes.insert(joined.writes.end(), more.writes.begin(), more.writes.end());
  for (const Id slot : joined.writes) writers_[slot] = home;
  return tasks_[home] = std::move(joined);
}

std::optional<kernels::Contraction> AsContraction(const kernels::Kernel& kernel) {
  if (const auto* matmul = std::get_if<kernels::MatmulKernel>(&kernel))
    return kernels::Contraction{*matmul};
  const auto* convolution = std::get_if<kernels::ConvolutionKernel>(&kernel);
  return convolution != nullptr ? std::optional(kernels::Contraction{*convolution}) : std::nullopt;
}

std::vector<kernels::Contraction>& ContractionsOf(Task& task) {
  if (std::optional<kernels::Contraction> alone = AsContraction(task.kernel))
    task.kernel = kernels::ContractionKernel{{*std::move(alone)}};
  return std::get<kernels::ContractionKernel>(task.kernel).contractions;
}

}  // namespace lull::graph
