#include "kernels/cpu/loops/tile_pass.h"

#include <functional>
#include <utility>

#include "scheduler/threads.h"

namespace lull::kernels::cpu {

TilePass::TilePass(std::vector<TiledLoop> loops) : loops_(std::move(loops)) {
  for (const TiledLoop& loop : loops_) cost_ns_ += loop.cost_ns();
  workers_ = scheduler::WorkersFor(cost_ns_);
}

void TilePass::Run(const Frame& frame, std::byte* scratch, int64_t workers_at,
                   int64_t worker_bytes) const {
  const auto run_tile = [&](int64_t tile, int worker) {
    const Places places{frame, scratch, scratch + workers_at + worker * worker_bytes};
    for (const TiledLoop& loop : loops_) loop.Run(tile, places);
  };
  const int64_t tiles = loops_[0].tiles();
  tiles == 1 ? run_tile(0, 0) : scheduler::ParallelFor(tiles, workers_, std::cref(run_tile));
}

std::vector<TilePass> FoldPasses(std::vector<LoopNest> folds, bool jit, int64_t& scratch_bytes) {
  std::vector<TilePass> passes;
  // A fold may be long enough to need another.
  for (size_t i = 0; i < folds.size(); ++i) {
    LoopNest fold = std::move(folds[i]);
    ArrangeAxes(fold);
    std::vector<TiledLoop> loops;
    loops.emplace_back(fold, ChooseTile(fold), jit, scratch_bytes, folds);
    passes.emplace_back(std::move(loops));
  }
  return passes;
}

}  // namespace lull::kernels::cpu
