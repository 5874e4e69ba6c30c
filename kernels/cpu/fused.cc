// Fused kernels: their loops as stages of tiles, spread over the threads.
#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/tiled_loop.h"
#include "kernels/hash_map.h"
#include "kernels/loop.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {
namespace {

// Loops with the same tiles. Each tile passes through all of them while it is in the cache.
struct Stage {
  std::vector<TiledLoop> loops;
  int64_t tiles = 0;
  int lanes = 1;
};

int64_t RowsPerTile(const FusedKernel& kernel) {
  int64_t widest = 1;
  for (const Loop& loop : kernel.loops) widest = std::max(widest, Product(loop.dims) / kernel.rows);
  return std::clamp<int64_t>(kMaxBlockColumns / widest, 1, std::min(kernel.rows, kMaxBlockRows));
}

// Moves the local slots into a lane's scratch memory, and returns its size.
int64_t PlaceLocals(FusedKernel& kernel, int64_t rows_per_tile) {
  HashMap<int32_t, int64_t> offsets;
  int64_t bytes = 0;
  for (Loop& loop : kernel.loops) {
    for (View& operand : loop.operands) {
      Address& address = operand.address;
      if (std::ranges::count(kernel.local_slots, address.slot) == 0) continue;
      const auto [entry, added] = offsets.try_emplace(address.slot, bytes);
      if (added) {
        const int64_t row = operand.strides[0] * (loop.dims[0] / kernel.rows);
        bytes += WholeLines(rows_per_tile * row * SizeOf(operand.dtype));
      }
      address.slot = kLaneSlot;
      address.offset += entry->second;
    }
  }
  return bytes;
}

}  // namespace

Executable BindKernel(const FusedKernel& kernel, bool jit) {
  Executable executable;
  std::vector<Stage> stages;
  std::vector<Loop> folds;
  int64_t lane_bytes = 0;
  const auto add_loop = [&](const Loop& loop, const Dims& tile) {
    stages.back().loops.emplace_back(loop, tile, jit, executable.scratch_bytes, folds);
  };

  stages.emplace_back();
  if (kernel.loops.size() == 1) {
    add_loop(kernel.loops[0], ChooseTile(kernel.loops[0]));
  } else {
    const int64_t rows = RowsPerTile(kernel);
    FusedKernel placed = kernel;
    lane_bytes = PlaceLocals(placed, rows);
    for (Loop& loop : placed.loops) {
      loop.may_stream = false;
      Dims tile = loop.dims;
      tile[0] = rows * (loop.dims[0] / kernel.rows);
      add_loop(loop, tile);
    }
  }
  // A fold may be long enough to need another.
  for (size_t i = 0; i < folds.size(); ++i) {
    const Loop fold = std::move(folds[i]);
    stages.emplace_back();
    add_loop(fold, ChooseTile(fold));
  }

  for (Stage& stage : stages) {
    double cost_ns = 0;
    for (const TiledLoop& loop : stage.loops) cost_ns += loop.cost_ns();
    stage.tiles = stage.loops[0].tiles();
    stage.lanes = scheduler::LanesFor(cost_ns);
    executable.cost_ns += cost_ns;
  }
  const int64_t lanes_at = executable.scratch_bytes;
  executable.scratch_bytes += stages[0].lanes * lane_bytes;
  executable.run = [stages = std::move(stages), lanes_at, lane_bytes](const Frame& frame,
                                                                      std::byte* scratch) {
    for (const Stage& stage : stages) {
      const auto run_tile = [&](int64_t tile, int lane) {
        const Places places{frame, scratch, scratch + lanes_at + lane * lane_bytes};
        for (const TiledLoop& loop : stage.loops) loop.Run(tile, places);
      };
      stage.tiles == 1 ? run_tile(0, 0)
                       : scheduler::ParallelFor(stage.tiles, stage.lanes, std::cref(run_tile));
    }
  };
  return executable;
}

}  // namespace lull::kernels::cpu
