// A loop's body as one kernel. Generated code runs it with an iteration for each row of a block.
#include <algorithm>
#include <functional>

#include "absl/container/fixed_array.h"
#include "kernels/cpu/bind.h"
#include "kernels/cpu/loops/block_code.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {
namespace {

// Enough vectors to hide the latency of each, and few enough for the states to stay in the L1
// cache.
constexpr int64_t kTileColumns = 512;
constexpr double kNsPerInstruction = 0.02;

}  // namespace

Executable BindKernel(const IteratedKernel& kernel, bool jit) {
  std::vector<int64_t> row_strides;
  std::vector<int64_t> column_strides;
  for (const View& operand : kernel.loop.operands) {
    row_strides.push_back(kernel.steps[row_strides.size()] * SizeOf(operand.dtype));
    column_strides.push_back(operand.strides[0] * SizeOf(operand.dtype));
  }
  const int64_t size = kernel.loop.dims[0];
  const double cost_ns =
      kNsPerInstruction * static_cast<double>(size * std::ssize(kernel.loop.code));
  const auto run = [=, code = BlockCode(kernel.loop, jit)](const Frame& frame, std::byte*) {
    const auto count = static_cast<int64_t>(frame.arguments[kernel.count_argument]);
    // The interpreter would take several rows at once.
    const int64_t rows = code.interpreted() ? 1 : count;
    const auto run_tile = [&](int64_t tile, int) {
      const int64_t first = tile * kTileColumns;
      absl::FixedArray<std::byte*, 256> pointers(row_strides.size());
      for (int64_t row = 0; row < count; row += rows) {
        for (size_t i = 0; i < pointers.size(); ++i) {
          pointers[i] = StartOf(kernel.loop.operands[i].address, frame) +
                        first * column_strides[i] + row * row_strides[i];
        }
        code({pointers.data(), row_strides.data(), column_strides.data(), rows,
              std::min(kTileColumns, size - first)});
      }
    };
    const int64_t tiles = DivideRoundingUp(size, kTileColumns);
    scheduler::ParallelFor(
        tiles, tiles > 1 ? scheduler::WorkersFor(cost_ns * static_cast<double>(count)) : 1,
        std::cref(run_tile));
  };
  return {run, cost_ns};
}

}  // namespace lull::kernels::cpu
