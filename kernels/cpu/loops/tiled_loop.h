// A loop cut into tiles that can run in any order, on any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/cpu/loops/block_code.h"
#include "kernels/cpu/loops/cells.h"
#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

// Stand-ins for an Address's slot: the kernel's scratch memory, and the running worker's share of
// it.
inline constexpr int32_t kScratchSlot = -1;
inline constexpr int32_t kWorkerSlot = -2;

struct Places {
  const Frame& frame;
  std::byte* scratch;
  std::byte* worker_scratch;
};

class TiledLoop {
 public:
  // Tiles have `tile` elements along each axis. Where several tiles reduce into the same element,
  // each gets memory of its own instead, from `scratch_bytes` on, and a loop that folds those
  // partial results is added to `folds`. So the threads that run the tiles change no bit.
  TiledLoop(const LoopNest& loop, const Dims& tile, bool jit, int64_t& scratch_bytes,
            std::vector<LoopNest>& folds);

  int64_t tiles() const { return Product(grid_); }
  double cost_ns() const { return cost_ns_; }
  void Run(int64_t tile, const Places& places) const;

 private:
  struct Reduction {
    size_t operand;
    DType lane;
    uint64_t identity;
  };

  // Strides are in bytes, and stored axis by axis.
  int64_t* StridesAlong(std::vector<int64_t>& strides, size_t axis) const {
    return &strides[axis * addresses_.size()];
  }
  const int64_t* StridesAlong(const std::vector<int64_t>& strides, size_t axis) const {
    return &strides[axis * addresses_.size()];
  }
  void SplitReduction(const LoopNest& loop, const VectorInstruction& reduction,
                      int64_t& scratch_bytes, std::vector<LoopNest>& folds);
  void Start(const Reduction& reduction, std::byte* data, const Dims& extents, size_t axis) const;
  void RunTile(std::byte** pointers, const Dims& extents) const;
  void RunBlocks(const Box& box, size_t axis) const;

  Dims dims_, tile_, grid_;  // At least two axes.
  std::vector<Address> addresses_;
  std::vector<int64_t> strides_, tile_strides_;
  std::vector<Reduction> reductions_;
  std::vector<Access> accesses_;
  BlockCode code_;
  double cost_ns_;
};

}  // namespace lull::kernels::cpu
