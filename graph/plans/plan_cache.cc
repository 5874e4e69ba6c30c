#include "graph/plans/plan_cache.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <numeric>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "absl/hash/hash.h"
#include "graph/base/settings.h"
#include "graph/plans/planner.h"
#include "graph/transforms/transforms.h"
#include "kernels/memory/bounded_cache.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

constexpr size_t kMaxPlans = 512;
// Keys and plans take a few hundred bytes for each instruction.
constexpr int64_t kMaxInstructions = 1'000'000;

// Some programs are new at every step. So only a few large plans stay until their first hit, and of
// the others, only hashes: one that is built again stays like any other.
constexpr Id kLargeProgram = 2048;
constexpr size_t kMaxOnTrial = 8, kMaxDismissed = 4096;

// One program has a plan for each way in which its guards have fallen, up to so many.
constexpr size_t kMaxVariants = 4;

class PlanCache {
 public:
  std::shared_ptr<const Plan> Find(const Program& program, size_t hash, uint64_t settings) {
    const std::lock_guard lock(mutex_);
    const Entry* entry = cache_.Find(hash);
    if (entry == nullptr || entry->settings != settings || entry->key != program) return nullptr;
    if (entry->size >= kLargeProgram) std::erase(on_trial_, hash);
    return entry->plan;
  }

  // A different program with the same hash is replaced.
  void Insert(const Program& program, size_t hash, uint64_t settings,
              std::shared_ptr<const Plan> plan) {
    const int64_t size = SizeWithBodies(program);
    if (size > kMaxInstructions) return;
    Entry entry{program, settings, std::move(plan), size};
    const std::lock_guard lock(mutex_);
    cache_.Insert(hash, std::move(entry), size);
    std::erase(on_trial_, hash);
    if (size >= kLargeProgram && dismissed_.Find(hash) == nullptr) on_trial_.push_back(hash);
    if (on_trial_.size() <= kMaxOnTrial) return;
    dismissed_.Insert(on_trial_.front(), {});
    cache_.Erase(on_trial_.front());
    on_trial_.erase(on_trial_.begin());
  }

  // By how far their ops agree, and then their types. The most recent wins a tie.
  std::optional<NearestPlan> Nearest(const Program& program, uint64_t settings) {
    const auto likeness = [&](const auto& cached) {
      const Entry& entry = cached.value;
      const Program& key = entry.key;
      Id ops = 0;
      Id types = 0;
      for (; ops < std::min(key.size(), program.size()) &&
             key.instructions[ops].op == program.instructions[ops].op;
           ++ops) {
        types += key.TypeOf(ops) == program.TypeOf(ops) ? 1 : 0;
      }
      return std::tuple(key == program, ops, key.size() == program.size(), types,
                        entry.settings == settings);
    };
    const std::lock_guard lock(mutex_);
    if (cache_.entries().empty()) return std::nullopt;
    const Entry& nearest = std::ranges::max_element(cache_.entries(), {}, likeness)->value;
    return NearestPlan{nearest.key, nearest.settings == settings};
  }

  void Clear() {
    const std::lock_guard lock(mutex_);
    cache_.Clear();
    on_trial_.clear();
    dismissed_.Clear();
  }

 private:
  struct Entry {
    Program key;
    uint64_t settings;
    std::shared_ptr<const Plan> plan;
    int64_t size;
  };

  std::mutex mutex_;
  BoundedCache<size_t, Entry> cache_{kMaxPlans, kMaxInstructions};  // By the key's hash.
  std::vector<size_t> on_trial_;
  BoundedCache<size_t, std::monostate> dismissed_{kMaxDismissed};
};

PlanCache& Cache() {
  static PlanCache& cache = *new PlanCache;
  return cache;
}

// Counts the plans that have been built for each mix of ops and types.
class Mixes {
 public:
  void NotePlanFor(const Program& program, const Config& config) {
    const auto derivatives =
        std::ranges::count_if(program.instructions, IsDerivative, &Instruction::op);
    if (program.loop || (derivatives > 0 && derivatives < kMinRepeatedDerivatives)) return;
    const size_t hash = HashOfMix(program);
    const std::lock_guard lock(mutex_);
    if (mixes_.Find(hash) == nullptr) mixes_.Insert(hash, {});
    Mix& mix = *mixes_.Find(hash);
    if (++mix.plans != kMaxPlansPerMix) return;
    const bool batches = config.auto_batch && program.options.batches && AutoBatch(program);
    mix.churn = batches ? Churn::kWithBatches : Churn::kWithoutBatches;
    any_churns_ = true;
  }

