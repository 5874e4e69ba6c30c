// Fused kernels: their loops as passes of tiles, spread over the threads.
#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/loops/byte_lanes.h"
#include "kernels/cpu/loops/tile_pass.h"
#include "kernels/cpu/loops/tiled_loop.h"
#include "kernels/cpu/loops/tiling.h"
#include "kernels/ir/loop_nest.h"
#include "kernels/memory/hash_map.h"

namespace lull::kernels::cpu {
namespace {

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
  std::vector<TiledLoop> loops;
  std::vector<LoopNest> folds;
  int64_t worker_bytes = 0;
  if (kernel.loops.size() == 1) {
    LoopNest loop = kernel.loops[0];
    ArrangeAxes(loop);
    TryByteLanes(loop);
    loops.emplace_back(loop, ChooseTile(loop), jit, executable.scratch_bytes, folds);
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
      loops.emplace_back(loop, tile, jit, executable.scratch_bytes, folds);
    }
  }
  TilePass pass(std::move(loops));
  std::vector<TilePass> later = FoldPasses(std::move(folds), jit, executable.scratch_bytes);
  executable.cost_ns = pass.cost_ns();
  for (const TilePass& fold : later) executable.cost_ns += fold.cost_ns();
  const int64_t workers_at = executable.scratch_bytes;
  executable.scratch_bytes += pass.workers() * worker_bytes;
  executable.run = [pass = std::move(pass), later = std::move(later), workers_at, worker_bytes](
                       const Frame& frame, std::byte* scratch) {
    pass.Run(frame, scratch, workers_at, worker_bytes);
    for (const TilePass& fold : later) fold.Run(frame, scratch);
  };
  return executable;
}

}  // namespace lull::kernels::cpu
