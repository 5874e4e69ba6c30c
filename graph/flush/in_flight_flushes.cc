#include "graph/flush/in_flight_flushes.h"

#include <deque>
#include <ranges>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "graph/flush/flush_run.h"

namespace lull::graph {

struct InFlightFlush {
  FlushRun run;
  std::shared_ptr<const kernels::PendingChecks>
      verdict_of_all;  // Up to this one, if there is such.
  std::optional<bool> dropped;
  bool closing = false;
};

namespace {

// Each keeps its inputs alive, and a few are enough to keep a GPU busy.
constexpr size_t kMaxOpenFlushes = 4;

std::deque<std::shared_ptr<InFlightFlush>>& Open() {
  static auto& open = *new std::deque<std::shared_ptr<InFlightFlush>>;
  return open;
}

}  // namespace

std::shared_ptr<InFlightFlush> LeaveInFlight(FlushRun&& run) {
  auto flush = std::make_shared<InFlightFlush>(std::move(run));
  const std::lock_guard lock(GraphMutex());
  const auto& after = flush->run.after();
  if (Open().empty() || (after != nullptr && after == ChecksOfAllInFlight())) {
    flush->verdict_of_all = flush->run.pending_checks();
  }
  flush->run.OfferSpeculativeValues();
  Open().push_back(flush);
  ClaimsLifted().notify_all();
  return flush;
}

void CloseAnsweredFlushes() {
  std::unique_lock lock(GraphMutex());
  const auto is_answered = [](const InFlightFlush& flush) {
    return !flush.closing && flush.run.ready();
  };
  while (!Open().empty() && (Open().size() > kMaxOpenFlushes || is_answered(*Open().front()))) {
    WaitForClaims(lock);
  }
}

bool CloseInFlightFlushes() {
  std::unique_lock lock(GraphMutex());
  // Not those that other threads open meanwhile, which might never end.
  const std::shared_ptr<InFlightFlush> last = Open().empty() ? nullptr : Open().back();
  while (last != nullptr && !last->dropped) WaitForClaims(lock);
  return last != nullptr;
}

std::optional<bool> WasDropped(const InFlightFlush& flush) {
  const std::lock_guard lock(GraphMutex());
  return flush.dropped;
}

std::shared_ptr<const kernels::PendingChecks> ChecksOfAllInFlight() {
  return Open().empty() ? nullptr : Open().back()->verdict_of_all;
}

void WaitForClaims(std::unique_lock<std::mutex>& lock) {
  if (Open().empty() || Open().front()->closing) return ClaimsLifted().wait(lock);
  const std::shared_ptr<InFlightFlush> flush = Open().front();
  // They are closed in order, so these outlive this one.
  std::vector<const FlushRun*> later;
  for (const auto& next : Open() | std::views::drop(1)) later.push_back(&next->run);
  flush->closing = true;
  lock.unlock();
  std::optional<bool> dropped;
  const absl::Cleanup relock = [&] {
    lock.lock();
    flush->closing = false;
    flush->dropped = dropped;
    if (dropped) Open().pop_front();
    ClaimsLifted().notify_all();
  };
  dropped = flush->run.Close(OnFailure::kDrop, later);
}

}  // namespace lull::graph
