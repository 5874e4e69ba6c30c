// A dry run of the program. Ops that are ready wait by signature, and the signature of the most
// urgent one runs next, with all that have it. So what can wait does, and its batch grows.
#include "graph/transforms/batching/groups.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <tuple>
#include <utility>

#include "graph/program/fusibility.h"

namespace lull::graph::batching {
namespace {

// Fewer ops of one signature are not a loop over examples, but such as a model's q, k and v.
constexpr int32_t kMinAlike = 4;
// Bounds a batch's temporaries.
constexpr int64_t kMaxBatchBytes = int64_t{16} << 20;

// The users of each instruction.
class Users {
 public:
  Users(const Program& program, std::span<const Id> same)
      : starts_(program.size() + 1), users_(program.operands.size()) {
    for (const Id operand : program.operands) ++starts_[same[operand]];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (Id id = program.size() - 1; id >= 0; --id) {
      for (const Id operand : program.OperandsOf(id)) users_[--starts_[same[operand]]] = id;
    }
  }

  std::span<const Id> Of(Id id) const {
    return {users_.data() + starts_[id], users_.data() + starts_[id + 1]};
  }

 private:
  std::vector<int32_t> starts_;
  std::vector<Id> users_;
};

class Agenda {
 public:
  Agenda(const Program& program, const Traits& traits)
      : program_(program),
        traits_(traits),
        users_(program, traits.same),
        missing_(program.size()),
        waiting_(traits.signatures.size()),
        groups_{.seats = std::vector<Groups::Seat>(program.size())} {}

  Groups Run() && {
    for (Id id = 0; id < program_.size(); ++id)
      missing_[id] = program_.instructions[id].operand_count;
    for (Id id = 0; id < program_.size(); ++id) {
      if (program_.instructions[id].operand_count == 0) Offer(id);
    }
    for (Settle(); !urgent_.empty(); Settle()) {
      const auto [urgency, signature] = urgent_.top();
      urgent_.pop();
      if (waiting_[signature].urgency == urgency) RunWaiting(signature);
    }
    return std::move(groups_);
  }

 private:
  struct Waiting {
    std::vector<Id> ready;
    int64_t urgency = kNone;
  };

  const Signature& SignatureOf(Id id) const { return traits_.signatures[traits_.signature[id]]; }
  bool HasPeers(Id id) const {
    return traits_.signature[id] != kNone && SignatureOf(id).count >= kMinAlike;
  }

  void Offer(Id id) {
    if (!HasPeers(id)) return singles_.push_back(id);
    Waiting& waiting = waiting_[traits_.signature[id]];
    waiting.ready.push_back(id);
    // At one height, what makes kernels ready goes before them.
    const int64_t urgency =
        2 * int64_t{traits_.height[id]} + (SignatureOf(id).kind != Kind::kKernel ? 1 : 0);
    if (urgency > waiting.urgency)
      urgent_.emplace(waiting.urgency = urgency, traits_.signature[id]);
  }

  // Runs all that has no reason to wait.
  void Settle() {
    for (;;) {
      if (!singles_.empty()) {
        const Id id = singles_.back();
        singles_.pop_back();
        for (const Id user : users_.Of(id)) {
          if (--missing_[user] == 0) Offer(user);
        }
      } else if (finished_ < groups_.all.size()) {
        Finish(finished_++);
      } else {
        return;
      }
    }
  }

  void RunWaiting(int32_t signature) {
    std::vector<Id> ready = std::exchange(waiting_[signature], {}).ready;
    std::ranges::sort(ready);
    if (!Pays(ready)) return void(singles_.insert(singles_.end(), ready.begin(), ready.end()));
    const int64_t count = std::ssize(ready);
    const int64_t parts = PartsFor(ready);
    for (int64_t i = 0; i < parts; ++i) {
      Add({ready.begin() + i * count / parts, ready.begin() + (i + 1) * count / parts},
          SignatureOf(ready[0]).kind != Kind::kView);
    }
  }

  // Into how many batches two or more ops must be cut.
  int64_t PartsFor(std::span<const Id> ops) const {
    int64_t bytes = program_.TypeOf(ops[0]).bytes();
    for (const Id operand : program_.OperandsOf(ops[0])) {
      if (std::ranges::count(program_.OperandsOf(ops[1]), operand) == 0)
        bytes = std::max(bytes, program_.TypeOf(operand).bytes());
    }
    const int64_t count = std::ssize(ops);
    return std::min(kernels::DivideRoundingUp(count * bytes, kMaxBatchBytes), count / 2);
  }

