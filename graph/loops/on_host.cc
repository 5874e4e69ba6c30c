#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "graph/cpu_tasks.h"
#include "graph/loops/buffers.h"
#include "graph/loops/iterate.h"
#include "graph/settings.h"

namespace lull::graph {
namespace {

using kernels::Buffer;
using Clock = std::chrono::steady_clock;

// A kernel that writes more than this may count on aligned memory.
constexpr int64_t kMaxUnalignedBytes = 4096;

bool MayBeARow(int64_t bytes) { return bytes <= kMaxUnalignedBytes || bytes % 64 == 0; }

// The memory of one run of some tasks, in which they can run many times.
class Repeater {
 public:
  Repeater(const CpuTasks& tasks, const RunRequest& request, RunResult& result)
      : tasks_(tasks),
        arena_(tasks.table.arena_bytes),
        slots_(tasks.table.slot_count),
        frame_{slots_.data(), tasks.WriteArguments(request.arguments, arena_.data()),
               [this, &result](kernels::CheckFailure failure) {
                 const std::lock_guard lock(mutex_);
                 result.answer.failed_checks.push_back(failure);
               }},
        result_(result),
        ms_(request.timeline != nullptr ? tasks.kernels.size() : 0) {
    starts.resize(tasks.table.arena + 1 + tasks.table.new_output_bytes.size());
    for (const kernels::Timetable::Place& place : tasks.table.places) {
      if (place.buffer == tasks.table.arena) {
        slots_[place.slot] = arena_.data() + place.offset;
      } else {
        moving_.push_back(place);
      }
    }
  }

  ~Repeater() { counters.elements_computed += runs_ * tasks_.elements; }

