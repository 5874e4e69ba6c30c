#include "graph/flush/execute.h"

#include <algorithm>
#include <utility>

#include "graph/base/modes.h"
#include "graph/base/settings.h"
#include "graph/flush/explain.h"
#include "graph/flush/nan_report.h"
#include "graph/passes/passes.h"
#include "graph/plans/plan_cache.h"
#include "graph/transforms/transforms.h"
#include "kernels/job.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// Null unless it will do. The cache is asked again now and then, or it would take the plan for
// unused.
std::shared_ptr<const Plan> HintedPlan(const PlanHint& hint, std::span<const uint64_t> arguments) {
  constexpr int64_t kPlansBetweenLookups = 32;
  std::shared_ptr<const Plan> plan = hint.plan.lock();
  const bool is_fresh = counters.plans_built - hint.plans_built < kPlansBetweenLookups;
  return plan != nullptr && is_fresh && GuardsHold(plan->guards, arguments) ? std::move(plan)
                                                                            : nullptr;
}

RunResult RunProgram(const Program& program, const Capture& capture, PlanHint& hint,
                     const kernels::PendingChecks* after = nullptr) {
  if (program.outputs.empty()) return {};
  Timeline* const timeline = capture.sites.empty() ? nullptr : modes.profile;
  std::shared_ptr<const Plan> plan = HintedPlan(hint, capture.arguments);
  if (timeline != nullptr && plan == nullptr) {
    if (auto why = WhyNewPlan(program, capture.sites))
      timeline->new_plans.push_back(*std::move(why));
  }
  const size_t earlier = timeline != nullptr ? timeline->kernels.size() : 0;
  if (plan != nullptr) {
    ++counters.plan_hits;
  } else {
    plan = PlanFor(program, capture.arguments);
    hint = {plan, counters.plans_built};
  }
  RunResult result =
      Run(*plan, {capture.inputs, capture.arguments, timeline, after, tracing.memoizes});
  counters.kernels_run += result.kernels_run;
  if (timeline == nullptr) return result;
  for (KernelTime& kernel : std::span(timeline->kernels).subspan(earlier)) {
    const Id source = kernel.label.from.source;
    if (source != kNone) kernel.origin = capture.sites[source].origin;
  }
  return result;
}

// Works out what failures reach, and cuts that from a copy of the program.
class Salvage {
 public:
  explicit Salvage(const Capture& capture)
      : capture_(capture), program_(capture.program), damage_(program_.size()) {
    // A dropped write falls back on an input that would have died.
    std::ranges::fill(program_.overwritable, 0);
    program_.options.batches = false;
    for (const auto& [id, failure] : capture.failed_inputs) {
      const int32_t input = program_.instructions[id].input;
      damage_[id] = {failure, input == kNone || !capture.inputs[input]};
    }
    if (capture.speculation.failure) Drop(capture.speculation.failure);
  }

  // Runs what is unharmed, again for as long as further checks fail.
  Outcomes Finish(std::vector<kernels::CheckFailure> failed, OnFailure on_failure) {
    RunResult result{.answer = {std::move(failed)}};
    do {
      Spread(result.answer.failed_checks);
      if (const auto failure = on_failure != OnFailure::kStore ? FailureOfRequired() : nullptr) {
        if (on_failure == OnFailure::kThrow) ThrowUnlessReported(*failure, /*always=*/true);
        Drop(failure);
        Spread({});
      }
      program_.outputs.clear();
      program_.output_devices.clear();
      for (size_t i = 0; i < capture_.program.outputs.size(); ++i) {
        if (damage_[capture_.program.outputs[i]].fatal) continue;
        program_.outputs.push_back(capture_.program.outputs[i]);
        program_.output_devices.push_back(capture_.program.output_devices[i]);
      }
      PlanHint none;
      result = RunProgram(program_, capture_, none);
      result.AwaitChecks();
    } while (!result.answer.clean());

    Outcomes outcomes;
    auto value = result.outputs.begin();
    for (const Id id : capture_.program.outputs) {
      const auto& [failure, fatal] = damage_[id];
      outcomes.push_back({fatal ? kernels::Buffer() : std::move(*value++), failure});
    }
    return outcomes;
  }

 private:
  struct Damage {
    Counted<Failure> failure;
    bool fatal = false;  // It has no value.
  };

  bool IsNanReport(const kernels::CheckFailure& failed) const {
    return capture_.program.instructions[failed.check].op != Op::kCheck && failed.value != 0;
  }

  Counted<Failure> Describe(Id check, int64_t value) const {
    if (IsNanReport({check, value})) {
      const std::string message = DescribeNan(capture_, program_, NanReport::Unpack(value));
      return Counted<Failure>::Make(std::make_exception_ptr(ValueError(message)));
    }
    const CheckSite& site = *std::ranges::lower_bound(capture_.checks, check, {}, &CheckSite::id);
    const auto& detail = std::get<CheckDetail>(*site.detail);
    const std::string message =
        ErrorMessage(site.origin, detail.scope_path, detail.describe(value, site.size)) +
        capture_.speculation.aftermath;
    return Counted<Failure>::Make(std::make_exception_ptr(ValueError(message)), site.detail);
  }