  Churn Find(const Program& program) {
    if (!any_churns_.load(std::memory_order_relaxed) || HasPlanFor(program)) return Churn::kNone;
    const size_t hash = HashOfMix(program);
    const std::lock_guard lock(mutex_);
    const Mix* mix = mixes_.Find(hash);
    return mix != nullptr ? mix->churn : Churn::kNone;
  }

  void Clear() {
    const std::lock_guard lock(mutex_);
    mixes_.Clear();
    any_churns_ = false;
  }

 private:
  static constexpr size_t kMaxMixes = 4096;
  static constexpr int64_t kMaxPlansPerMix = 8;

  struct Mix {
    int64_t plans = 0;
    Churn churn = Churn::kNone;
  };

  // It depends on neither the order of the instructions, nor how often one comes.
  static size_t HashOfMix(const Program& program) {
    std::vector<size_t> types;
    types.reserve(program.types.size());
    for (const auto& [shape, dtype] : program.types)
      types.push_back(absl::HashOf(dtype, absl::MakeConstSpan(shape.begin(), shape.end())));
    HashSet<size_t> kinds;
    for (const Instruction& each : program.instructions)
      kinds.insert(absl::HashOf(each.op, types[each.type]));
    return std::accumulate(kinds.begin(), kinds.end(), size_t{0});
  }

  std::mutex mutex_;
  BoundedCache<size_t, Mix> mixes_{kMaxMixes};
  std::atomic<bool> any_churns_ = false;
};

Mixes& AllMixes() {
  static Mixes& mixes = *new Mixes;
  return mixes;
}

// The settings that shape a plan.
uint64_t Fingerprint(const Config& config) {
  return uint64_t(config.threads) << 6 | uint64_t{config.roll_loops} << 5 |
         uint64_t{config.memoize} << 4 | uint64_t{config.auto_batch} << 3 |
         uint64_t{config.tf32} << 2 | uint64_t{config.fuse} << 1 | uint64_t{config.jit};
}

}  // namespace

std::shared_ptr<const Plan> PlanFor(const Program& program, std::span<const uint64_t> arguments) {
  const Config config = CurrentConfig();
  size_t hash = config.cache_plans ? Hash(program) : 0;
  for (size_t variant = 1; config.cache_plans; ++variant, ++hash) {
    std::shared_ptr<const Plan> plan = Cache().Find(program, hash, Fingerprint(config));
    if (plan != nullptr && GuardsHold(plan->guards, arguments)) {
      ++counters.plan_hits;
      return plan;
    }
    if (plan == nullptr || variant == kMaxVariants) break;
  }
  auto plan =
      std::make_shared<const Plan>(MakePlan(program, {.config = config, .arguments = arguments}));
  ++counters.plans_built;
  if (!config.cache_plans) return plan;
  Cache().Insert(program, hash, Fingerprint(config), plan);
  AllMixes().NotePlanFor(program, config);
  return plan;
}

int64_t SizeWithBodies(const Program& program) {
  int64_t size = program.size();
  for (Id id = 0; id < program.size() && !program.bodies.empty(); ++id) {
    if (program.instructions[id].op == Op::kCheckpoint)
      size += SizeWithBodies(*program.bodies[program.Attr<Number>(id).value]);
  }
  return size;
}

bool HasPlanFor(const Program& program) {
  const Config config = CurrentConfig();
  return config.cache_plans && Cache().Find(program, Hash(program), Fingerprint(config)) != nullptr;
}

Churn ChurnOf(const Program& program) { return AllMixes().Find(program); }

std::optional<NearestPlan> FindNearestPlan(const Program& program) {
  return Cache().Nearest(program, Fingerprint(CurrentConfig()));
}

void ClearPlans() {
  Cache().Clear();
  AllMixes().Clear();
}

}  // namespace lull::graph
