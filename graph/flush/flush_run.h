// One run of a flush. It claims its nodes under the graph's lock, runs without it, and publishes
// under it.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "graph/flush/capture.h"
#include "graph/flush/execute.h"
#include "graph/flush/repeats/repeats.h"

namespace lull::graph {

// Goes with GraphMutex().
std::condition_variable& ClaimsLifted();

class FlushRun {
 public:
  // Waits for the nodes that other flushes have claimed, and reads those that are in files.
  FlushRun(const FlushRequest& request, std::span<const Edge> taken_along);

  // Returns false if it must be left in flight. Changes nothing if it throws.
  bool Run(const FlushRequest& request);

  // For one that is in flight. OfferSpeculativeValues needs GraphMutex(): it lets later flushes
  // take the new versions of variables before the checks are answered.
  void OfferSpeculativeValues();
  bool ready() const;
  // The checks that it counts on, and its own if it has exactly one. Either may be null.
  const std::shared_ptr<const kernels::PendingChecks>& after() const { return after_; }
  std::shared_ptr<const kernels::PendingChecks> pending_checks() const;
  // Returns whether a node that was asked for has failed. Those that it counts on must be closed.
  // If it throws, the claims stand. `later` are the runs that were left in flight after it.
  bool Close(OnFailure on_failure, std::span<const FlushRun* const> later = {});

 private:
  Capture& capture() const { return own_->capture; }
  void Prepare(const FlushRequest& request);
  bool TryRepeat(std::optional<uint64_t> key, const FlushRequest& request, const Roots& roots);
  // Returns whether it took one walk, with nothing to do first.
  bool CaptureAnew(const FlushRequest& request, std::span<const Edge> taken_along,
                   std::unique_lock<std::mutex>& lock);
  bool TryCapture(const FlushRequest& request, std::span<const Edge> taken_along);
  void Claim();
  std::string DescribeAftermath(std::span<const FlushRun* const> later) const;
  void TakeTrueInputs();
  void Publish(Outcomes& outcomes);
  void LiftClaims();
  void Abandon();

  std::unique_ptr<Repeatable> own_;
  absl::InlinedVector<Edge, 2> outputs_, releasing_;
  std::shared_ptr<const kernels::PendingChecks> after_;
  bool runs_ahead_ = false;  // Whether it may be left in flight.
  RunResult run_;
};

}  // namespace lull::graph
