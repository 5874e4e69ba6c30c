// The longest path of a long loop repeats. Two instructions that lie a period apart on it are
// unified, operand by operand, which pairs each instruction with its like of the iteration before.
#include "graph/transforms/rolling/unrolled_loop.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "graph/program/footprint.h"
#include "graph/program/free_placeholders.h"
#include "graph/program/periods.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph::rolling {
namespace {

// A shorter loop is planned sooner as it stands.
constexpr int32_t kMinTrips = 16, kMinRolledInstructions = 256;
// Beside the work on a larger value, planning costs nothing, and iterations may share a kernel.
constexpr int64_t kMaxRolledBytes = 256 << 10;
constexpr int32_t kMaxDelay = 4;

class LoopFinder {
 public:
  explicit LoopFinder(const Program& program) : program_(program) {
    if (std::ranges::count(program.instructions, Op::kPlaceholder, &Instruction::op) > 0)
      abstract_ = AbstractValues(program);
  }

  bool MayRoll(Id id) const {
    const Instruction& x = program_.instructions[id];
    const bool is_plain =
        !IsStructural(RulesOf(x.op).kind) || (x.op == Op::kIdentity && x.tracked == 0);
    return is_plain && x.input == kNone && x.tracked == x.has_history && x.from.device == kHost &&
           x.operand_count > 0 && x.op != Op::kGather && x.op != Op::kBarrier && !HasEffect(x.op) &&
           IsPure(program_, id) && (abstract_.empty() || !abstract_[id]) &&
           CappedBytes(program_.TypeOf(id)) <= kMaxRolledBytes;
  }

  // `last` ends an iteration, and `before` the one before it.
  std::optional<UnrolledLoop> Find(Id last, Id before) {
    Unify(last, before);
    if (earlier_[last] == kNone) return std::nullopt;
    UnrolledLoop loop = BodyOf(LastIteration(last));
    if (loop.sources.empty()) return std::nullopt;
    GoBack(loop);
    // The first iterations may read their states in other ways than the rest.
    if (!FindFirsts(loop) && (loop.trips -= kMaxDelay) >= kMinTrips) FindFirsts(loop);
    if (loop.trips < kMinTrips || int64_t{loop.trips} * loop.roles() < kMinRolledInstructions)
      return std::nullopt;
    loop.members.resize(size_t(loop.trips) * loop.roles());
    return loop;
  }

 private:
  bool HaveOneType(Id a, Id b) const {
    return program_.instructions[a].type == program_.instructions[b].type ||
           program_.TypeOf(a) == program_.TypeOf(b);
  }

  bool AreAlike(Id a, Id b) const {
    const Instruction &x = program_.instructions[a], &y = program_.instructions[b];
    return x.op == y.op && x.operand_count == y.operand_count && x.tracked == y.tracked &&
           x.has_history == y.has_history && x.input == y.input && x.from.debug == y.from.debug &&
           x.from.device == y.from.device && HaveOneType(a, b) &&
           std::ranges::equal(program_.AttributeWordsOf(a), program_.AttributeWordsOf(b));
  }

  void Unify(Id last, Id before) {
    earlier_.assign(program_.size(), kNone);
    later_.assign(program_.size(), kNone);
    if (!MayRoll(last)) return;
    // Breadth first, so that the pairs nearest the end decide.
    std::vector<std::pair<Id, Id>> pairs = {{last, before}};
    for (size_t i = 0; i < pairs.size(); ++i) {
      const auto [a, b] = pairs[i];
      if (a == b || earlier_[a] != kNone || later_[b] != kNone || !AreAlike(a, b) ||
          (later_[a] == kNone && !MayRoll(a)) || (!abstract_.empty() && abstract_[b]))
        continue;
      earlier_[a] = b;
      later_[b] = a;
      const std::span<const Id> own = program_.OperandsOf(a), others = program_.OperandsOf(b);
      for (size_t k = 0; k < own.size(); ++k) pairs.emplace_back(own[k], others[k]);
    }
  }

  // The latest like of an instruction, and how many iterations later that is.
  std::pair<Id, int32_t> Latest(Id id) const {
    int32_t delay = 0;
    for (; later_[id] != kNone && delay <= kMaxDelay; ++delay) id = later_[id];
    return {earlier_[id] != kNone && later_[id] == kNone && delay <= kMaxDelay ? id : kNone, delay};
  }

