#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <utility>

#include "absl/strings/str_split.h"
#include "graph/plans/loops/buffers.h"
#include "graph/plans/loops/iterate.h"
#include "graph/plans/planner.h"
#include "graph/program/rewrite.h"
#include "kernels/backends.h"

namespace lull::graph {
namespace {

using kernels::Buffer;

// How many iterations the host may run ahead of a GPU's checks.
constexpr size_t kMaxPendingChecks = 64;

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

struct Progress {
  // The runs after a failed one have worked on nonsense, so only the first failure counts.
  void Settle(size_t may_stay_open) {
    for (; open.size() > may_stay_open && total.answer.clean(); open.pop_front()) {
      total.answer = open.front()->Wait();
    }
  }

  std::vector<Buffer> Advance(const Plan& plan, size_t may_stay_open) {
    RunResult ran = Run(plan, request);
    total.kernels_run += ran.kernels_run;
    open.insert(open.end(), ran.pending_checks.begin(), ran.pending_checks.end());
    Settle(ran.answer.clean() ? may_stay_open : 0);
    if (total.answer.clean()) total.answer = std::move(ran.answer);
    return std::move(ran.outputs);
  }

  bool Holds(const Plan& test) {
    const std::vector<Buffer> flag = Advance(test, 0);
    return total.answer.clean() && *kernels::Transfer(flag[0], kHost).data() != std::byte{0};
  }

  RunRequest request;
  RunResult total;
  std::deque<std::shared_ptr<const kernels::PendingChecks>> open;
};

}  // namespace

PlanLoop MakePlanLoop(const Program& body, const Planning& planning) {
  const auto plan = [&](const Program& part) {
    return std::make_shared<const Plan>(PlanExpanded(part, planning));
  };
  return {LoopShape(body), plan(WithoutTest(body)),
          body.loop->has_test ? plan(TestOf(body)) : nullptr};
}

RunResult Run(const PlanLoop& loop, const RunRequest& request) {
  const LoopSignature& signature = loop.shape.signature;
  std::vector<uint64_t> arguments(request.arguments.begin(), request.arguments.end());
  LoopBuffers buffers(loop.shape, request.inputs, arguments[LoopSignature::kCount],
                      arguments[LoopSignature::kRows]);
  std::vector<Buffer>& inputs = buffers.inputs;
  const std::vector<Buffer> sequences(inputs.begin() + signature.states,
                                      inputs.begin() + signature.states + signature.items);
  Progress progress{{inputs, arguments, request.timeline}};
  int64_t done = 0;
  for (; done < buffers.count(); ++done) {
    const int64_t index = buffers.IndexAt(done);
    arguments[LoopSignature::kIndex] = index;
    for (int32_t i = signature.states; i < signature.states + signature.items; ++i) {
      inputs[i] = CopyOfRange(sequences[i - signature.states], index * loop.shape.input_bytes[i],
                              loop.shape.input_bytes[i]);
    }
    if (loop.test != nullptr && !progress.Holds(*loop.test)) break;
    for (int32_t state = 0; state < signature.states; ++state) {
      if (inputs[state].references() > 1 || inputs[state].borrowed()) buffers.Own(state);
    }
    std::vector<Buffer> outputs = progress.Advance(*loop.body, kMaxPendingChecks);
    if (!progress.total.answer.clean()) break;
    buffers.Reach(index);
    for (int32_t i = 0; i < signature.stacks; ++i)
      buffers.SetRow(i, index, outputs[signature.states + i]);
    std::ranges::move(std::span(outputs).first(signature.states), inputs.begin());
  }
  progress.Settle(0);
  if (progress.total.answer.clean()) progress.total.outputs = std::move(buffers).Finish(done);
  return std::move(progress.total);
}

std::string Explain(const PlanLoop& loop, KnownValues& known) {
  const std::string test = loop.test != nullptr ? Explain(*loop.test, known) : "";
  return AsLoopBody(test + Explain(*loop.body, known));
}

std::string AsLoopBody(const std::string& lines) {
  std::string text = ":\n";
  for (const std::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty()))
    text += Text("  ", line, "\n");
  return text;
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
