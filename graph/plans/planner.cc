#include "graph/plans/planner.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/base/modes.h"
#include "graph/base/settings.h"
#include "graph/passes/cut_at_layers.h"
#include "graph/passes/cut_at_loops.h"
#include "graph/passes/passes.h"
#include "graph/passes/split_devices.h"
#include "graph/plans/loops/body_kernel.h"
#include "graph/plans/plan_cache.h"
#include "graph/program/after_pass.h"
#include "graph/transforms/flatten_branches.h"
#include "graph/transforms/transforms.h"

namespace lull::graph {
namespace {

using ValueList = std::vector<int32_t>;

Program After(const char* pass, Phase phase, Program program) {
  AfterPass(pass, phase, program);
  return program;
}

Program Expanded(const Program& captured, const Planning& planning, Rolled& rolled) {
  AfterPass("Capture", Phase::kCaptured, captured);
  std::optional<Program> rewritten;
  const auto current = [&]() -> const Program& { return rewritten ? *rewritten : captured; };
  const auto try_pass = [&](const char* name, const auto& pass) {
    if (std::optional<Program> result = pass(current()))
      rewritten = After(name, Phase::kCaptured, *std::move(result));
  };
  try_pass("LowerComplex", LowerComplex);
  try_pass("PoolFirst", PoolFirst);
  try_pass("FlattenBranches", FlattenBranches);
  const bool may_regroup = captured.options.batches;
  if (may_regroup && planning.config.auto_batch) try_pass("AutoBatch", AutoBatch);
  if (may_regroup && planning.config.roll_loops) {
    try_pass("RollLoops",
             [&](const Program& x) { return RollLoops(x, planning.arguments, rolled); });
  }
  if (may_regroup && !planning.config.auto_batch)
    rewritten.emplace(Program(current())).options.batches = false;
  Program program = After("Expand", Phase::kExpanded, Expand(current()));
  program = After("InlineBodies", Phase::kExpanded, InlineBodies(std::move(program)));
  return After("ChainCollectives", Phase::kExpanded, ChainCollectives(std::move(program)));
}

Plan OneStep(auto work) {
  Plan plan{.is_one_step = true};
  plan.steps.push_back({std::move(work)});
  return plan;
}

Plan PlanBody(const Program& body, const Planning& planning) {
  if (HasLoops(body)) return OneStep(MakePlanLoop(body, planning));
  const Program plain = Optimize(body);
  if (std::optional<KernelLoop> loop = MakeKernelLoop(plain, planning)) {
    if (HasAlarm(plain))
      loop->reporter = std::make_shared<const HostLoop>(MakeHostLoop(body, planning));
    return OneStep(*std::move(loop));
  }
  return UsesGpu(plain) ? OneStep(MakePlanLoop(body, planning))
                        : OneStep(MakeHostLoop(body, planning));
}

std::string TitleOf(const Cut::Piece& piece) {
  const Program& body = piece.program;
  const LoopSignature& signature = *body.loop;
  int64_t kept = 0;
  for (int32_t i = signature.padded; i < signature.stacks; ++i)
    kept += body.TypeOf(body.outputs[signature.states + i]).bytes();
  return Text(signature.reverse ? "backward loop" : "loop", " of ",
              piece.count_value != kNone || signature.has_test ? "at most " : "", piece.rows,
              piece.rows == 1 ? " iteration" : " iterations",
              kept > 0 ? Text(", keeping ", kept, " bytes of each") : "");
}

// The GPU of the last part, if no other part or transfer touches a GPU's values.
std::optional<DeviceIndex> OnlyGpuOf(const DeviceSplit& split) {
  if (split.parts.empty()) return std::nullopt;
  const DeviceIndex gpu = split.parts.back().device;
  const auto on_host = [](const DeviceSplit::Part& part) { return part.device == kHost; };
  const auto elsewhere = [gpu](const DeviceSplit::Transfer& copy) { return copy.device != gpu; };
  const bool is_alone =
      std::ranges::all_of(std::span(split.parts).first(split.parts.size() - 1), on_host) &&
      std::ranges::none_of(split.transfers, elsewhere);
  return is_alone ? std::optional(gpu) : std::nullopt;
}

std::shared_ptr<const Plan> PlanLayer(const Program& layer, Planning planning) {
  AfterPass("CutAtLayers", Phase::kCaptured, layer);
  planning.config.roll_loops = false;  // Its guards would see other arguments in each layer.
  return std::make_shared<const Plan>(MakePlan(layer, planning));
}

// Appends the steps of a program's pieces, and numbers their values.
class StepWriter {
 public:
  StepWriter(size_t input_count, const Planning& planning)
      : planning_(planning), plan_{.last_uses = std::vector<size_t>(input_count)} {}

