#include "graph/plans/plan.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <iterator>
#include <utility>

#include "graph/memo/lookup.h"
#include "graph/transforms/transforms.h"
#include "kernels/backends.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

using kernels::Buffer;

RunResult Run(const Transfer& transfer, const RunRequest& request) {
  return {.outputs = {kernels::Transfer(request.inputs[0], transfer.to)}};
}

std::string Explain(const Transfer& transfer, KnownValues& /*known*/) {
  return Text(DeviceAt(transfer.to), ": transfer\n");
}

RunResult Run(const Separation& separation, const RunRequest& request) {
  std::vector<Buffer> values(request.inputs.begin(), request.inputs.end());
  HashSet<uint64_t> overwritten;
  for (size_t i = 0; i < values.size(); ++i) {
    if (separation.overwritable[i] != 0) overwritten.insert(values[i].identity());
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (separation.overwritable[i] == 0 && overwritten.contains(values[i].identity()))
      values[i] = CopyOfRange(values[i], 0, values[i].bytes());
  }
  return {.outputs = std::move(values)};
}

std::string Explain(const Separation& /*separation*/, KnownValues& known) {
  known.outputs = known.inputs;
  return "";
}

RunResult Run(const LayerCall& call, const RunRequest& request) {
  return graph::Run(*call.plan, request);
}

std::string Explain(const LayerCall& call, KnownValues& known) {
  return graph::Explain(*call.plan, known);
}

RunResult Run(const LoopCall& call, RunRequest request) {
  memo::Lookup lookup(call.units, request);
  if (!lookup.given().empty()) return {.outputs = lookup.ServedOutputs()};
  request.memoizes = false;
  const auto start = std::chrono::steady_clock::now();
  RunResult ran = graph::Run(*call.body, request);
  ran.AwaitChecks();
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  lookup.FinishLoop(ran, time.count());
  return ran;
}

std::string Explain(const LoopCall& call, KnownValues& known) {
  if (known.arguments)
    known.outputs =
        memo::Lookup::Preview(call.units, {known.inputs, *known.arguments}).ServedOutputs();
  if (!known.outputs.empty()) return Text("# memo: ", call.title, "\n");
  KnownValues none;
  return call.title + graph::Explain(*call.body, none);
}

// Fills in what a step takes. Returns false if a loop's count is not known.
bool Gather(const PlanStep& step, std::span<const Buffer> values, std::span<const uint64_t> all,
            std::vector<Buffer>& inputs, std::vector<uint64_t>& arguments) {
  inputs.clear();
  for (const int32_t value : step.inputs) inputs.push_back(values[value]);
  if (!step.arguments) return true;
  const auto* loop = std::get_if<LoopCall>(&step.work);
  arguments.reserve(LoopSignature::kArguments + all.size());
  arguments.assign(loop != nullptr ? LoopSignature::kArguments : 0, 0);
  for (const int32_t argument : *step.arguments) arguments.push_back(all[argument]);
  if (loop == nullptr) return true;
  arguments[LoopSignature::kRows] = loop->rows;
  if (loop->count_argument != kNone) {
    arguments[LoopSignature::kCount] = all[loop->count_argument];
    return true;
  }
  if (!inputs.back()) return false;
  std::memcpy(&arguments[LoopSignature::kCount], inputs.back().data(), sizeof(uint64_t));
  inputs.pop_back();
  return true;
}

RunResult RunStep(const PlanStep& step, const RunRequest& request) {
  const size_t timed = request.timeline != nullptr ? request.timeline->kernels.size() : 0;
  RunResult ran = std::visit([&](const auto& work) { return Run(work, request); }, step.work);
  if (step.sources.empty()) return ran;
  for (kernels::CheckFailure& failure : ran.answer.failed_checks) {
    if (failure.check != kBatchedCheck) failure.check = step.sources[failure.check];
  }
  if (request.timeline == nullptr) return ran;
  for (KernelTime& kernel : std::span(request.timeline->kernels).subspan(timed)) {
    if (Id& source = kernel.label.from.source; source != kNone) source = step.sources[source];
  }
  return ran;
}

std::string ExplainStep(const PlanStep& step, KnownValues& known) {
  return std::visit([&](const auto& work) { return Explain(work, known); }, step.work);
}

// A GPU's step returns once it is enqueued, so it runs beside the steps that follow it.
RunResult RunSteps(const Plan& plan, const RunRequest& whole) {
  std::vector<Buffer> values(plan.last_uses.size());
  std::ranges::copy(whole.inputs, values.begin());
  std::vector<Buffer> inputs;
  inputs.reserve(values.size());
  std::vector<uint64_t> arguments;
  RunResult result;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const PlanStep& step = plan.steps[i];
    if (step.awaits_checks) result.AwaitChecks();
    if (!result.answer.clean()) return result;
    Gather(step, values, whole.arguments, inputs, arguments);
    for (const int32_t value : step.inputs) {
      if (plan.last_uses[value] == i) values[value] = {};
    }
    RunRequest request = whole;
    request.inputs = inputs;
    if (step.arguments) request.arguments = arguments;
    RunResult ran = RunStep(step, request);
    result.kernels_run += ran.kernels_run;
    result.answer = std::move(ran.answer);
    std::ranges::move(ran.pending_checks, std::back_inserter(result.pending_checks));
    if (!result.answer.clean()) return result;
    for (size_t j = 0; j < step.outputs.size(); ++j) {
      if (plan.last_uses[step.outputs[j]] > i) values[step.outputs[j]] = std::move(ran.outputs[j]);
    }
  }
  result.outputs.reserve(plan.outputs.size());
  for (const int32_t value : plan.outputs) result.outputs.push_back(values[value]);
  return result;
}

}  // namespace

RunResult Run(const Plan& plan, const RunRequest& request) {
  if (request.after != nullptr && plan.speculates_on != request.after->gpu()) {
    if (!request.after->Wait().clean()) return {.answer = {.skipped = true}};
    RunRequest certain = request;
    certain.after = nullptr;
    return Run(plan, certain);
  }
  if (plan.is_one_step) return RunStep(plan.steps[0], request);
  RunResult result = RunSteps(plan, request);
  if (request.after != nullptr && !result.answer.clean())
    result.answer.skipped = !request.after->Wait().clean();
  return result;
}

std::string Explain(const Plan& plan, KnownValues& known) {
  if (plan.is_one_step) return ExplainStep(plan.steps[0], known);
  std::vector<Buffer> values = known.inputs;
  values.resize(plan.last_uses.size());
  std::string text;
  for (const PlanStep& step : plan.steps) {
    KnownValues own;
    std::vector<uint64_t> arguments;
    if (known.arguments && Gather(step, values, *known.arguments, own.inputs, arguments))
      own.arguments = step.arguments ? arguments : *known.arguments;
    text += ExplainStep(step, own);
    for (size_t i = 0; i < std::min(own.outputs.size(), step.outputs.size()); ++i)
      values[step.outputs[i]] = own.outputs[i];
  }
  for (const int32_t value : plan.outputs) known.outputs.push_back(values[value]);
  return text;
}

}  // namespace lull::graph
