#include "graph/flush/flush_run.h"

#include <algorithm>
#include <utility>

#include "graph/base/modes.h"
#include "graph/base/settings.h"
#include "graph/flush/annotate.h"
#include "graph/flush/auto_flush.h"
#include "graph/flush/fetch.h"
#include "graph/flush/in_flight_flushes.h"
#include "graph/flush/retention.h"
#include "graph/flush/stretches.h"
#include "graph/nodes/collectives.h"
#include "graph/nodes/history.h"
#include "graph/plans/plan_cache.h"
#include "graph/program/derivative.h"
#include "graph/program/footprint.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// The kernels have pushed those out of the cache, and freeing would wait for each in turn. These
// loads overlap. Prefetches would mostly be dropped, for want of a page's address.
void WarmDyingNodes(const Capture& capture) {
  constexpr size_t kFewNodes = 256, kNodesInCache = 8192;
  const size_t count = capture.nodes.size();
  for (size_t id = 0; count > kFewNodes && id < std::min(count, kNodesInCache); ++id) {
    const Node* const node = capture.nodes[id].node;
    if (capture.retention[id].survives) continue;
    [[maybe_unused]] const volatile size_t touched =
        node->generation.load(std::memory_order_relaxed) + node->inputs.size() + node->step +
        (node->detail ? 1 : 0);
  }
}

// Another thread may have released history since the gradient was recorded.
void Resurvey(const Node* gradient) {
  const DerivativeOperands<Node*> operands(gradient->op, gradient->attribute, gradient->inputs);
  SurveyHistory(operands.ys, operands.targets, Seek::kNothing);
}

}  // namespace

std::condition_variable& ClaimsLifted() {
  static auto& lifted = *new std::condition_variable;
  return lifted;
}

FlushRun::FlushRun(const FlushRequest& request, std::span<const Edge> taken_along) {
  std::unique_lock lock(GraphMutex());
  const Roots roots = RootsOf(request, taken_along);
  const std::optional<uint64_t> key = RepeatKey(roots);
  ThisThread().recorded = 0;
  if (TryRepeat(key, request, roots) &&
      (!CurrentDiagnostics().verifies || VerifyRepeat(request, taken_along, roots, *own_))) {
    if (modes.profile != nullptr) NoteSites(capture());
  } else {
    own_ = NewRepeatable();
    if (CaptureAnew(request, taken_along, lock) && key) NoteCapture(*key, request, roots, *own_);
  }
  Claim();
}

void FlushRun::Prepare(const FlushRequest& request) {
  const bool is_gradient = request.gradient != nullptr;
  if (is_gradient && request.releases != ReleaseCount()) Resurvey(request.gradient);
  runs_ahead_ = is_gradient && CurrentDebugLevel() == DebugLevel::kOff;
}

// No pattern has a claimed node, so a repeat speculates on none.
bool FlushRun::TryRepeat(std::optional<uint64_t> key, const FlushRequest& request,
                         const Roots& roots) {
  if (key) own_ = FindRepeat(*key, request, roots);
  if (own_ == nullptr) return false;
  Prepare(request);
  ++counters.repeats;
  return true;
}

bool FlushRun::CaptureAnew(const FlushRequest& request, std::span<const Edge> taken_along,
                           std::unique_lock<std::mutex>& lock) {
  bool may_split = request.take_along && request.gradient == nullptr && request.transaction.empty();
  bool may_widen = may_split && !request.targets.empty();
  std::shared_ptr<const Plan> plan;
  // Holding a buffer meanwhile would make it look shared.
  const auto unlocked = [&](const auto& work) {
    capture().Clear();
    lock.unlock();
    work();
    lock.lock();
  };
  for (bool is_first = true;; is_first = false) {
    if (!TryCapture(request, taken_along)) {
      capture().Clear();
      if (tracing.in_kernel)
        Fail<ScopeError>("a kernel cannot wait for a value that is being computed");
      WaitForClaims(lock);
    } else if (const int64_t stranded = may_widen ? StrandedBytes(capture()) : 0;
               stranded > kSlackBytes) {
      may_widen = false;
      unlocked([&] { FlushBacklogIfSmaller(stranded); });
    } else if (may_split && plan == nullptr && MayHoldTooMuch(capture())) {
      unlocked([&, program = capture().program, arguments = capture().arguments] {
        plan = PlanFor(program, arguments);
      });
    } else if (const auto stretches =
                   may_split ? FindStretches(capture(), plan.get()) : std::vector<Frontier>();
               !stretches.empty()) {
      may_split = false;
      unlocked([&] { ComputeStretches(stretches); });
    } else if (capture().unfetched.empty()) {
      return is_first;
    } else {
      FetchInputs(capture(), lock, ClaimsLifted());
    }
  }
}

bool FlushRun::TryCapture(const FlushRequest& request, std::span<const Edge> taken_along) {
  Prepare(request);
  after_ = runs_ahead_ ? ChecksOfAllInFlight() : nullptr;
  if (!CaptureFlush(request, taken_along, /*speculates=*/after_ != nullptr, capture()))
    return false;
  if (capture().speculation.inputs.empty()) after_ = nullptr;
  // A failure is worked out at once, and other ranks must never see a speculative value.
  runs_ahead_ &= !capture().communicates;
  return after_ == nullptr || (capture().failed_inputs.empty() && !capture().communicates);
}

