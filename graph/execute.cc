#include "graph/execute.h"

#include <algorithm>
#include <utility>

#include "graph/plan_cache.h"
#include "graph/recorder.h"
#include "graph/settings.h"

namespace lull::graph {
namespace {

std::vector<kernels::Buffer> Run(const Program& program, const Capture& capture) {
  if (program.outputs.empty()) return {};
  const std::shared_ptr<const Plan> plan = PlanFor(program);
  std::vector<kernels::Buffer> outputs = plan->Run(capture.inputs, capture.arguments, modes.profile);
  counters.kernels_run += plan->kernel_count();
  return outputs;
}

// How a failure has affected an instruction.
struct Damage {
  std::shared_ptr<Failure> failure;
  bool fatal = false;  // It has no value.
};

std::shared_ptr<Failure> Explain(const Capture& capture, const kernels::CheckFailure& failed) {
  const CheckSite& site = *std::ranges::find(capture.checks, failed.check, &CheckSite::id);
  const auto& check = std::get<CheckDetail>(*site.detail);
  auto failure = std::make_shared<Failure>();
  failure->message = ErrorMessage(site.origin, check.scope_path, check.describe(failed.value));
  return failure;
}

// Spreads damage to what depends on it. A write of a failed value takes the version before instead.
void Spread(Program& program, std::vector<Damage>& damage) {
  for (Id id = 0; id < program.size(); ++id) {
    const Instruction& instruction = program.instructions[id];
    if (instruction.input != kNone || damage[id].fatal) continue;
    const std::span<Id> operands(program.operands.data() + instruction.first_operand,
                                 instruction.operand_count);
    const bool is_write = instruction.op == Op::kVersion;
    if (is_write && damage[operands[0]].fatal) {
      damage[id].failure = damage[operands[0]].failure;
      operands[0] = operands[1];
    }
    for (const Id operand : operands) {
      const auto& [failure, fatal] = damage[operand];
      if (fatal && (!is_write || operand == operands[0])) {
        damage[id] = {failure, true};
        break;
      }
      if (failure && !failure->thrown && !damage[id].failure) damage[id].failure = failure;
    }
  }
}

// Runs what is unharmed, again after each further check that fails.
std::vector<Outcome> Salvage(const Capture& capture, std::vector<Damage> damage,
                             bool all_or_nothing) {
  Program program = capture.program;
  // A dropped write falls back on an input that would have died.
  std::ranges::fill(program.overwritable, 0);
  const std::vector<Id>& outputs = capture.program.outputs;
  for (;;) {
    Spread(program, damage);
    for (Id id = 0; all_or_nothing && id < program.size(); ++id) {
      if (capture.nodes[id].required && damage[id].failure) Throw(*damage[id].failure);
    }
    program.outputs = outputs;
    std::erase_if(program.outputs, [&](Id id) { return damage[id].fatal; });
    try {
      std::vector<kernels::Buffer> values = Run(program, capture);
      std::vector<Outcome> outcomes;
      auto value = values.begin();
      for (const Id id : outputs) {
        outcomes.push_back({damage[id].fatal ? kernels::Buffer() : std::move(*value++), damage[id].failure});
      }
      return outcomes;
    } catch (const kernels::CheckFailure& failed) {
      damage[failed.check] = {Explain(capture, failed), true};
    }
  }
}

}  // namespace

std::vector<Outcome> Execute(Capture& capture, bool all_or_nothing) {
  std::vector<Damage> damage;
  if (capture.failed_inputs.empty()) {
    try {
      std::vector<Outcome> outcomes(capture.program.outputs.size());
      std::vector<kernels::Buffer> values = Run(capture.program, capture);
      for (size_t i = 0; i < values.size(); ++i) outcomes[i].value = std::move(values[i]);
      return outcomes;
    } catch (const kernels::CheckFailure& failed) {
      damage.resize(capture.program.size());
      damage[failed.check] = {Explain(capture, failed), true};
    }
  }
  damage.resize(capture.program.size());
  for (const auto& [id, failure] : capture.failed_inputs) {
    damage[id] = {failure, !capture.inputs[capture.program.instructions[id].input]};
  }
  return Salvage(capture, std::move(damage), all_or_nothing);
}

void Throw(Failure& failure) {
  failure.thrown = true;
  throw ValueError(failure.message);
}

}  // namespace lull::graph