  // Whether those ops gain by a batch, though their operands may have to be gathered.
  bool Pays(std::span<const Id> ready) {
    if (ready.size() < 2) return false;
    const Signature& signature = SignatureOf(ready[0]);
    if (signature.kind == Kind::kView) return true;
    if (!signature.repays_copies && !FollowBatches(ready)) return false;
    return signature.kind == Kind::kKernel || AreInManyLoops(ready);
  }

  // Whether each takes a row of a batch, and nothing else that is large, unless they share it.
  bool FollowBatches(std::span<const Id> ops) const {
    for (size_t row = 0; row < ops.size(); ++row) {
      const std::span<const Id> operands = program_.OperandsOf(ops[row]);
      const std::span<const Id> others = program_.OperandsOf(ops[row == 0 ? 1 : 0]);
      bool follows = false;
      for (size_t i = 0; i < operands.size(); ++i) {
        const int32_t group = groups_.seats[operands[i]].group;
        if (group != kNone && groups_.all[group].is_stacked) {
          follows = true;
        } else if (traits_.same[operands[i]] != traits_.same[others[i]] &&
                   program_.TypeOf(operands[i]).bytes() > kSmallBytes) {
          return false;
        }
      }
      if (!follows) return false;
    }
    return true;
  }

  // Ops that would share a loop anyway, such as the terms of a stencil, have nothing to gain.
  bool AreInManyLoops(std::span<const Id> ready) {
    if (ready.size() < kMinAlike) return false;
    if (loops_.empty()) loops_ = LoopLeaders(program_, /*min_size=*/2);
    absl::InlinedVector<Id, kMinAlike> seen;
    for (const Id id : ready) {
      if (std::ranges::count(seen, loops_[id]) == 0) seen.push_back(loops_[id]);
      if (seen.size() == kMinAlike) return true;
    }
    return false;
  }

  void Add(std::vector<Id> members, bool is_stacked) {
    const auto group = static_cast<int32_t>(groups_.all.size());
    for (int32_t row = 0; const Id id : members) groups_.seats[id] = {group, row++};
    groups_.all.push_back({std::move(members), is_stacked});
  }

  // Where each member has a user of one signature, those follow at once, and in the same order.
  // They then need no gather, and can share the group's loop.
  void Finish(size_t number) {
    const size_t count = groups_.all[number].members.size();
    const bool is_stacked = groups_.all[number].is_stacked;
    struct Followers {
      int32_t signature;
      ptrdiff_t position;
      std::vector<Id> ids;
    };
    std::vector<Followers> candidates;
    for (size_t row = 0; row < count; ++row) {
      const Id member = groups_.all[number].members[row];
      for (const Id user : users_.Of(member)) {
        if (--missing_[user] != 0) continue;
        const int32_t signature = traits_.signature[user];
        if (!HasPeers(user) || SignatureOf(user).kind == Kind::kKernel) {
          Offer(user);
          continue;
        }
        const std::span<const Id> operands = program_.OperandsOf(user);
        const ptrdiff_t position = std::ranges::find(operands, member) - operands.begin();
        if (row == 0 && candidates.size() < kMaxFollowers) {
          candidates.push_back({signature, position});
          candidates.back().ids.reserve(count);
        }
        const auto found = std::ranges::find_if(candidates, [&](const Followers& others) {
          return others.ids.size() == row && others.signature == signature &&
                 others.position == position;
        });
        found != candidates.end() ? found->ids.push_back(user) : Offer(user);
      }
    }
    for (Followers& followers : candidates) {
      const Signature& signature = traits_.signatures[followers.signature];
      const bool is_view = signature.kind == Kind::kView;
      if (followers.ids.size() == count && (is_stacked || is_view) &&
          PartsFor(followers.ids) == 1 &&
          (is_view || signature.repays_copies || FollowBatches(followers.ids))) {
        Add(std::move(followers.ids), is_stacked);
      } else {
        for (const Id id : followers.ids) Offer(id);
      }
    }
  }

  static constexpr size_t kMaxFollowers = 32;  // For each group, to keep the search short.

  const Program& program_;
  const Traits& traits_;
  const Users users_;
  std::vector<int32_t> missing_;  // The operands of each instruction that have not run.
  std::vector<Waiting> waiting_;  // By signature.
  std::priority_queue<std::pair<int64_t, int32_t>> urgent_;  // With stale entries.
  std::vector<Id> singles_;
  std::vector<Id> loops_;
  Groups groups_;
  size_t finished_ = 0;  // The groups whose users have been told.
};

}  // namespace

Groups FindGroups(const Program& program, const Traits& traits) {
  return Agenda(program, traits).Run();
}

}  // namespace lull::graph::batching
