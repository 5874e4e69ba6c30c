#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/cpu/loops/tiled_loop.h"
#include "kernels/cpu/loops/tiling.h"
#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

// Loops with the same tiles. Each tile passes through all of them while it is in the cache.
class TilePass {
 public:
  explicit TilePass(std::vector<TiledLoop> loops);

  double cost_ns() const { return cost_ns_; }
  int workers() const { return workers_; }
  // Each worker has so many bytes of its own, from that offset in the scratch memory on.
  void Run(const Frame& frame, std::byte* scratch, int64_t workers_at = 0,
           int64_t worker_bytes = 0) const;

 private:
  std::vector<TiledLoop> loops_;
  double cost_ns_ = 0;
  int workers_;
};

// The passes that run the folds which TiledLoops have asked for.
std::vector<TilePass> FoldPasses(std::vector<LoopNest> folds, bool jit, int64_t& scratch_bytes);

}  // namespace lull::kernels::cpu