  // In their order.
  std::vector<Id> LastIteration(Id last) const {
    std::vector<Id> ids = {last};
    HashSet<Id> seen = {last};
    for (size_t i = 0; i < ids.size(); ++i) {
      for (const Id operand : program_.OperandsOf(ids[i])) {
        const Id latest = Latest(operand).first;
        if (latest != kNone && seen.insert(latest).second) ids.push_back(latest);
      }
    }
    std::ranges::sort(ids);
    return ids;
  }

  // Without those that no state reaches.
  UnrolledLoop BodyOf(std::vector<Id> ids) const {
    const auto role_of = [&](Id id) {
      const auto found = std::ranges::lower_bound(ids, Latest(id).first);
      return found != ids.end() && *found == Latest(id).first
                 ? static_cast<int32_t>(found - ids.begin())
                 : kNone;
    };
    HashMap<Id, std::vector<Id>> users;
    HashMap<Id, int32_t> feeders;
    std::vector<Id> outside;
    for (const Id id : ids) {
      for (const Id operand : program_.OperandsOf(id)) {
        if (role_of(operand) == kNone) continue;
        users[ids[role_of(operand)]].push_back(id);
        ++feeders[id];
      }
      if (feeders[id] == 0) outside.push_back(id);
    }
    for (size_t i = 0; i < outside.size(); ++i) {
      for (const Id user : users[outside[i]]) {
        if (--feeders[user] == 0) outside.push_back(user);
      }
    }
    std::erase_if(ids, [&](Id id) { return feeders[id] == 0; });

    UnrolledLoop loop{.members = ids};
    for (const Id id : ids) {
      std::vector<UnrolledLoop::Source>& sources = loop.sources.emplace_back();
      for (const Id* before = program_.OperandsOf(earlier_[id]).data();
           const Id operand : program_.OperandsOf(id)) {
        const int32_t role = role_of(operand);
        sources.push_back({role, role != kNone ? Latest(operand).second : 0, *before++ != operand});
      }
    }
    return loop;
  }

  // Takes iterations for as long as they are wired as the last is.
  void GoBack(UnrolledLoop& loop) const {
    for (size_t i = 0; earlier_[loop.members[i]] != kNone; ++i)
      loop.members.push_back(earlier_[loop.members[i]]);
    loop.trips = static_cast<int32_t>(loop.members.size() / loop.roles());
    for (int32_t at = 0; at < loop.trips; ++at) {
      for (int32_t role = 0; role < loop.roles() && at < loop.trips; ++role) {
        const std::span<const Id> own = program_.OperandsOf(loop.At(at, role)),
                                  last = program_.OperandsOf(loop.At(0, role));
        for (size_t k = 0; k < own.size(); ++k) {
          const auto [from, delay, varies] = loop.sources[role][k];
          if (!HaveOneType(own[k], last[k]) || (from == kNone && !varies && own[k] != last[k])) {
            loop.trips = std::min(loop.trips, at);
          } else if (from != kNone && at + delay < loop.trips &&
                     own[k] != loop.At(at + delay, from)) {
            loop.trips = at + delay;
          }
        }
      }
    }
  }

  // Returns whether all who read such a value agree on it.
  bool FindFirsts(UnrolledLoop& loop) const {
    loop.firsts.assign(loop.roles(), {});
    bool agree = true;
    for (int32_t role = 0; role < loop.roles(); ++role) {
      for (size_t k = 0; k < loop.sources[role].size(); ++k) {
        const auto [from, delay, varies] = loop.sources[role][k];
        for (int32_t back = 0; back < delay && delay <= loop.trips; ++back) {
          std::vector<Id>& firsts = loop.firsts[from];
          firsts.resize(std::max<size_t>(firsts.size(), delay), kNone);
          const Id value = program_.OperandsOf(loop.At(loop.trips + back - delay, role))[k];
          agree &= firsts[back] == kNone || firsts[back] == value;
          firsts[back] = value;
        }
      }
    }
    return agree;
  }

  const Program& program_;
  std::vector<bool> abstract_;  // Empty if there are none.
  // For each instruction, its like of the iteration before, and of the one after.
  std::vector<Id> earlier_, later_;
};

}  // namespace

bool FindUnrolledLoop(const Program& program, absl::FunctionRef<bool(const UnrolledLoop&)> take) {
  if (program.size() < kMinRolledInstructions) return false;
  LoopFinder finder(program);
  return FindPeriodicPath(
      program, kMinTrips, [&](Id id) { return finder.MayRoll(id); },
      [&](PeriodicPath path) {
        const std::optional<UnrolledLoop> loop = finder.Find(path.ids[0], path.ids[path.period]);
        return loop && take(*loop);
      });
}

}  // namespace lull::graph::rolling
