#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <utility>

#include "graph/loops/buffers.h"
#include "graph/loops/iterate.h"
#include "graph/passes/rewrite.h"
#include "kernels/cuda/backend.h"

namespace lull::graph {
namespace {

using kernels::Buffer;

// How many iterations the host may run ahead of a GPU's checks.
constexpr size_t kMaxOpenVerdicts = 64;

// Without what its outputs do not need, which Simplify would keep if it is a check.
Program Trimmed(const Program& program) {
  Rewrite copy(program);
  std::vector<bool> needed(program.size());
  for (const Id output : program.outputs) needed[output] = true;
  for (Id id = program.size() - 1; id >= 0; --id) {
    for (const Id operand : program.OperandsOf(id)) needed[operand] = needed[operand] || needed[id];
  }
  for (Id id = 0; id < program.size(); ++id) {
    if (needed[id]) copy.Keep(id);
  }
  return std::move(copy).Finish();
}

class LoopOfPlans {
 public:
  LoopOfPlans(const Program& body, const Config& config)
      : shape_(body), body_(PlanExpanded(WithoutTest(body), config)) {
    if (shape_.form.has_test) test_ = PlanExpanded(TestOf(body), config);
  }

  RunResult Run(const RunRequest& request) const {
    const LoopForm& form = shape_.form;
    std::vector<uint64_t> arguments(request.arguments.begin(), request.arguments.end());
    LoopBuffers buffers(shape_, request.inputs, arguments[LoopForm::kCount],
                        arguments[LoopForm::kRows]);
    std::vector<Buffer>& inputs = buffers.inputs;
    const std::vector<Buffer> sequences(inputs.begin() + form.states,
                                        inputs.begin() + form.states + form.items);
    Progress progress{{inputs, arguments, request.timeline}};
    int64_t done = 0;
    for (; done < buffers.count(); ++done) {
      const int64_t index = buffers.IndexAt(done);
      arguments[LoopForm::kIndex] = index;
      for (int32_t i = form.states; i < form.states + form.items; ++i) {
        inputs[i] = CopyOfRange(sequences[i - form.states], index * shape_.input_bytes[i],
                                shape_.input_bytes[i]);
      }
      if (test_ && !Holds(progress)) break;
      // The body may overwrite these.
      for (Buffer& state : std::span(inputs).first(form.states)) {
        if (state.references() > 1 || state.borrowed()) state = Clone(state);
      }
      std::vector<Buffer> outputs = progress.Run(body_, kMaxOpenVerdicts);
      if (!progress.total.answer.clean()) break;
      buffers.Reach(index);
      for (int32_t i = 0; i < form.stacks; ++i) buffers.SetRow(i, index, outputs[form.states + i]);
      std::ranges::move(std::span(outputs).first(form.states), inputs.begin());
    }
    progress.Settle(0);
    if (progress.total.answer.clean()) progress.total.outputs = std::move(buffers).Finish(done);
    return std::move(progress.total);
  }

 private:
  struct Progress {
    // The runs after a failed one have worked on nonsense, so only the first failure counts.
    void Settle(size_t may_stay_open) {
      for (; open.size() > may_stay_open && total.answer.clean(); open.pop_front()) {
        total.answer = open.front()->Wait();
      }
    }

    std::vector<Buffer> Run(const Plan& plan, size_t may_stay_open) {
      RunResult ran = plan(request);
      total.kernels_run += ran.kernels_run;
      open.insert(open.end(), ran.late.begin(), ran.late.end());
      Settle(ran.answer.clean() ? may_stay_open : 0);
      if (total.answer.clean()) total.answer = std::move(ran.answer);
      return std::move(ran.outputs);
    }

    RunRequest request;
    RunResult total;
    std::deque<std::shared_ptr<const kernels::Verdict>> open;
  };

  bool Holds(Progress& progress) const {
    const std::vector<Buffer> flag = progress.Run(test_, 0);
    if (!progress.total.answer.clean()) return false;
    const bool on_host = flag[0].device_memory() == nullptr;
    return *(on_host ? flag[0] : kernels::cuda::Transfer(flag[0], kHost)).data() != std::byte{0};
  }

  const LoopShape shape_;
  Plan body_, test_;
};

}  // namespace

Plan IterateByPlans(const Program& body, const Config& config) {
  return std::bind_front(&LoopOfPlans::Run, std::make_shared<const LoopOfPlans>(body, config));
}

Program TestOf(Program body) {
  body.outputs = {body.outputs.back()};
  body.output_devices = {body.output_devices.back()};
  std::ranges::fill(body.overwritable, 0);
  return Trimmed(body);
}

Program WithoutTest(Program body) {
  if (!body.loop->has_test) return body;
  body.outputs.pop_back();
  body.output_devices.pop_back();
  return Trimmed(body);
}

}  // namespace lull::graph
