#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "graph/base/settings.h"
#include "graph/passes/halve_rows.h"
#include "graph/plans/loops/buffers.h"
#include "graph/plans/loops/iterate.h"
#include "graph/plans/planner.h"
#include "graph/program/after_pass.h"
#include "kernels/cpu/sequence.h"
#include "scheduler/threads.h"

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
  void Report(Timeline& timeline, Clock::time_point& start, std::thread::id thread) const {
    for (size_t task = 0; task < ms_.size() && runs_ > 0; ++task) {
      KernelLabel label = stage_.labels[task];
      label.bytes *= runs_;
      label.flops *= static_cast<double>(runs_);
      timeline.kernels.push_back({label, {start, ms_[task], thread}});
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

// One thread's way through all the iterations, for its part of the rows.
class alignas(64) Iterations {
 public:
  Iterations(const HostLoop& loop, const RunRequest& request, LoopBuffers& buffers,
             std::span<const Buffer> spares, int part)
      : loop_(loop), buffers_(buffers), part_(part), body_(loop.body, request, result) {
    if (loop.test) test_.emplace(*loop.test, request, result);
    for (size_t i = 0; i < buffers.inputs.size(); ++i) {
      body_.starts[i] = starts_.emplace_back(buffers.inputs[i].data() + OffsetOf(i));
      if (test_) test_->starts[i] = starts_[i];
    }
    for (size_t i = 0; i < spares.size(); ++i)
      spares_.push_back(spares[i] ? spares[i].data() + OffsetOf(i) : nullptr);
    for (const auto [output, buffer, bytes] : loop.copied) {
      if (buffer > SequenceOf(loop.body).table.arena)
        body_.starts[buffer] = temporaries_.emplace_back(bytes).data();
    }
    if (test_ && !SequenceOf(*loop.test).table.new_output_bytes.empty())
      test_->starts.back() = temporaries_.emplace_back(1).data();
  }

  void Run() {
    thread_ = std::this_thread::get_id();
    for (; done < buffers_.count(); ++done) {
      is_cancelled = cancel_requested.load(std::memory_order_relaxed);
      if (is_cancelled || !RunOne(buffers_.IndexAt(done))) return;
    }
  }

  void Report(Timeline& timeline, Clock::time_point start) const {
    if (test_) test_->Report(timeline, start, thread_);
    body_.Report(timeline, start, thread_);
  }

  RunResult result;
  int64_t done = 0;
  bool is_cancelled = false;

 private:
  int64_t OffsetOf(size_t input) const { return part_ == 0 ? 0 : part_ * loop_.part_bytes[input]; }

  std::byte* TargetOf(const HostLoop::Outlet& outlet, int64_t index) const {
    const int32_t stack = outlet.output - loop_.shape.signature.states;
    return stack < 0 ? spares_[outlet.output]
                     : buffers_.stacks[stack].data() + (index * loop_.parts + part_) * outlet.bytes;
  }

  // Returns false if the test or a check ends the loop.
  bool RunOne(int64_t index) {
    const int32_t states = loop_.shape.signature.states,
                  moving = states + loop_.shape.signature.items;
    for (int32_t i = 0; i < moving; ++i)
      body_.starts[i] = starts_[i] + (i < states ? 0 : index * loop_.shape.input_bytes[i]);
    if (test_) {
      std::copy_n(body_.starts.begin(), moving, test_->starts.begin());
      if (!test_->Run(index) ||
          *test_->starts[SequenceOf(*loop_.test).table.output_buffers[0]] == std::byte{0})
        return false;
      buffers_.Reach(index);
    }
    for (const HostLoop::Outlet& outlet : loop_.direct)
      body_.starts[outlet.buffer] = TargetOf(outlet, index);
    for (const auto& [state, stack] : loop_.resident) {
      body_.starts[state.output] = TargetOf(stack, index);
      if (done == 0) std::memcpy(body_.starts[state.output], starts_[state.output], state.bytes);
      body_.starts[state.buffer] = done + 1 < buffers_.count()
                                       ? TargetOf(stack, buffers_.IndexAt(done + 1))
                                       : starts_[state.output];
    }
    if (!body_.Run(index)) return false;
    for (const HostLoop::Outlet& outlet : loop_.copied)
      std::memcpy(TargetOf(outlet, index), body_.starts[outlet.buffer], outlet.bytes);
    for (const int32_t state : loop_.alternating) std::swap(starts_[state], spares_[state]);
    return true;
  }

  const HostLoop& loop_;
  LoopBuffers& buffers_;
  const int part_;
  Repeater body_;
  std::optional<Repeater> test_;
  std::vector<std::byte*> starts_, spares_;  // Of this part's rows, for each input and each state.
  std::vector<Buffer> temporaries_;
  std::thread::id thread_;
};

// Gives the loop two parts, if it can have them. Returns the body of a part.
Program InParts(Program body, HostLoop& loop) {
  std::optional<HalfBody> half = HalveRows(body);
  if (!half) return body;
  std::vector<int64_t> part_bytes(half->halved_inputs.size());
  for (Id id = 0; id < half->program.size(); ++id) {
    const int32_t input = half->program.instructions[id].input;
    if (input != kNone && half->halved_inputs[input])
      part_bytes[input] = half->program.TypeOf(id).bytes();
  }
  for (int32_t state = 0; state < loop.shape.signature.states; ++state)
    part_bytes[state] = loop.shape.output_bytes[state] / 2;
  if (!std::ranges::all_of(part_bytes, MayBeARow)) return body;
  AfterPass("HalveRows", Phase::kSimplified, half->program);
  loop.parts = 2;
  loop.part_bytes = std::move(part_bytes);
  return std::move(half->program);
}

void ChooseOutlets(HostLoop& loop) {
  const std::vector<int32_t>& buffers = SequenceOf(loop.body).table.output_buffers;
  for (int32_t output = 0; output < std::ssize(buffers); ++output) {
    const int32_t buffer = buffers[output];
    const int64_t bytes = loop.shape.output_bytes[output] / loop.parts;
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
  HostLoop loop{LoopShape(body)};
  Program plain = Optimize(WithoutTest(body));
  if (body.loop->has_test) {
    loop.test = MakeStage(Optimize(TestOf(body)), kHost, planning);
  } else if (planning.config.fuse) {
    plain = InParts(std::move(plain), loop);
  }
  loop.body = MakeStage(std::move(plain), kHost, planning);
  if (!planning.only_explains) ChooseOutlets(loop);
  return loop;
}

RunResult Run(const HostLoop& loop, const RunRequest& request) {
  LoopBuffers buffers(loop.shape, request.inputs, request.arguments[LoopSignature::kCount],
                      request.arguments[LoopSignature::kRows]);
  std::vector<Buffer> spares(loop.shape.signature.states);
  for (int32_t state = 0; state < loop.shape.signature.states; ++state) buffers.Own(state);
  for (const int32_t state : loop.alternating)
    spares[state] = Buffer(loop.shape.output_bytes[state]);
  std::vector<std::unique_ptr<Iterations>> parts(loop.parts);
  for (int part = 0; part < loop.parts; ++part)
    parts[part] = std::make_unique<Iterations>(loop, request, buffers, spares, part);

  const auto start = request.timeline != nullptr ? Clock::now() : Clock::time_point();
  const auto run = [&](int64_t part, int) { parts[part]->Run(); };
  scheduler::ParallelFor(loop.parts, scheduler::Threads(), std::cref(run));
  if (std::ranges::any_of(parts, &Iterations::is_cancelled)) MeetCancelRequest();
  if (request.timeline != nullptr) {
    request.timeline->NoteMemory();
    for (const auto& part : parts) part->Report(*request.timeline, start);
  }
  // A body with a check or a test has one part.
  RunResult result = std::move(parts[0]->result);
  result.kernels_run *= loop.parts;
  if (!result.answer.clean()) return result;
  for (const int32_t state : loop.alternating) {
    if (parts[0]->done % 2 != 0) buffers.inputs[state] = spares[state];
  }
  result.outputs = std::move(buffers).Finish(parts[0]->done);
  return result;
}

std::string Explain(const HostLoop& loop, KnownValues& known) {
  return (loop.parts > 1 ? ", for each half of its rows" : "") +
         AsLoopBody((loop.test ? Explain(*loop.test, known) : "") + Explain(loop.body, known));
}

}  // namespace lull::graph
