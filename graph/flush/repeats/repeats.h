// The captures of flushes that have come twice, for those that repeat them. Recording keeps a hash
// of its ops and sizes, which picks the one to try. Only its Pattern decides.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "graph/flush/capture.h"
#include "graph/flush/repeats/pattern.h"

namespace lull::graph {

// What a flush works with, and then hands back. It holds no node and no buffer in between.
struct Repeatable {
  Capture capture;
  std::optional<Pattern> pattern;
  uint64_t key = 0;
};

// From what this thread has recorded since its last flush. Empty if no flush may be matched now.
std::optional<uint64_t> RepeatKey(const Roots& roots);

// These five need GraphMutex(). The first gives the capture of this graph, or null.
std::unique_ptr<Repeatable> FindRepeat(uint64_t key, const FlushRequest& request,
                                       const Roots& roots);
// With an empty capture.
std::unique_ptr<Repeatable> NewRepeatable();
// Gives a new capture a pattern, if its key has come before.
void NoteCapture(uint64_t key, const FlushRequest& request, const Roots& roots, Repeatable& fresh);
void HandBack(std::unique_ptr<Repeatable> used) noexcept;
// For LULL_VERIFY. Throws std::logic_error unless a walk gives the same capture, or returns false
// if the graph no longer matches.
bool VerifyRepeat(const FlushRequest& request, std::span<const Edge> taken_along,
                  const Roots& roots, Repeatable& matched);

void ClearRepeats();

}  // namespace lull::graph