bool FlushRun::Run(const FlushRequest& request) try {
  if (!capture().program.outputs.empty()) ++counters.flushes;
  run_ = Start(capture(), after_.get());
  if (after_ != nullptr || (runs_ahead_ && !run_.pending_checks.empty())) return false;
  const bool is_whole = request.gradient != nullptr || !request.transaction.empty();
  Close(is_whole ? OnFailure::kThrow : OnFailure::kStore);
  return true;
} catch (const Cancelled&) {
  if (request.pass_cancel_on) cancel_requested = true;  // Before a waiting read can start.
  Abandon();
  throw;
} catch (...) {
  Abandon();
  throw;
}

void FlushRun::Abandon() {
  const std::lock_guard lock(GraphMutex());
  for (const Edge& node : releasing_) node->released = false;
  LiftClaims();
}

// Only a buffer that nothing else will have, since a flush that speculates on it may overwrite it.
// The host's values are not offered, since nothing would hold that write back.
void FlushRun::OfferSpeculativeValues() {
  if (!run_.answer.clean()) return;
  HashMap<uint64_t, int> owners;
  for (const kernels::Buffer& output : run_.outputs) ++owners[output.identity()];
  for (size_t i = 0; i < capture().inputs.size(); ++i) {
    if (capture().program.overwritable[i] == 0) ++owners[capture().inputs[i].identity()];
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs_[i]->op == Op::kVersion && outputs_[i]->device != kHost &&
        owners[run_.outputs[i].identity()] == 1 && !run_.outputs[i].cached()) {
      outputs_[i]->value = run_.outputs[i];
    }
  }
}

bool FlushRun::ready() const {
  return std::ranges::all_of(run_.pending_checks, &kernels::PendingChecks::ready);
}

std::shared_ptr<const kernels::PendingChecks> FlushRun::pending_checks() const {
  return run_.pending_checks.size() == 1 ? run_.pending_checks[0] : nullptr;
}

bool FlushRun::Close(OnFailure on_failure, std::span<const FlushRun* const> later) {
  run_.AwaitChecks();
  if (on_failure == OnFailure::kDrop && !run_.answer.failed_checks.empty())
    capture().speculation.aftermath = DescribeAftermath(later);
  if (run_.answer.skipped) TakeTrueInputs();
  Outcomes outcomes = Finish(capture(), run_, on_failure);
  bool failed = false;
  for (size_t i = 0; i < outcomes.size(); ++i) {
    failed |=
        capture().nodes[capture().program.outputs[i]].required && outcomes[i].failure != nullptr;
  }
  const std::lock_guard lock(GraphMutex());
  Publish(outcomes);
  LiftClaims();
  return failed;
}

void FlushRun::Claim() {
  outputs_.reserve(capture().program.outputs.size());
  for (auto captured = capture().nodes.begin(); const Retention& kept : capture().retention) {
    Node* const node = captured++->node;
    if (!kept.survives) continue;
    // At once, so that no other thread follows this history to a buffer that is overwritten.
    if (kept.released) releasing_.emplace_back(node);
    if (kept.stored) outputs_.emplace_back(node);
    node->computed = true;
  }
  for (const Edge& node : releasing_) MarkReleased(node.get());
  for (const Edge& node : outputs_) node->claimed = true;
}

// The user has moved on to other batches, and must learn which of those are lost.
std::string FlushRun::DescribeAftermath(std::span<const FlushRun* const> later) const {
  HashSet<const Node*> unwritten;
  for (const Edge& node : outputs_) unwritten.insert(node.get());
  int dropped = 0;
  for (const FlushRun* next : later) {
    const auto is_unwritten = [&](Id id) {
      return unwritten.contains(next->capture().nodes[id].node);
    };
    if (std::ranges::none_of(next->capture().speculation.inputs, is_unwritten)) continue;
    ++dropped;
    for (const Edge& node : next->outputs_) unwritten.insert(node.get());
  }
  return Text(
      "\n  The GPU found this late. That step is dropped",
      dropped == 0
          ? ""
          : Text(", and so ", dropped == 1 ? "is the 1 step" : Text("are the ", dropped, " steps"),
                 " sent after it"),
      ". If a later step throws this error, it has not run either.");
}

// The nodes are alive, since pending outputs depend on them.
void FlushRun::TakeTrueInputs() {
  for (const Id id : std::exchange(capture().speculation.inputs, {})) {
    const Node* node = capture().nodes[id].node;
    capture().inputs[capture().program.instructions[id].input] = node->value;
    if (node->failure == nullptr) continue;
    capture().failed_inputs.emplace_back(id, node->failure);
    capture().speculation.failure = node->failure;
  }
}

void FlushRun::Publish(Outcomes& outcomes) {
  WarmDyingNodes(capture());
  int64_t bytes = 0;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Node* node = outputs_[i].get();
    node->value = std::move(outcomes[i].value);
    // What the memo has served was counted when it was computed.
    if (node->value && (run_.kernels_run > 0 || !node->value.cached()))
      bytes += node->value.bytes();
    node->failure = std::move(outcomes[i].failure);
    node->evaluated.store(true, std::memory_order_release);
    if (!node->has_history()) DropInputs(node);
  }
  for (const Edge& node : releasing_) ReleaseHistory(node.get());
  if (capture().communicates) RetireCollectives();
  NoteStoredBytes(bytes);
}

void FlushRun::LiftClaims() {
  for (const Edge& node : outputs_) node->claimed = false;
  outputs_.clear();
  releasing_.clear();
  after_ = nullptr;
  ClaimsLifted().notify_all();
  HandBack(std::move(own_));
}

}  // namespace lull::graph
