#include "kernels/cpu/ops/crowded_places.h"

#include <algorithm>
#include <bit>

namespace lull::kernels::cpu {
namespace {

// The odds of missing a place with 4,000 terms are below 1e-16.
constexpr int64_t kIndicesPerSample = 64,
                  kCrowdedSamples = CrowdedPlaces::kLeastTerms / kIndicesPerSample;

int64_t MostCrowded(const CrowdedPlaces::Sizes& sizes) {
  return std::min(sizes.length, sizes.count / CrowdedPlaces::kLeastTerms);
}

size_t TableSize(const CrowdedPlaces::Sizes& sizes) {
  return std::bit_ceil<size_t>(2 * std::min(sizes.length, sizes.count / kIndicesPerSample));
}

}  // namespace

int64_t CrowdedPlaces::ScratchBytes(const Sizes& sizes) {
  if (MostCrowded(sizes) == 0) return 0;
  return static_cast<int64_t>(TableSize(sizes) * sizeof(Entry)) +
         MostCrowded(sizes) * 8 * (1 + sizes.rows * sizes.width);
}

CrowdedPlaces::CrowdedPlaces(const Sizes& sizes, std::span<const int64_t> indices,
                             std::byte* scratch)
    : table_(reinterpret_cast<Entry*>(scratch), TableSize(sizes)), width_(sizes.width) {
  auto* const crowded = reinterpret_cast<int64_t*>(table_.data() + table_.size());
  std::ranges::fill(table_, Entry());
  int32_t count = 0;
  for (size_t first = 0; first + kIndicesPerSample <= indices.size(); first += kIndicesPerSample) {
    // From a varying place, so that no pattern of the indices hides from it.
    const int64_t index = indices[first + Scramble(Scramble(first) ^ first) % kIndicesPerSample];
    Entry& entry = Find(index);
    entry.index = index;
    if (entry.number != kPlain || ++entry.samples < kCrowdedSamples) continue;
    entry.number = count;
    crowded[count++] = index;
  }
  indices_ = {crowded, crowded + count};
  totals_ = reinterpret_cast<double*>(crowded + MostCrowded(sizes));
  std::fill_n(totals_, count * sizes.rows * width_, -0.0);
}

}  // namespace lull::kernels::cpu