  ValueList Inputs() const {
    ValueList inputs(plan_.last_uses.size());
    std::iota(inputs.begin(), inputs.end(), 0);
    return inputs;
  }

  // These two return the outputs.
  ValueList AddOptimized(Program program, const ValueList& inputs) {
    if (UsesGpu(program)) {
      return AddParts(SplitDevices(After("FallBackToHost", Phase::kSimplified,
                                         FallBackToHost(std::move(program)))),
                      inputs);
    }
    const size_t count = program.outputs.size();
    return Add({MakeStage(std::move(program), kHost, planning_), inputs}, count);
  }

  ValueList AddPieces(Cut cut, bool are_layers) {
    ValueList values = Inputs();
    values.resize(cut.value_count);
    ValueList outputs;
    for (Cut::Piece& piece : cut.pieces) {
      if (!are_layers) AfterPass("CutAtLoops", Phase::kExpanded, piece.program);
      arguments_ = piece.arguments;
      awaits_checks_ = true;
      ValueList inputs = Select(values, piece.inputs);
      if (piece.count_value != kNone) inputs.push_back(values[piece.count_value]);
      const bool is_last = &piece == &cut.pieces.back();
      const std::vector<uint8_t>& overwritable = piece.program.overwritable;
      if (is_last && std::ranges::count(overwritable, 1) > 0)
        inputs = Add({Separation{overwritable}, inputs}, inputs.size());
      piece.program.options.feeds_loops = !are_layers && !piece.program.loop && !is_last;
      outputs = are_layers           ? AddLayer(piece, inputs)
                : piece.program.loop ? AddLoop(piece, inputs)
                                     : AddOptimized(Optimize(piece.program), inputs);
      for (size_t i = 0; i < piece.outputs.size(); ++i) values[piece.outputs[i]] = outputs[i];
      piece.program = {};
    }
    plan_.speculates_on.reset();
    return outputs;
  }

  Plan Finish(ValueList outputs) {
    for (const int32_t value : outputs) plan_.last_uses[value] = plan_.steps.size();
    plan_.outputs = std::move(outputs);
    return std::move(plan_);
  }

 private:
  static ValueList Select(const ValueList& values, const ValueList& numbers) {
    ValueList selected;
    selected.reserve(numbers.size());
    for (const int32_t number : numbers) selected.push_back(values[number]);
    return selected;
  }

  ValueList Add(PlanStep step, size_t output_count) {
    for (const int32_t value : step.inputs) plan_.last_uses[value] = plan_.steps.size();
    for (size_t i = 0; i < output_count; ++i) {
      step.outputs.push_back(static_cast<int32_t>(plan_.last_uses.size()));
      plan_.last_uses.push_back(plan_.steps.size());
    }
    if (std::holds_alternative<Stage>(step.work) || std::holds_alternative<LoopCall>(step.work) ||
        std::holds_alternative<LayerCall>(step.work))
      step.arguments = arguments_;
    step.awaits_checks |= std::exchange(awaits_checks_, false);
    return plan_.steps.emplace_back(std::move(step)).outputs;
  }

  ValueList AddLayer(const Cut::Piece& piece, const ValueList& inputs) {
    layers_.push_back(piece.equal_piece != kNone ? layers_[piece.equal_piece]
                                                 : PlanLayer(piece.program, planning_));
    return Add({.work = LayerCall{layers_.back()}, .inputs = inputs, .sources = piece.sources},
               piece.program.outputs.size());
  }

  ValueList AddLoop(const Cut::Piece& piece, const ValueList& inputs) {
    const Program& body = piece.program;
    const auto arguments = static_cast<int32_t>(LoopSignature::kArguments + piece.arguments.size());
    LoopCall call{.body = planning_.only_explains
                              ? std::make_shared<const Plan>(MakePlan(body, planning_))
                              : PlanFor(body),
                  .units = memo::UnitOfLoop(body, arguments, planning_.config),
                  .count_argument = piece.count_argument,
                  .rows = piece.rows,
                  .title = planning_.only_explains ? TitleOf(piece) : ""};
    return Add({.work = std::move(call), .inputs = inputs, .sources = piece.sources},
               piece.outputs.size());
  }

