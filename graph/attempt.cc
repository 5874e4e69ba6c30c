#include "graph/attempt.h"

#include <algorithm>
#include <utility>

#include "graph/auto_flush.h"
#include "graph/collectives.h"
#include "graph/derivative.h"
#include "graph/fetch.h"
#include "graph/footprint.h"
#include "graph/history.h"
#include "graph/modes.h"
#include "graph/open_flushes.h"
#include "graph/retention.h"
#include "graph/settings.h"
#include "graph/stretches.h"
#include "kernels/hash_map.h"

namespace lull::graph {
namespace {

// A larger capture gives its memory back, rather than keep it for the next flush.
constexpr size_t kMaxSpareNodes = 1 << 16;

std::vector<Capture>& SpareCaptures() {
  static auto& captures = *new std::vector<Capture>;
  return captures;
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

Attempt::Attempt(const FlushRequest& request, std::span<const Edge> taken_along) {
  std::unique_lock lock(GraphMutex());
  if (auto& spare = SpareCaptures(); !spare.empty()) {
    capture_ = std::move(spare.back());
    spare.pop_back();
  }
  bool may_split = request.take_along && request.gradient == nullptr && request.transaction.empty();
  bool may_widen = may_split && !request.targets.empty();
  for (;;) {
    if (!TryCapture(request, taken_along)) {
      // Holding a buffer while waiting would make it look shared.
      capture_.Clear();
      if (modes.in_kernel)
        Fail<ScopeError>("a kernel cannot wait for a value that is being computed");
      WaitForClaims(lock);
    } else if (const int64_t stranded = may_widen ? StrandedBytes(capture_) : 0;
               stranded > kSlackBytes) {
      may_widen = false;
      capture_.Clear();
      lock.unlock();
      FlushBacklogIfSmaller(stranded);
      lock.lock();
    } else if (const auto stretches = may_split ? FindStretches(capture_) : std::vector<Frontier>();
               !stretches.empty()) {
      may_split = false;
      capture_.Clear();
      lock.unlock();
      ComputeStretches(stretches);
      lock.lock();
    } else if (capture_.unfetched.empty()) {
      break;
    } else {
      FetchInputs(capture_, lock, ClaimsLifted());
    }
  }
  Claim();
}

bool Attempt::TryCapture(const FlushRequest& request, std::span<const Edge> taken_along) {
  const bool is_gradient = request.gradient != nullptr;
  if (is_gradient && request.releases != ReleaseCount()) Resurvey(request.gradient);
  runs_ahead_ = is_gradient && CurrentWatch() == Watch::kOff;
  after_ = runs_ahead_ ? VerdictOfAllOpen() : nullptr;
  if (!CaptureFlush(request, taken_along, /*takes_promises=*/after_ != nullptr, capture_))
    return false;
  if (capture_.promised_inputs.empty()) after_ = nullptr;
  // A failure is worked out at once, and other ranks must never see what a promise stood for.
  runs_ahead_ &= !capture_.communicates;
  return after_ == nullptr || (capture_.failed_inputs.empty() && !capture_.communicates);
}

bool Attempt::Run(const FlushRequest& request) try {
  if (!capture_.program.outputs.empty()) ++counters.flushes;
  run_ = Start(capture_, after_.get());
  if (after_ != nullptr || (runs_ahead_ && !run_.late.empty())) return false;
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

void Attempt::Abandon() {
  const std::lock_guard lock(GraphMutex());
  for (const Edge& node : releasing_) node->released = false;
  LiftClaims();
}

// Only a buffer that nothing else will have, since whoever takes the promise may overwrite it. And
// none of the host's, since nothing would hold that write back.
void Attempt::Promise() {
  if (!run_.answer.clean()) return;
  HashMap<uint64_t, int> owners;
  for (const kernels::Buffer& output : run_.outputs) ++owners[output.identity()];
  for (size_t i = 0; i < capture_.inputs.size(); ++i) {
    if (capture_.program.overwritable[i] == 0) ++owners[capture_.inputs[i].identity()];
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs_[i]->op == Op::kVersion && outputs_[i]->device != kHost &&
        owners[run_.outputs[i].identity()] == 1 && !run_.outputs[i].cached()) {
      outputs_[i]->value = run_.outputs[i];
    }
  }
}

bool Attempt::ready() const { return std::ranges::all_of(run_.late, &kernels::Verdict::ready); }

std::shared_ptr<const kernels::Verdict> Attempt::verdict() const {
  return run_.late.size() == 1 ? run_.late[0] : nullptr;
}

bool Attempt::Close(OnFailure on_failure, std::span<const Attempt* const> later) {
  run_.CollectLate();
  if (on_failure == OnFailure::kDrop && !run_.answer.failed_checks.empty())
    capture_.aftermath = DescribeAftermath(later);
  if (run_.answer.skipped) TakeTrueInputs();
  std::vector<Outcome> outcomes = Finish(capture_, run_, on_failure);
  bool failed = false;
  for (size_t i = 0; i < outcomes.size(); ++i) {
    failed |=
        capture_.nodes[capture_.program.outputs[i]].required && outcomes[i].failure != nullptr;
  }
  const std::lock_guard lock(GraphMutex());
  Publish(outcomes);
  LiftClaims();
  return failed;
}

void Attempt::Claim() {
  outputs_.reserve(capture_.program.outputs.size());
  for (const Captured& captured : capture_.nodes) {
    if (!captured.survives) continue;
    // At once, so that no other thread follows this history to a buffer that is overwritten.
    if (captured.released) releasing_.emplace_back(captured.node);
    if (captured.stored) outputs_.emplace_back(captured.node);
    captured.node->computed = true;
  }
  for (const Edge& node : releasing_) MarkReleased(node.get());
  for (const Edge& node : outputs_) node->claimed = true;
}

// The user has moved on to other batches, and must learn which of those are lost.
std::string Attempt::DescribeAftermath(std::span<const Attempt* const> later) const {
  HashSet<const Node*> unwritten;
  for (const Edge& node : outputs_) unwritten.insert(node.get());
  int dropped = 0;
  for (const Attempt* next : later) {
    const auto is_unwritten = [&](Id id) {
      return unwritten.contains(next->capture_.nodes[id].node);
    };
    if (std::ranges::none_of(next->capture_.promised_inputs, is_unwritten)) continue;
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
void Attempt::TakeTrueInputs() {
  for (const Id id : std::exchange(capture_.promised_inputs, {})) {
    const Node* node = capture_.nodes[id].node;
    capture_.inputs[capture_.program.instructions[id].input] = node->value;
    if (node->failure == nullptr) continue;
    capture_.failed_inputs.emplace_back(id, node->failure);
    capture_.broken_promise = node->failure;
  }
}

void Attempt::Publish(std::vector<Outcome>& outcomes) {
  int64_t bytes = 0;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Node* node = outputs_[i].get();
    node->value = std::move(outcomes[i].value);
    if (node->value) bytes += node->value.bytes();
    node->failure = std::move(outcomes[i].failure);
    node->evaluated.store(true, std::memory_order_release);
    if (!node->has_history()) DropInputs(node);
  }
  for (const Edge& node : releasing_) ReleaseHistory(node.get());
  if (capture_.communicates) RetireCollectives();
  NoteStoredBytes(bytes);
}

void Attempt::LiftClaims() {
  for (const Edge& node : outputs_) node->claimed = false;
  outputs_.clear();
  releasing_.clear();
  capture_.Clear();
  after_ = nullptr;
  ClaimsLifted().notify_all();
  if (capture_.nodes.capacity() <= kMaxSpareNodes) SpareCaptures().push_back(std::move(capture_));
}

}  // namespace lull::graph
