#include "graph/flush/explain.h"

#include <algorithm>
#include <mutex>

#include "graph/base/settings.h"
#include "graph/flush/annotate.h"
#include "graph/flush/in_flight_flushes.h"
#include "graph/flush/repeats/repeats.h"
#include "graph/nodes/child_graphs.h"
#include "graph/plans/plan_cache.h"
#include "graph/plans/planner.h"

namespace lull::graph {
namespace {

constexpr int kMaxReusedShown = 8;

std::string Describe(const Site& site) {
  return site.variable.empty() ? "the result of " + Describe(site.origin)
                               : "the variable " + site.variable;
}

// Empty if the two instructions are alike.
std::string Difference(const Program& now, const Program& then, Id id) {
  const Instruction& a = now.instructions[id];
  const Instruction& b = then.instructions[id];
  if ((a.input == kNone) != (b.input == kNone)) {
    return a.input == kNone ? "is pending, where that had a stored value"
                            : "is stored, where that computed a value";
  }
  if (a.op != b.op) return Text("is ", RulesOf(a.op).name, ", where that had ", RulesOf(b.op).name);
  if (const Type &x = now.TypeOf(id), &y = then.TypeOf(id); x != y) {
    return Text("is ", x.dtype, " ", x.shape, ", and was ", y.dtype, " ", y.shape);
  }
  if (!std::ranges::equal(now.OperandsOf(id), then.OperandsOf(id))) return "has other operands";
  if (!std::ranges::equal(now.AttributeWordsOf(id), then.AttributeWordsOf(id)))
    return "has other axes or options";
  if (a.tracked != b.tracked || a.has_history != b.has_history) return "is tracked differently";
  if (a.from.debug != b.from.debug || a.from.auto_checkpoint != b.from.auto_checkpoint)
    return "is under other guards";
  const auto stores = [id](const Program& program) {
    return std::ranges::binary_search(program.outputs, id);
  };
  if (stores(now) != stores(then))
    return stores(now) ? "is held or read, and was not" : "is no longer held or read";
  if (a.input != kNone && now.overwritable[a.input] != then.overwritable[b.input]) {
    return now.overwritable[a.input] != 0 ? "can be overwritten, and could not"
                                          : "is still needed, and so cannot be overwritten";
  }
  return "";
}

// The ops that take the dense value of other storage.
std::string DenseUses(const Capture& capture) {
  std::string text;
  for (Id id = 0; id < capture.program.size(); ++id) {
    for (const Id operand : capture.program.OperandsOf(id)) {
      const Node* node = capture.nodes[operand].node;
      if (!HasParts(node->op) || HasParts(capture.nodes[id].node->op)) continue;
      const std::string line =
          Text("# dense: ", Describe(capture.sites[id].origin), " takes the whole ",
               node->type.shape, " of a ", StorageOf(node), " tensor\n");
      if (!text.ends_with(line)) text += line;
    }
  }
  return text;
}

// The results of earlier flushes that this one starts from.
std::string ReusedValues(const Capture& capture) {
  std::string text;
  int count = 0;
  for (Id id = 0; id < capture.program.size(); ++id) {
    const Op op = capture.nodes[id].node->op;
    if (capture.program.instructions[id].input == kNone || op == Op::kInput || op == Op::kVersion)
      continue;
    if (++count > kMaxReusedShown) continue;
    text += Text("# cached: ", Describe(capture.sites[id].origin), ", ",
                 capture.program.TypeOf(id).shape, "\n");
  }
  return count > kMaxReusedShown ? Text(text, "# cached: ", count - kMaxReusedShown, " more\n")
                                 : text;
}

}  // namespace

std::optional<std::string> WhyNewPlan(const Program& program, std::span<const Site> sites) {
  if (HasPlanFor(program)) return std::nullopt;
  if (!CurrentConfig().cache_plans) return "cache_plans is off";
  const std::string unlike = "no cached plan is like it";
  const std::optional<NearestPlan> nearest = FindNearestPlan(program);
  if (!nearest) return unlike;
  const Program& key = nearest->key;
  const auto ops_end = std::ranges::mismatch(program.instructions, key.instructions, {},
                                             &Instruction::op, &Instruction::op);
  const auto alike = static_cast<Id>(ops_end.in1 - program.instructions.begin());
  if (2 * alike <= std::max(program.size(), key.size())) return unlike;
  // With other ops, what is stored differs too, and says less.
  const bool same_ops = alike == program.size() && alike == key.size();
  for (Id id = same_ops ? 0 : alike; id < std::min(program.size(), key.size()); ++id) {
    const std::string difference = Difference(program, key, id);
    if (!difference.empty())
      return Text("unlike in the nearest plan, ", Describe(sites[id]), " ", difference);
  }
  if (!same_ops)
    return Text("it has ", program.size(), " primitives, and the nearest plan has ", key.size());
  return nearest->same_settings
             ? "a device or the body of a checkpoint differs from the nearest plan's"
             : "the settings have changed";
}

std::string ExplainFlush(std::span<Node* const> targets) {
  Capture capture;
  std::string notes;
  bool repeats = false;
  const std::vector<Edge> taken_along = ClaimTakenAlong();
  for (const Edge& node : taken_along) TakeAlong(node.get());
  {
    std::unique_lock lock(GraphMutex());
    const Roots roots = RootsOf({.targets = targets}, taken_along);
    const std::optional<uint64_t> key = RepeatKey(roots);
    if (auto found = key ? FindRepeat(*key, {.targets = targets}, roots) : nullptr) {
      repeats = true;
      HandBack(std::move(found));
    }
    while (!CaptureFlush({.targets = targets}, taken_along, /*speculates=*/false, capture)) {
      capture.Clear();
      WaitForClaims(lock);
    }
    if (capture.sites.empty()) NoteSites(capture);
    notes = DenseUses(capture) + ReusedValues(capture);
  }
  if (capture.program.outputs.empty()) return "";
  const std::optional<std::string> why = WhyNewPlan(capture.program, capture.sites);
  const Plan plan =
      MakePlan(capture.program, {CurrentConfig(), /*only_explains=*/true, capture.arguments});
  KnownValues known{std::move(capture.inputs), std::move(capture.arguments)};
  return Text(Explain(plan, known), plan.notes, notes,
              repeats ? "# repeats an earlier flush\n" : "",
              why && !repeats ? "# new plan: " + *why : "# cached plan", "\n");
}

}  // namespace lull::graph
