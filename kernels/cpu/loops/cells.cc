#include "kernels/cpu/loops/cells.h"

#include <algorithm>

#include "absl/container/fixed_array.h"
#include "kernels/cpu/loops/block_code.h"

namespace lull::kernels::cpu {
namespace {

class CellCutter {
 public:
  CellCutter(const std::vector<Access>& accesses, size_t operands, const Box& tile,
             absl::FunctionRef<void(const Box&)> run)
      : accesses_(accesses),
        count_(operands),
        tile_(tile),
        run_(run),
        extents_(tile.extents),
        strides_(tile.strides, tile.strides + operands * extents_.size()) {}

  // The pointers are those of a corner at which the axes before this one have been cut.
  void Cut(std::byte* const* corner, size_t axis) {
    while (axis + 1 < extents_.size() && tile_.extents[axis] == 1) ++axis;
    const int64_t* strides = tile_.strides + axis * count_;
    absl::FixedArray<std::byte*, 256> pointers(count_);
    for (int64_t at = 0, left = tile_.extents[axis]; left > 0;) {
      for (size_t i = 0; i < count_; ++i) pointers[i] = corner[i] + at * strides[i];
      const int64_t extent = extents_[axis] = StepsToEdge(pointers.data(), strides, left);
      axis + 1 < extents_.size() ? Cut(pointers.data(), axis + 1) : RunCell(pointers.data());
      at += extent;
      left -= extent;
    }
  }

 private:
  static int64_t ValueOf(const Access::Bound& bound, std::byte* const* pointers) {
    return IndexAt(pointers[bound.index], sizeof(int64_t));
  }

  // The steps along an axis until an index enters or leaves its bound.
  int64_t StepsToEdge(std::byte* const* pointers, const int64_t* strides, int64_t most) const {
    for (const Access& access : accesses_) {
      for (const Access::Piece& piece : access.pieces) {
        for (const Access::Bound& bound : piece.bounds) {
          const int64_t step = strides[bound.index] / int64_t{sizeof(int64_t)};
          if (step == 0) continue;
          // Seen from the end at which it enters.
          const int64_t index =
              step > 0 ? ValueOf(bound, pointers) : bound.length - 1 - ValueOf(bound, pointers);
          if (index >= bound.length) continue;
          const int64_t distance = (index < 0 ? 0 : bound.length) - index;
          most = std::min(most, step == 1 ? distance : DivideRoundingUp(distance, std::abs(step)));
        }
      }
    }
    return most;
  }

  void RunCell(std::byte** pointers) {
    const auto holds = [&](const Access::Bound& bound) {
      return static_cast<uint64_t>(ValueOf(bound, pointers)) < static_cast<uint64_t>(bound.length);
    };
    for (const auto& [operand, pieces] : accesses_) {
      const auto piece = std::ranges::find_if(pieces, [&](const Access::Piece& each) {
        return std::ranges::all_of(each.bounds, holds);
      });
      const int32_t chosen = piece != pieces.end() ? piece->operand : operand;
      pointers[operand] = pointers[chosen];
      for (size_t at = 0; at < strides_.size(); at += count_)
        strides_[at + operand] = tile_.strides[at + chosen];
    }
    run_({pointers, strides_.data(), extents_});
  }

  const std::vector<Access>& accesses_;
  const size_t count_;
  const Box& tile_;
  const absl::FunctionRef<void(const Box&)> run_;
  Dims extents_;  // The current cell's, as are the strides.
  absl::FixedArray<int64_t, 1024> strides_;
};

}  // namespace

void ForEachCell(const std::vector<Access>& accesses, size_t operands, const Box& tile,
                 absl::FunctionRef<void(const Box&)> run) {
  CellCutter(accesses, operands, tile, run).Cut(tile.pointers, 0);
}

}  // namespace lull::kernels::cpu
