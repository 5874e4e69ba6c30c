// Fused kernels: their loops as passes of tiles, spread over the threads.
#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/loops/byte_lanes.h"
#include "kernels/cpu/loops/tiled_loop.h"
#include "kernels/cpu/loops/tiling.h"
#include "kernels/ir/loop_nest.h"
#include "kernels/memory/hash_map.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {
namespace {

// Loops with the same tiles. Each tile passes through all of them while it is in the cache.
struct TilePass {
  std::vector<TiledLoop> loops;
  int64_t tiles = 0;
  int workers = 1;
};

int64_t RowsPerTile(const FusedKernel& kernel) {
  int64_t widest = 1;
  for (const LoopNest& loop : kernel.loops)
    widest = std::max(widest, Product(loop.dims) / kernel.rows);
  return std::clamp<int64_t>(kMaxBlockColumns / widest, 1, std::min(kernel.rows, kMaxBlockRows));
}

// Moves the local slots into a worker's scratch memory, and returns its size.
int64_t PlaceLocals(FusedKernel& kernel, int64_t rows_per_tile) {
  HashMap<int32_t, int64_t> offsets;
  int64_t bytes = 0;
  for (LoopNest& loop : kernel.loops) {
    for (View& operand : loop.operands) {
      Address& address = operand.address;
      if (std::ranges::count(kernel.local_slots, address.slot) == 0) continue;
      const auto [entry, added] = offsets.try_emplace(address.slot, bytes);
      if (added) {
        const int64_t row = operand.strides[0] * (loop.dims[0] / kernel.rows);
        bytes += WholeLines(rows_per_tile * row * SizeOf(operand.dtype));
      }
      address.slot = kWorkerSlot;
      address.offset += entry->second;
    }
  }
  return bytes;
}

}  // namespace

Executable BindKernel(const FusedKernel& kernel, bool jit) {
  Executable executable;
  std::vector<TilePass> passes;
  std::vector<LoopNest> folds;
  int64_t worker_bytes = 0;
  const auto add_loop = [&](const LoopNest& loop, const Dims& tile) {
    passes.back().loops.emplace_back(loop, tile, jit, executable.scratch_bytes, folds);
  };

  const auto add_alone = [&](LoopNest loop, bool is_fold) {
    ArrangeAxes(loop);
    if (!is_fold) TryByteLanes(loop);
    add_loop(loop, ChooseTile(loop));
  };

  passes.emplace_back();
  if (kernel.loops.size() == 1) {
    add_alone(kernel.loops[0], /*is_fold=*/false);
  } else {
    const int64_t rows = RowsPerTile(kernel);
    FusedKernel placed = kernel;
    worker_bytes = PlaceLocals(placed, rows);
    for (LoopNest& loop : placed.loops) {
      loop.may_stream = false;
      const Dims order = ArrangeAxes(loop);
      Dims tile = loop.dims;
      int64_t& along_rows = tile[std::ranges::find(order, 0) - order.begin()];
      along_rows = rows * (along_rows / kernel.rows);
      add_loop(loop, tile);
    }
  }
  // A fold may be long enough to need another.
  for (size_t i = 0; i < folds.size(); ++i) {
    passes.emplace_back();
    add_alone(std::move(folds[i]), /*is_fold=*/true);
  }

  for (TilePass& pass : passes) {
    double cost_ns = 0;
    for (const TiledLoop& loop : pass.loops) cost_ns += loop.cost_ns();
    pass.tiles = pass.loops[0].tiles();
    pass.workers = scheduler::WorkersFor(cost_ns);
    executable.cost_ns += cost_ns;
  }
  const int64_t workers_at = executable.scratch_bytes;
  executable.scratch_bytes += passes[0].workers * worker_bytes;
  executable.run = [passes = std::move(passes), workers_at, worker_bytes](const Frame& frame,
                                                                          std::byte* scratch) {
    for (const TilePass& pass : passes) {
      const auto run_tile = [&](int64_t tile, int worker) {
        const Places places{frame, scratch, scratch + workers_at + worker * worker_bytes};
        for (const TiledLoop& loop : pass.loops) loop.Run(tile, places);
      };
      pass.tiles == 1 ? run_tile(0, 0)
                      : scheduler::ParallelFor(pass.tiles, pass.workers, std::cref(run_tile));
    }
  };
  return executable;
}

}  // namespace lull::kernels::cpu
