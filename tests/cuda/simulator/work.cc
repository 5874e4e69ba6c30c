#include "tests/cuda/simulator/work.h"

#include <algorithm>
#include <random>
#include <utility>

#include "tests/cuda/simulator/memory.h"
#include "tests/cuda/simulator/state.h"

namespace lull::simulator {
namespace {

bool HasRun(const std::shared_ptr<Work>& work) { return work->run == nullptr; }

void RunOne(Work& work) {
  if (GetState().settings.fault.exchange(0) != 0) work.context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  const std::function<void()> run = std::exchange(work.run, nullptr);
  --GetState().counters.unfinished;
  if (work.context->fault != CUDA_SUCCESS) return;
  StartWork(work.context->device, work.what);
  run();
}

}  // namespace

void Append(Frontier& frontier, CUcontext context, const char* what, std::function<void()> run) {
  static int64_t count = 0;
  auto work = std::make_shared<Work>(context, what, std::move(run), std::move(frontier), ++count);
  frontier = {std::move(work)};
}

void Merge(Frontier& frontier, const Frontier& other) {
  for (const auto& work : other) {
    if (std::ranges::count(frontier, work) == 0) frontier.push_back(work);
  }
  std::erase_if(frontier, HasRun);
}

bool IsDone(const Frontier& frontier) { return std::ranges::all_of(frontier, HasRun); }

// Depth first, so that one branch runs to its end before another starts. Two times in three the
// newest goes first, and so overtakes all that it was not told to wait for.
void Run(const Frontier& frontier) {
  static std::minstd_rand random(GetState().seed + 1);
  static int64_t runs = 0;
  const bool shuffles = ++runs % 3 == 0;
  Frontier stack;
  const auto push = [&](Frontier branches) {
    std::ranges::sort(branches, {}, &Work::number);
    if (shuffles) std::ranges::shuffle(branches, random);
    stack.insert(stack.end(), branches.begin(), branches.end());
  };
  push(frontier);
  while (!stack.empty()) {
    Work& work = *stack.back();
    if (!work.after.empty()) {
      push(std::exchange(work.after, {}));
      continue;
    }
    if (work.run != nullptr) RunOne(work);
    stack.pop_back();
  }
  CloseMemory();
}

}  // namespace lull::simulator
