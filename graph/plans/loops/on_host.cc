#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <mutex>
#include <utility>

#include "graph/base/settings.h"
#include "graph/plans/loops/buffers.h"
#include "graph/plans/loops/iterate.h"
#include "graph/plans/planner.h"
#include "kernels/cpu/sequence.h"

namespace lull::graph {
namespace {

using kernels::Buffer;
using Clock = std::chrono::steady_clock;

// A kernel that writes more than this may count on aligned memory.
constexpr int64_t kMaxUnalignedBytes = 4096;

bool MayBeARow(int64_t bytes) { return bytes <= kMaxUnalignedBytes || bytes % 64 == 0; }

const kernels::cpu::HostSequence& SequenceOf(const Stage& stage) {
  return static_cast<const kernels::cpu::HostSequence&>(*stage.sequence);
}

// The memory of one run of a stage, in which it can run many times.
class Repeater {
 public:
  Repeater(const Stage& stage, const RunRequest& request, RunResult& result)
      : stage_(stage),
        tasks_(SequenceOf(stage)),
        arena_(tasks_.table.arena_bytes),
        slots_(tasks_.table.slot_count),
        frame_{slots_.data(), tasks_.WriteArguments(request.arguments, arena_.data()),
               [this, &result](kernels::CheckFailure failure) {
                 const std::lock_guard lock(mutex_);
                 result.answer.failed_checks.push_back(failure);
               }},
        result_(result),
        ms_(request.timeline != nullptr ? tasks_.kernels.size() : 0) {
    starts.resize(tasks_.table.arena + 1 + tasks_.table.new_output_bytes.size());
    for (const kernels::Timetable::Place& place : tasks_.table.places) {
      if (place.buffer == tasks_.table.arena) {
        slots_[place.slot] = arena_.data() + place.offset;
      } else {
        moving_.push_back(place);
      }
    }
  }

  ~Repeater() { counters.elements_computed += runs_ * stage_.elements; }

  // Returns whether no check failed.
  bool Run(int64_t index) {
    reinterpret_cast<int64_t*>(arena_.data())[LoopSignature::kIndex] = index;
    for (const auto [slot, buffer, offset] : moving_) slots_[slot] = starts[buffer] + offset;
    ++runs_;
    result_.kernels_run += std::ssize(tasks_.kernels);
    RunGroup(tasks_.work, 0, work_pays_);
    if (!result_.answer.clean()) return false;
    RunGroup(tasks_.commit, tasks_.table.first_commit, commit_pays_);
    return true;
  }

  // Each kernel once, with its runs added up, one after another from `start` on.
  void Report(Timeline& timeline, Clock::time_point& start) const {
    for (size_t task = 0; task < ms_.size() && runs_ > 0; ++task) {
      KernelLabel label = stage_.labels[task];
      label.bytes *= runs_;
      label.flops *= static_cast<double>(runs_);
      timeline.kernels.push_back({label, {start, ms_[task], std::this_thread::get_id()}});
      start +=
          std::chrono::round<Clock::duration>(std::chrono::duration<double, std::milli>(ms_[task]));
    }
  }

  std::vector<std::byte*> starts;  // Of each buffer of the timetable but the arena.

 private:
  void RunTask(int32_t task) {
    const auto start = ms_.empty() ? Clock::time_point() : Clock::now();
    tasks_.kernels[task].run(frame_, arena_.data() + tasks_.table.scratch_offsets[task]);
    if (!ms_.empty())
      ms_[task] += std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  }

  void RunGroup(const scheduler::TaskGraph& group, int32_t first, bool parallel) {
    if (parallel) {
      group.Run([this, first](int32_t task) { RunTask(first + task); });
      return;
    }
    for (int32_t task = 0; task < group.size(); ++task) RunTask(first + task);
  }