  void Spread(std::span<const kernels::CheckFailure> failed) {
    HashMap<Id, int64_t> bad_values;
    for (const kernels::CheckFailure& one : failed) {
      if (!IsNanReport(one)) bad_values[one.check] = one.value;
    }
    // A NaN may only follow from a failed check or from an earlier NaN. The next run will tell.
    if (bad_values.empty() && !failed.empty()) {
      const auto [check, value] = std::ranges::min(failed, {}, &kernels::CheckFailure::value);
      bad_values[check] = value;
    }
    // What came after a failed check ran on stand-in values, so its own checks prove nothing.
    std::vector<bool> suspect(program_.size());
    bool is_news = false;
    for (Id id = 0; id < program_.size(); ++id) {
      if (program_.instructions[id].input != kNone || damage_[id].fatal) continue;
      suspect[id] =
          std::ranges::any_of(program_.OperandsOf(id), [&](Id from) { return suspect[from]; });
      if (!suspect[id] && bad_values.contains(id)) {
        suspect[id] = is_news = true;
        damage_[id] = {Describe(id, bad_values[id]), true};
      } else {
        Inherit(id);
      }
      // A check runs even if nothing uses it, which one that cannot succeed must not.
      if (damage_[id].fatal && program_.instructions[id].op == Op::kCheck)
        MakeAlias(program_.instructions[id]);
    }
    if (!is_news && !bad_values.empty()) FailReruns(*bad_values.begin());
  }

  // An op failed again though nothing that is left needs its value. So a derivative computes it, as
  // the history of a stored value.
  void FailReruns(std::pair<Id, int64_t> failed) {
    const Id check = failed.first;
    const auto failure =
        damage_[check].fatal ? damage_[check].failure : Describe(check, failed.second);
    std::vector<bool> follows(program_.size());
    follows[check] = true;
    bool found = false;
    for (Id id = check + 1; id < program_.size(); ++id) {
      follows[id] = std::ranges::any_of(program_.OperandsOf(id), [&](Id x) { return follows[x]; });
      if (!follows[id] || !IsDerivative(program_.instructions[id].op) || damage_[id].fatal)
        continue;
      damage_[id] = {failure, true};
      found = true;
    }
    if (!found) ThrowUnlessReported(*failure, /*always=*/true);
    Spread({});
  }

  void Inherit(Id id) {
    const Instruction& instruction = program_.instructions[id];
    const std::span<const Id> operands = program_.OperandsOf(id);
    const bool is_write = instruction.op == Op::kVersion;
    // A write of a failed value takes the version before instead.
    if (is_write && damage_[operands[0]].fatal) {
      damage_[id].failure = damage_[operands[0]].failure;
      program_.operands[instruction.first_operand] = operands[1];
    }
    for (const Id operand : operands) {
      const auto& [failure, fatal] = damage_[operand];
      if (fatal && (!is_write || operand == operands[0])) {
        damage_[id] = {failure, true};
        return;
      }
      const Counted<Failure>& own = damage_[id].failure;
      if (failure && !failure->thrown() && (!own || own->thrown())) damage_[id].failure = failure;
    }
  }

  // Not that of a dropped write that has been reported.
  Counted<Failure> FailureOfRequired() const {
    for (Id id = 0; id < program_.size(); ++id) {
      const auto& [failure, fatal] = damage_[id];
      if (capture_.nodes[id].required && failure && (fatal || !failure->thrown())) return failure;
    }
    return nullptr;
  }

  void Drop(const Counted<Failure>& failure) {
    for (Id id = 0; id < program_.size(); ++id) {
      const Instruction& instruction = program_.instructions[id];
      const bool is_target = capture_.nodes[id].required && instruction.op != Op::kVersion;
      if (instruction.input == kNone && !damage_[id].fatal &&
          (id == capture_.gradient || is_target)) {
        damage_[id] = {failure, true};
      }
    }
  }

  const Capture& capture_;
  Program program_;
  std::vector<Damage> damage_;
};

// The other ranks cannot know what this one would salvage. So it runs again without them, only to
// find the error, and stores nothing.
[[noreturn]] void FailJob(const Capture& capture,
                          const std::vector<kernels::CheckFailure>& failed) {
  kernels::SpoilJob();
  std::string reason = "an op has thrown";
  bool is_required = true;
  try {
    const Outcomes outcomes = Salvage(capture).Finish(failed, OnFailure::kThrow);
    is_required = false;
    for (const Outcome& outcome : outcomes) {
      if (outcome.failure) std::rethrow_exception(outcome.failure->error);
    }
  } catch (const std::exception& error) {
    reason = error.what();
    kernels::AbandonJob(reason);
    if (is_required) throw;
  }
  kernels::AbandonJob(reason);
  throw CommunicationError(reason);
}

}  // namespace

RunResult Start(Capture& capture, const kernels::PendingChecks* after) {
  if (!capture.failed_inputs.empty()) return {};
  if (capture.communicates) kernels::NameCallInJob(current_call.name);
  const int64_t begun = capture.communicates ? kernels::CollectivesBegun() : 0;
  try {
    return RunProgram(capture.program, capture, capture.plan, after);
  } catch (const std::exception& error) {
    // Another try would send its collectives twice.
    if (capture.communicates && kernels::CollectivesBegun() != begun)
      kernels::AbandonJob(error.what());
    throw;
  }
}

Outcomes Finish(const Capture& capture, RunResult& run, OnFailure on_failure) {
  if (!capture.failed_inputs.empty() || !run.answer.clean()) {
    run.outputs.clear();
    // The checks of a skipped run may have seen anything.
    std::vector<kernels::CheckFailure>& failed = run.answer.failed_checks;
    if (run.answer.skipped ||
        std::ranges::count(failed, kBatchedCheck, &kernels::CheckFailure::check) > 0) {
      failed.clear();
    }
    if (capture.communicates) FailJob(capture, failed);
    return Salvage(capture).Finish(failed, on_failure);
  }
  Outcomes outcomes(capture.program.outputs.size());
  for (size_t i = 0; i < outcomes.size(); ++i) outcomes[i].value = std::move(run.outputs[i]);
  return outcomes;
}

void ThrowUnlessReported(const Failure& failure, bool always) {
  if (failure.thrown().exchange(true) && !always) return;
  std::rethrow_exception(failure.error);
}

}  // namespace lull::graph