  // A transfer comes as late as it can, since a copy to the host waits.
  int32_t Fetch(const DeviceSplit& split, int32_t value, ValueList& values) {
    std::vector<const DeviceSplit::Transfer*> route;
    for (int32_t at = value; values[at] == kNone; at = route.back()->from)
      route.push_back(
          &*std::ranges::lower_bound(split.transfers, at, {}, &DeviceSplit::Transfer::to));
    for (; !route.empty(); route.pop_back()) {
      const auto [from, to, device] = *route.back();
      values[to] = Add({Transfer{device}, {values[from]}}, 1)[0];
    }
    return values[value];
  }

  ValueList AddParts(DeviceSplit split, ValueList values) {
    plan_.speculates_on = OnlyGpuOf(split);
    values.resize(split.value_count, kNone);
    for (DeviceSplit::Part& part : split.parts) {
      AfterPass("SplitDevices", Phase::kSimplified, part.program);
      PlanStep step;
      for (const int32_t value : part.inputs) step.inputs.push_back(Fetch(split, value, values));
      // Only the last part overwrites, and nothing may fail after it, as a transfer could.
      const bool commits = std::ranges::count(part.program.overwritable, 1) > 0;
      for (size_t i = 0; commits && i < split.transfers.size(); ++i)
        Fetch(split, split.transfers[i].to, values);
      step.awaits_checks = commits || std::ranges::count(part.program.instructions, Op::kCollective,
                                                         &Instruction::op) > 0;
      step.work = MakeStage(std::move(part.program), part.device, planning_, /*names_device=*/true);
      const ValueList outputs = Add(std::move(step), part.outputs.size());
      for (size_t i = 0; i < outputs.size(); ++i) values[part.outputs[i]] = outputs[i];
    }
    for (int32_t& value : split.outputs) value = Fetch(split, value, values);
    return std::move(split.outputs);
  }

  const Planning& planning_;
  Plan plan_;
  std::vector<std::shared_ptr<const Plan>> layers_;  // For each piece.
  // For the steps of the piece that is being added.
  std::optional<ValueList> arguments_;
  bool awaits_checks_ = false;
};

Plan PlanLayers(const Program& program, Cut cut, const Planning& planning) {
  const size_t count = cut.pieces.size();
  const auto planned = std::ranges::count(cut.pieces, kNone, &Cut::Piece::equal_piece);
  StepWriter writer(program.overwritable.size(), planning);
  Plan plan = writer.Finish(writer.AddPieces(std::move(cut), /*are_layers=*/true));
  if (planning.only_explains)
    plan.notes = Text("# layers: ", count, " pieces share ", planned, " plans\n");
  return plan;
}

}  // namespace

Program Optimize(const Program& program) {
  Program plain = After("Simplify", Phase::kSimplified, Simplify(program));
  plain = After("CheckMarks", Phase::kSimplified, CheckMarks(std::move(plain)));
  plain = After("PickCheckpoints", Phase::kSimplified, PickCheckpoints(std::move(plain)));
  return After("ReadPartsEarly", Phase::kSimplified, ReadPartsEarly(std::move(plain)));
}

Plan MakePlan(const Program& program, const Planning& planning) {
  if (program.loop) return PlanBody(program, planning);
  if (program.options.batches && planning.config.roll_loops) {
    if (std::optional<Cut> cut = CutAtLayers(program))
      return PlanLayers(program, *std::move(cut), planning);
  }
  Rolled rolled;
  Plan plan = PlanExpanded(Expanded(program, planning, rolled), planning);
  plan.guards = std::move(rolled.guards);
  for (const auto [trips, instructions] : rolled.loops) {
    if (planning.only_explains)
      plan.notes += Text("# rolled: a host loop of ", trips, " iterations, with ", instructions,
                         " primitives in each\n");
  }
  return plan;
}

Plan PlanExpanded(const Program& program, const Planning& planning) {
  StepWriter writer(program.overwritable.size(), planning);
  if (HasLoops(program))
    return writer.Finish(writer.AddPieces(
        CutAtLoops(After("TurnLoopWeights", Phase::kExpanded, TurnLoopWeights(program))),
        /*are_layers=*/false));
  Program plain = Optimize(program);
  if (!UsesGpu(plain)) return OneStep(MakeStage(std::move(plain), kHost, planning));
  return writer.Finish(writer.AddOptimized(std::move(plain), writer.Inputs()));
}

}  // namespace lull::graph
