#include "graph/flush/stretches.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <ranges>
#include <utility>

#include "absl/hash/hash.h"
#include "graph/base/modes.h"
#include "graph/flush/auto_flush.h"
#include "graph/plans/plan_cache.h"
#include "graph/program/footprint.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// Each power of two up to this many iterations gets a plan.
constexpr size_t kMaxIterationsPerStretch = 64;

// The places in a list of calls where stretches end.
using Cuts = std::vector<size_t>;

int64_t DyingBytes(const Capture& capture) {
  int64_t bytes = 0;
  for (size_t i = 0; i < capture.inputs.size(); ++i)
    bytes += capture.program.overwritable[i] != 0 ? capture.inputs[i].bytes() : 0;
  return bytes;
}

int64_t OutputBytes(const Program& program) {
  int64_t bytes = 0;
  for (const Id id : program.outputs) bytes += CappedBytes(program.TypeOf(id));
  return bytes;
}

// A hash of the user's call, and of the op, since a transform records before and after its
// function.
size_t SiteOf(const Capture& capture, Id id) {
  const Origin& origin = capture.nodes[id].node->origin;
  return absl::HashOf(static_cast<const void*>(origin.name), capture.program.instructions[id].op,
                      origin.location.line(), origin.location.column());
}

// A training step stays whole.
bool MaySplit(const Capture& capture) {
  if (capture.communicates) return false;
  HashMap<size_t, int> repeats;
  for (Id id = 0; id < capture.program.size(); ++id) {
    if (IsDerivative(capture.program.instructions[id].op)) ++repeats[SiteOf(capture, id)];
  }
  return std::ranges::all_of(
      repeats, [](const auto& site) { return site.second >= kMinRepeatedDerivatives; });
}

// How much a stretch may make, or 0 if the whole flush fits in twice the peak of eager evaluation.
int64_t StretchBytes(const Capture& capture, const Plan& plan) {
  int64_t temporaries = 0, made = 0;
  for (const PlanStep& step : plan.steps) {
    const auto* stage = std::get_if<Stage>(&step.work);
    if (stage == nullptr) continue;
    temporaries = std::max(temporaries, std::min(stage->arena_bytes, kMaxCountedBytes));
    made += stage->new_output_bytes;
  }
  const int64_t dying = DyingBytes(capture), outputs = std::min(made, OutputBytes(capture.program));
  const int64_t eager = std::max({dying, outputs, temporaries});
  return dying + outputs + temporaries > 2 * (eager + kSlackBytes) ? eager / 2 : 0;
}

Cuts CutsByBytes(const Program& program, std::span<const std::vector<Id>> calls, int64_t most) {
  Cuts cuts;
  int64_t bytes = 0;
  for (size_t call = 0; call < calls.size(); ++call) {
    if (bytes >= most) {
      cuts.push_back(call);
      bytes = 0;
    }
    for (const Id id : calls[call]) bytes += BytesMade(program, id);
  }
  return cuts;
}

struct Iteration {
  size_t end;
  size_t hash;  // A hash of its call sites.
};

// An iteration ends where the program comes to one of its lines again. The last has no end.
std::vector<Iteration> FindIterations(const Capture& capture,
                                      std::span<const std::vector<Id>> calls) {
  std::vector<Iteration> iterations;
  HashSet<size_t> sites;
  size_t hash = 0;
  for (size_t call = 0; call < calls.size(); ++call) {
    const size_t site = SiteOf(capture, calls[call][0]);
    if (!sites.insert(site).second) {
      iterations.push_back({call, std::exchange(hash, 0)});
      sites = {site};
    }
    hash = absl::HashOf(hash, site);
  }
  return iterations;
}

Cuts CutsByIterations(std::span<const Iteration> iterations) {
  Cuts cuts;
  while (!iterations.empty()) {
    size_t alike = 1;
    while (alike < std::min(iterations.size(), kMaxIterationsPerStretch) &&
           iterations[alike].hash == iterations[0].hash)
      ++alike;
    cuts.push_back(iterations[std::bit_floor(alike) - 1].end);
    iterations = iterations.subspan(std::bit_floor(alike));
  }
  return cuts;
}

// Trees differ at every step, and gain more from their batches than their plans cost.
bool IsRegular(std::span<const Iteration> iterations) {
  size_t changes = 0;
  for (size_t i = 1; i < iterations.size(); ++i)
    changes += iterations[i].hash != iterations[i - 1].hash ? 1 : 0;
  return changes <= 2;
}

std::vector<Frontier> StretchesAt(const Capture& capture, std::span<const std::vector<Id>> calls,
                                  const Cuts& cuts) {
  const Program& program = capture.program;
  std::vector<size_t> places(program.size()), last_uses(program.size());
  for (size_t call = 0; call < calls.size(); ++call) {
    for (const Id id : calls[call])
      places[id] = std::ranges::upper_bound(cuts, call) - cuts.begin();
  }
  std::vector<Frontier> stretches(cuts.size());
  for (Id id = program.size() - 1; id >= 0; --id) {
    const Captured& captured = capture.nodes[id];
    if (program.OperandsOf(id).empty()) continue;
    // A view, or a part of a body, goes with its users instead.
    const bool has_memory = !captured.abstract && BytesMade(program, id) > 0;
    const bool is_kept = capture.retention[id].stored || (has_memory && last_uses[id] > places[id]);
    if (is_kept && places[id] < cuts.size()) stretches[places[id]].emplace_back(captured.node);
    const size_t use = is_kept ? places[id] : std::max(places[id], last_uses[id]);
    for (const Id operand : program.OperandsOf(id))
      last_uses[operand] = std::max(last_uses[operand], use);
  }
  return stretches;
}

}  // namespace

bool MayHoldTooMuch(const Capture& capture) {
  return DyingBytes(capture) > 2 * kSlackBytes && OutputBytes(capture.program) > 2 * kSlackBytes &&
         MaySplit(capture);
}

std::vector<Frontier> FindStretches(const Capture& capture, const Plan* plan) {
  const Program& program = capture.program;
  const int64_t most_bytes = plan != nullptr ? StretchBytes(capture, *plan) : 0;
  const Churn churn = most_bytes > 0 ? Churn::kNone : ChurnOf(program);
  if ((most_bytes == 0 && churn == Churn::kNone) || !MaySplit(capture)) return {};
  const std::vector<std::vector<Id>> calls = CallsInOrder(capture);
  if (most_bytes > 0) return StretchesAt(capture, calls, CutsByBytes(program, calls, most_bytes));
  const std::vector<Iteration> iterations = FindIterations(capture, calls);
  if (churn == Churn::kWithBatches && !IsRegular(iterations)) return {};
  return StretchesAt(capture, calls, CutsByIterations(iterations));
}

void ComputeStretches(std::span<const Frontier> stretches) {
  const Override unchecked(modes.safe, false);
  for (const Frontier& stretch : stretches) {
    std::vector<Edge> held;
    std::vector<Node*> nodes;
    for (const std::lock_guard lock(GraphMutex());
         const WeakNode& entry : stretch | std::views::reverse) {
      if (Edge node = entry.Lock()) nodes.push_back(held.emplace_back(std::move(node)).get());
    }
    if (!nodes.empty()) ComputeEarly(nodes);
    // Each later stretch would try this one again.
    if (!std::ranges::all_of(nodes, [](const Node* node) { return node->evaluated.load(); }))
      return;
  }
}

}  // namespace lull::graph
