#include "graph/flush/repeats/repeats.h"

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <new>
#include <stdexcept>
#include <utility>
#include <vector>

#include "graph/base/settings.h"
#include "graph/nodes/child_graphs.h"
#include "graph/plans/plan_cache.h"
#include "kernels/memory/bounded_cache.h"

namespace lull::graph {
namespace {

// A node's share of a capture and its pattern is about 130 bytes.
constexpr size_t kMaxRepeats = 256;
constexpr int64_t kMaxRepeatedNodes = 128 << 10;
// A larger capture gives its memory back, rather than keep it for the next flush.
constexpr size_t kMaxKeptNodes = 64 << 10;

// How often a key has been captured anew.
struct Sighting {
  uint32_t mark = 0;  // The key's low bits. Its high ones give the place.
  uint32_t count = 0;
};

// Graphs that share a key may take turns, and would replace each other's pattern at every flush.
bool IsDueForPattern(uint32_t count) {
  return count > 1 && (count <= 8 || std::has_single_bit(count) || count % 64 == 0);
}

struct Repeats {
  // One that a flush is using is null.
  BoundedCache<uint64_t, std::unique_ptr<Repeatable>> cache{kMaxRepeats, kMaxRepeatedNodes};
  std::array<Sighting, 4096> seen{};
  std::unique_ptr<Repeatable> spare;
};

Repeats& AllRepeats() {
  static Repeats& repeats = *new Repeats;
  return repeats;
}

void Keep(std::unique_ptr<Repeatable> used) {
  auto& cache = AllRepeats().cache;
  Capture& capture = used->capture;
  capture.ClearData();
  if (std::unique_ptr<Repeatable>* place = cache.Find(used->key);
      place != nullptr && *place == nullptr) {
    *place = std::move(used);
    return;
  }
  // A copy has no room to spare, and the original then serves the next capture.
  auto kept = std::make_unique<Repeatable>(capture, std::exchange(used->pattern, {}), used->key);
  cache.Insert(used->key, std::move(kept), SizeWithBodies(capture.program));
  HandBack(std::move(used));
}

bool AgreesWithWalk(const FlushRequest& request, std::span<const Edge> taken_along,
                    Capture& matched) {
  std::vector<uint64_t> inputs;
  inputs.reserve(matched.inputs.size());
  for (const kernels::Buffer& input : matched.inputs) inputs.push_back(input.identity());
  // A second owner would keep the walk from finding that a buffer may be overwritten.
  matched.inputs.clear();
  Capture walked;
  const bool is_same =
      CaptureFlush(request, taken_along, /*speculates=*/false, walked) &&
      walked.program == matched.program && walked.arguments == matched.arguments &&
      std::ranges::equal(walked.nodes, matched.nodes, {}, &Captured::node, &Captured::node) &&
      std::ranges::equal(walked.inputs, inputs, {}, &kernels::Buffer::identity) &&
      walked.retention == matched.retention;
  matched.inputs = std::move(walked.inputs);
  return is_same;
}

}  // namespace

std::optional<uint64_t> RepeatKey(const Roots& roots) {
  const Config config = CurrentConfig();
  if (!config.match_repeats || !config.cache_plans || roots.empty() || config.debug != 0 ||
      call_modes.debug != DebugLevel::kOff || call_modes.auto_checkpoint)
    return std::nullopt;
  uint64_t key = Mixed(Mixed(ThisThread().recorded, roots.size()), roots[0]->depth);
  for (const int64_t size : roots[0]->type.shape) key = Mixed(key, size);
  return Mixed(key, uint64_t(roots[0]->type.dtype));
}

std::unique_ptr<Repeatable> FindRepeat(uint64_t key, const FlushRequest& request,
                                       const Roots& roots) {
  std::unique_ptr<Repeatable>* const found = AllRepeats().cache.Find(key);
  if (found == nullptr || *found == nullptr ||
      !Match(*(*found)->pattern, request, roots, (*found)->capture))
    return nullptr;
  return std::move(*found);
}

std::unique_ptr<Repeatable> NewRepeatable() {
  std::unique_ptr<Repeatable>& spare = AllRepeats().spare;
  return spare != nullptr ? std::move(spare) : std::make_unique<Repeatable>();
}

void NoteCapture(uint64_t key, const FlushRequest& request, const Roots& roots, Repeatable& fresh) {
  auto& seen = AllRepeats().seen;
  Sighting& sighting = seen[(key >> 40) % seen.size()];
  const auto mark = static_cast<uint32_t>(key);
  sighting = {mark, sighting.mark == mark ? sighting.count + 1 : 1};
  const Capture& capture = fresh.capture;
  if (!IsDueForPattern(sighting.count) || !HasPattern(capture) ||
      capture.nodes.size() > kMaxKeptNodes ||
      (request.gradient != nullptr && capture.gradient == kNone))
    return;
  fresh.pattern = PatternOf(request, roots, capture);
  fresh.key = key;
}

void HandBack(std::unique_ptr<Repeatable> used) noexcept try {
  if (used->pattern) return Keep(std::move(used));
  used->capture.Clear();
  if (used->capture.nodes.capacity() <= kMaxKeptNodes) AllRepeats().spare = std::move(used);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next flush walks again.
}

bool VerifyRepeat(const FlushRequest& request, std::span<const Edge> taken_along,
                  const Roots& roots, Repeatable& matched) {
  // Another thread may take or drop a handle between a match and the walk. A fault shows each time.
  constexpr int kTries = 8;
  for (int i = 0; i < kTries; ++i) {
    if (AgreesWithWalk(request, taken_along, matched.capture)) return true;
    matched.capture.ClearData();
    if (!Match(*matched.pattern, request, roots, matched.capture)) return false;
  }
  throw std::logic_error("a fault of lull's: a flush has matched another's capture");
}

void ClearRepeats() {
  const std::lock_guard lock(GraphMutex());
  AllRepeats().cache.Clear();
  AllRepeats().seen = {};
  AllRepeats().spare = nullptr;
}

}  // namespace lull::graph
