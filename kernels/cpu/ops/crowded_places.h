// An f32 that many terms are added to, one at a time, drifts. Such places add them up in f64.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace lull::kernels::cpu {

// The places that get more than about 500 terms in one run, which a sample of the indices finds. It
// lives in scratch memory, since a kernel that writes in place may not allocate.
class CrowdedPlaces {
 public:
  static constexpr int64_t kLeastTerms = 512;

  // Each of `rows` has `length` places of `width` elements. There are at most `count` indices.
  struct Sizes {
    int64_t rows, length, width, count;
  };

  // 0 if no place can be crowded.
  static int64_t ScratchBytes(const Sizes& sizes);

  CrowdedPlaces(const Sizes& sizes, std::span<const int64_t> indices, std::byte* scratch);

  // The crowded ones.
  std::span<const int64_t> indices() const { return indices_; }

  // Its `width` totals, which start as -0. Null if the place is not crowded.
  double* TotalsAt(int64_t row, int64_t index) const {
    const int32_t number = Find(index).number;
    return number == kPlain ? nullptr : totals_ + (row * std::ssize(indices_) + number) * width_;
  }

 private:
  static constexpr int32_t kPlain = -1;
  struct Entry {
    int64_t index = 0;
    int32_t samples = 0, number = kPlain;
  };

  static uint64_t Scramble(uint64_t x) { return x * 0x9e3779b97f4a7c15 >> 24; }

  Entry& Find(int64_t index) const {
    for (uint64_t at = Scramble(index);; ++at) {
      Entry& entry = table_[at & (table_.size() - 1)];
      if (entry.samples == 0 || entry.index == index) return entry;
    }
  }

  std::span<Entry> table_;
  std::span<int64_t> indices_;
  double* totals_;
  int64_t width_;
};

}  // namespace lull::kernels::cpu