  // Returns whether no check failed.
  bool Run(int64_t index) {
    reinterpret_cast<int64_t*>(arena_.data())[LoopForm::kIndex] = index;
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
      KernelLabel label = tasks_.labels[task];
      label.bytes *= runs_;
      label.flops *= static_cast<double>(runs_);
      timeline.kernels.push_back({label, start, ms_[task], std::this_thread::get_id()});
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

  const CpuTasks& tasks_;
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

// A state has two buffers, and goes back and forth between them unless it is updated in place.
class HostLoop {
 public:
  HostLoop(const Program& body, const Config& config)
      : shape_(body), body_(Schedule(Optimize(WithoutTest(body)), kHost, config.fuse), config) {
    if (shape_.form.has_test)
      test_.emplace(Schedule(Optimize(TestOf(body)), kHost, config.fuse), config);
    const std::vector<int32_t>& buffers = body_.table.output_buffers;
    for (int32_t output = 0; output < std::ssize(buffers); ++output) {
      const int32_t buffer = buffers[output];
      const int64_t bytes = shape_.output_bytes[output];
      const bool is_state = output < shape_.form.states;
      if (is_state && buffer == output) continue;
      const bool is_free =
          buffer > body_.table.arena && std::ranges::count(direct_, buffer, &Route::buffer) == 0;
      const bool fits = is_state || MayBeARow(bytes);
      (is_free && fits ? direct_ : copied_).push_back({output, buffer, bytes});
      if (is_state) alternating_.push_back(output);
    }
    if (!test_) std::erase_if(copied_, [&](const Route& route) { return TryToLiveInStack(route); });
  }

  RunResult Run(const RunRequest& request) const {
    const LoopForm& form = shape_.form;
    LoopBuffers buffers(shape_, request.inputs, request.arguments[LoopForm::kCount],
                        request.arguments[LoopForm::kRows]);
    RunResult result;
    Repeater body(body_, request, result);
    std::optional<Repeater> test;
    if (test_) test.emplace(*test_, request, result);
    const std::vector<Buffer> temporaries = Prepare(buffers, body, test);
    std::vector<Buffer> spares(form.states);
    for (const int32_t state : alternating_) spares[state] = Buffer(shape_.output_bytes[state]);
    const auto target_of = [&](const Route& route, int64_t index) {
      return route.output < form.states
                 ? spares[route.output].data()
                 : buffers.stacks[route.output - form.states].data() + index * route.bytes;
    };

    auto start = request.timeline != nullptr ? Clock::now() : Clock::time_point();
    int64_t done = 0;
    for (; done < buffers.count(); ++done) {
      if (cancel_requested.load(std::memory_order_relaxed)) MeetCancelRequest();
      const int64_t index = buffers.IndexAt(done);
      for (int32_t i = 0; i < form.states + form.items; ++i) {
        body.starts[i] =
            buffers.inputs[i].data() + (i < form.states ? 0 : index * shape_.input_bytes[i]);
      }
      if (test) {
        std::copy_n(body.starts.begin(), form.states + form.items, test->starts.begin());
        if (!test->Run(index) || *test->starts[test_->table.output_buffers[0]] == std::byte{0})
          break;
      }
      buffers.Reach(index);
      for (const Route& route : direct_) body.starts[route.buffer] = target_of(route, index);
      for (const auto& [state, stack] : resident_) {
        if (done == 0)
          buffers.SetRow(stack.output - form.states, index, buffers.inputs[state.output]);
        body.starts[state.output] = target_of(stack, index);
        body.starts[state.buffer] = done + 1 < buffers.count()
                                        ? target_of(stack, buffers.IndexAt(done + 1))
                                        : buffers.inputs[state.output].data();
      }
      if (!body.Run(index)) break;
      for (const Route& route : copied_)
        std::memcpy(target_of(route, index), body.starts[route.buffer], route.bytes);
      for (const int32_t state : alternating_) std::swap(buffers.inputs[state], spares[state]);
    }
    if (request.timeline != nullptr) {
      request.timeline->NoteMemory();
      if (test) test->Report(*request.timeline, start);
      body.Report(*request.timeline, start);
    }
    if (result.answer.clean()) result.outputs = std::move(buffers).Finish(done);
    return result;
  }

 private:
  // How an output gets from a buffer of the timetable to a state's spare, or to a row.
  struct Route {
    int32_t output, buffer;
    int64_t bytes;
  };

  // A state that is stacked needs no copy if each iteration writes it to the next row.
  bool TryToLiveInStack(const Route& stack) {
    const auto state = std::ranges::find(direct_, stack.buffer, &Route::output);
    if (stack.output < shape_.form.states || stack.buffer >= shape_.form.states ||
        state == direct_.end() || !MayBeARow(stack.bytes))
      return false;
    resident_.emplace_back(*state, stack);
    std::erase(alternating_, state->output);
    direct_.erase(state);
    return true;
  }

  // Gives the states memory of their own, and each buffer that does not move its place.
  std::vector<Buffer> Prepare(LoopBuffers& buffers, Repeater& body,
                              std::optional<Repeater>& test) const {
    for (Buffer& state : std::span(buffers.inputs).first(shape_.form.states)) state = Clone(state);
    for (size_t i = 0; i < buffers.inputs.size(); ++i) {
      body.starts[i] = buffers.inputs[i].data();
      if (test) test->starts[i] = body.starts[i];
    }
    std::vector<Buffer> temporaries;
    for (const auto [output, buffer, bytes] : copied_) {
      if (buffer > body_.table.arena) body.starts[buffer] = temporaries.emplace_back(bytes).data();
    }
    if (test && !test_->table.new_output_bytes.empty())
      test->starts.back() = temporaries.emplace_back(1).data();
    return temporaries;
  }

  const LoopShape shape_;
  const CpuTasks body_;
  std::optional<CpuTasks> test_;
  std::vector<Route> direct_, copied_;
  std::vector<std::pair<Route, Route>> resident_;  // A state, and the stack that it lives in.
  std::vector<int32_t> alternating_;
};

}  // namespace

Plan IterateOnHost(const Program& body, const Config& config) {
  return std::bind_front(&HostLoop::Run, std::make_shared<const HostLoop>(body, config));
}

}  // namespace lull::graph