  const Stage& stage_;
  const kernels::cpu::HostSequence& tasks_;
  const bool work_pays_ = tasks_.work.parallel(), commit_pays_ = tasks_.commit.parallel();
  const Buffer arena_;
  std::vector<std::byte*> slots_;
  std::vector<kernels::Timetable::Place> moving_;
  std::mutex mutex_;
  const kernels::Frame frame_;
  RunResult& result_;
  std::vector<double> ms_;
  int64_t runs_ = 0;
};

// A state that is stacked needs no copy if each iteration writes it to the next row.
bool TryToLiveInStack(HostLoop& loop, const HostLoop::Outlet& stack) {
  const auto state = std::ranges::find(loop.direct, stack.buffer, &HostLoop::Outlet::output);
  if (stack.output < loop.shape.signature.states || stack.buffer >= loop.shape.signature.states ||
      state == loop.direct.end() || !MayBeARow(stack.bytes))
    return false;
  loop.resident.emplace_back(*state, stack);
  std::erase(loop.alternating, state->output);
  loop.direct.erase(state);
  return true;
}

// Gives the states memory of their own, and each buffer that does not move its place.
std::vector<Buffer> Prepare(const HostLoop& loop, LoopBuffers& buffers, Repeater& body,
                            std::optional<Repeater>& test) {
  for (Buffer& state : std::span(buffers.inputs).first(loop.shape.signature.states))
    state = Clone(state);
  for (size_t i = 0; i < buffers.inputs.size(); ++i) {
    body.starts[i] = buffers.inputs[i].data();
    if (test) test->starts[i] = body.starts[i];
  }
  std::vector<Buffer> temporaries;
  for (const auto [output, buffer, bytes] : loop.copied) {
    if (buffer > SequenceOf(loop.body).table.arena)
      body.starts[buffer] = temporaries.emplace_back(bytes).data();
  }
  if (test && !SequenceOf(*loop.test).table.new_output_bytes.empty())
    test->starts.back() = temporaries.emplace_back(1).data();
  return temporaries;
}

void ChooseOutlets(HostLoop& loop) {
  const std::vector<int32_t>& buffers = SequenceOf(loop.body).table.output_buffers;
  for (int32_t output = 0; output < std::ssize(buffers); ++output) {
    const int32_t buffer = buffers[output];
    const int64_t bytes = loop.shape.output_bytes[output];
    const bool is_state = output < loop.shape.signature.states;
    if (is_state && buffer == output) continue;
    const bool is_free = buffer > SequenceOf(loop.body).table.arena &&
                         std::ranges::count(loop.direct, buffer, &HostLoop::Outlet::buffer) == 0;
    const bool fits = is_state || MayBeARow(bytes);
    (is_free && fits ? loop.direct : loop.copied).push_back({output, buffer, bytes});
    if (is_state) loop.alternating.push_back(output);
  }
  if (!loop.test)
    std::erase_if(loop.copied,
                  [&](const HostLoop::Outlet& outlet) { return TryToLiveInStack(loop, outlet); });
}

}  // namespace

HostLoop MakeHostLoop(const Program& body, const Planning& planning) {
  HostLoop loop{LoopShape(body), MakeStage(Optimize(WithoutTest(body)), kHost, planning)};
  if (body.loop->has_test) loop.test = MakeStage(Optimize(TestOf(body)), kHost, planning);
  if (!planning.only_explains) ChooseOutlets(loop);
  return loop;
}

RunResult Run(const HostLoop& loop, const RunRequest& request) {
  const LoopSignature& signature = loop.shape.signature;
  LoopBuffers buffers(loop.shape, request.inputs, request.arguments[LoopSignature::kCount],
                      request.arguments[LoopSignature::kRows]);
  RunResult result;
  Repeater body(loop.body, request, result);
  std::optional<Repeater> test;
  if (loop.test) test.emplace(*loop.test, request, result);
  const std::vector<Buffer> temporaries = Prepare(loop, buffers, body, test);
  std::vector<Buffer> spares(signature.states);
  for (const int32_t state : loop.alternating)
    spares[state] = Buffer(loop.shape.output_bytes[state]);
  const auto target_of = [&](const HostLoop::Outlet& outlet, int64_t index) {
    return outlet.output < signature.states
               ? spares[outlet.output].data()
               : buffers.stacks[outlet.output - signature.states].data() + index * outlet.bytes;
  };

  auto start = request.timeline != nullptr ? Clock::now() : Clock::time_point();
  int64_t done = 0;
  for (; done < buffers.count(); ++done) {
    if (cancel_requested.load(std::memory_order_relaxed)) MeetCancelRequest();
    const int64_t index = buffers.IndexAt(done);
    for (int32_t i = 0; i < signature.states + signature.items; ++i) {
      body.starts[i] =
          buffers.inputs[i].data() + (i < signature.states ? 0 : index * loop.shape.input_bytes[i]);
    }
    if (test) {
      std::copy_n(body.starts.begin(), signature.states + signature.items, test->starts.begin());
      if (!test->Run(index) ||
          *test->starts[SequenceOf(*loop.test).table.output_buffers[0]] == std::byte{0})
        break;
    }
    buffers.Reach(index);
    for (const HostLoop::Outlet& outlet : loop.direct)
      body.starts[outlet.buffer] = target_of(outlet, index);
    for (const auto& [state, stack] : loop.resident) {
      if (done == 0)
        buffers.SetRow(stack.output - signature.states, index, buffers.inputs[state.output]);
      body.starts[state.output] = target_of(stack, index);
      body.starts[state.buffer] = done + 1 < buffers.count()
                                      ? target_of(stack, buffers.IndexAt(done + 1))
                                      : buffers.inputs[state.output].data();
    }
    if (!body.Run(index)) break;
    for (const HostLoop::Outlet& outlet : loop.copied)
      std::memcpy(target_of(outlet, index), body.starts[outlet.buffer], outlet.bytes);
    for (const int32_t state : loop.alternating) std::swap(buffers.inputs[state], spares[state]);
  }
  if (request.timeline != nullptr) {
    request.timeline->NoteMemory();
    if (test) test->Report(*request.timeline, start);
    body.Report(*request.timeline, start);
  }
  if (result.answer.clean()) result.outputs = std::move(buffers).Finish(done);
  return result;
}

std::string Explain(const HostLoop& loop, KnownValues& known) {
  return AsLoopBody((loop.test ? Explain(*loop.test, known) : "") + Explain(loop.body, known));
}

}  // namespace lull::graph
