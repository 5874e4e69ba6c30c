// Random draws. An element depends on its index alone, so threads change no value.
#include "kernels/cpu/ops/random.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/loops/block_code.h"
#include "kernels/cpu/loops/tiled_loop.h"
#include "kernels/cpu/ops/draws.h"
#include "kernels/cpu/ranges.h"
#include "kernels/ir/draws.h"
#include "kernels/ir/vector_math.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {
namespace {

// The blocks that are drawn at once, into the L1 cache.
constexpr int64_t kRunBlocks = 256;
constexpr int64_t kBlockBytes = 16;

// Elements [first, first + count) of a draw.
struct Stretch {
  uint64_t seed, draw;
  int64_t first, count;
};

Stretch StretchOf(const RandomKernel& kernel, const Frame& frame, int64_t begin, int64_t end) {
  return {*Elements<uint64_t>(kernel.seed, frame), frame.arguments[kernel.draw_argument],
          kernel.first + begin, end - begin};
}

// Uniform numbers, which transform(values, count) may then change in place.
void Fill(const Stretch& stretch, DType dtype, std::byte* out, const auto& transform) {
  const int64_t bytes = SizeOf(dtype), per_block = kBlockBytes / bytes;
  alignas(64) std::array<std::byte, kRunBlocks * kBlockBytes> values;
  for (int64_t at = -(stretch.first % per_block); at < stretch.count;
       at += kRunBlocks * per_block) {
    const int64_t end = std::min(stretch.count - at, kRunBlocks * per_block);
    const int64_t blocks = RoundUp(DivideRoundingUp(end, per_block), kBlockMultiple);
    DrawUniform({stretch.seed, stretch.draw,
                 static_cast<uint64_t>((stretch.first + at) / per_block), blocks},
                dtype, values.data());
    transform(values.data(), end);
    const int64_t skipped = std::max<int64_t>(-at, 0);
    std::memcpy(out + (at + skipped) * bytes, values.data() + skipped * bytes,
                (end - skipped) * bytes);
  }
}

void AsTheyAre(std::byte* /*values*/, int64_t /*count*/) {}

// Writes elements [begin, end) of a draw of floats.
struct FloatDraw {
  std::function<void(const Frame&, int64_t begin, int64_t end, std::byte* out)> write;
  double ns_each;
};

FloatDraw Transformed(const RandomKernel& kernel, double ns_per_byte, const auto& transform) {
  return {[=](const Frame& frame, int64_t begin, int64_t end, std::byte* out) {
            Fill(StretchOf(kernel, frame, begin, end), kernel.dtype, out, transform);
          },
          ns_per_byte * static_cast<double>(SizeOf(kernel.dtype))};
}

// NormalPair over two arrays, in place.
LoopNest BoxMuller(DType dtype) {
  LoopNest loop{.dims = {kRunBlocks},
                .operands = {{{0}, dtype, {1}}, {{1}, dtype, {1}}},
                .may_stream = false};
  const Vector first = Load(loop.code, dtype, 0), second = Load(loop.code, dtype, 1);
  const auto [even, odd] = NormalPair(first, second);
  Store(even, dtype, 0);
  Store(odd, dtype, 1);
  return loop;
}

FloatDraw DrawFloats(const RandomKernel& kernel, bool jit) {
  if (kernel.distribution == Distribution::kUniform) return Transformed(kernel, 0.08, &AsTheyAre);
  const int64_t bytes = SizeOf(kernel.dtype);
  return Transformed(
      kernel, 0.2,
      [bytes, copy = BlockCopierFor(bytes), code = BlockCode(BoxMuller(kernel.dtype), jit)](
          std::byte* values, int64_t count) {
        alignas(64) std::array<std::byte, kRunBlocks * kBlockBytes> halves;
        const int64_t pairs = DivideRoundingUp(count, 2);
        const Plane together{values, bytes, 2 * bytes},
            apart{halves.data(), std::ssize(halves) / 2, bytes};
        copy(apart, together, 2, pairs);
        std::array pointers = {apart.data, apart.data + apart.row_stride};
        const std::array strides = {bytes, bytes};
        code({pointers.data(), strides.data(), strides.data(), 1, pairs});
        copy(together, apart, 2, pairs);
      });
}

// Calls use(i, a number below limit + i * step) for each element in turn.
void ForEachInteger(const Stretch& stretch, int64_t limit, int64_t step, const auto& use) {
  std::array<int64_t, kRunBlocks> values;
  for (int64_t at = 0; at < stretch.count; at += kRunBlocks) {
    const int64_t count = std::min(kRunBlocks, stretch.count - at);
    DrawBelow({stretch.seed, stretch.draw, static_cast<uint64_t>(stretch.first + at),
               RoundUp(count, kBlockMultiple)},
              limit + at * step, step, values.data());
    for (int64_t i = 0; i < count; ++i) use(at + i, values[i]);
  }
}

Executable DrawIntegers(const RandomKernel& kernel) {
  return OverRanges(kernel.count, 2, [kernel](const Frame& frame, int64_t begin, int64_t end) {
    ForEachInteger(StretchOf(kernel, frame, begin, end), *Elements<int64_t>(kernel.limit, frame), 0,
                   [out = Elements<int64_t>(kernel.out, frame) + begin](int64_t i, int64_t value) {
                     out[i] = value;
                   });
  });
}

// Fisher and Yates's shuffle. The threads first leave each element's choice in its place.
Executable Permute(const RandomKernel& kernel) {
  Executable choose =
      OverRanges(kernel.count, 2, [kernel](const Frame& frame, int64_t begin, int64_t end) {
        ForEachInteger(StretchOf(kernel, frame, begin, end), begin + 1, 1,
                       [out = Elements<int64_t>(kernel.out, frame) + begin](
                           int64_t i, int64_t value) { out[i] = value; });
      });
  const auto run = [kernel, draw = std::move(choose.run)](const Frame& frame, std::byte* scratch) {
    draw(frame, scratch);
    auto* const out = Elements<int64_t>(kernel.out, frame);
    for (int64_t i = 0, count = kernel.count; i < count; ++i) {
      const int64_t choice = out[i];
      out[i] = out[choice];
      out[choice] = i;
    }
  };
  return {run, 2 * choose.cost_ns};
}

}  // namespace

void FillUniform(uint64_t seed, uint64_t draw, int64_t first, int64_t count, std::byte* out) {
  Fill({seed, draw, first, count}, f32, out, AsTheyAre);
}

Executable BindKernel(const RandomKernel& kernel, bool jit) {
  if (kernel.distribution == Distribution::kInteger) return DrawIntegers(kernel);
  if (kernel.distribution == Distribution::kPermutation) return Permute(kernel);
  const FloatDraw draw = DrawFloats(kernel, jit);
  return OverRanges(
      kernel.count, draw.ns_each, [=](const Frame& frame, int64_t begin, int64_t end) {
        draw.write(frame, begin, end, kernel.out.In(frame) + begin * SizeOf(kernel.dtype));
      });
}

Executable BindKernel(const DrawnLoopKernel& kernel, bool jit) {
  constexpr int64_t kTile = 4096;
  LoopNest nest = kernel.loop;
  nest.may_stream = false;
  for (View& operand : nest.operands) {
    if (operand.address == kernel.draw.out) operand.address = {kWorkerSlot};
  }
  int64_t no_scratch = 0;
  std::vector<LoopNest> no_folds;
  const TiledLoop loop(nest, {kTile}, jit, no_scratch, no_folds);
  const FloatDraw draw = DrawFloats(kernel.draw, jit);
  const int64_t count = kernel.draw.count, bytes = kTile * SizeOf(kernel.draw.dtype);
  const double cost_ns = loop.cost_ns() + draw.ns_each * static_cast<double>(count);
  const int workers = scheduler::WorkersFor(cost_ns);
  const auto run = [=](const Frame& frame, std::byte* scratch) {
    const auto run_tile = [&](int64_t tile, int worker) {
      draw.write(frame, tile * kTile, std::min((tile + 1) * kTile, count),
                 scratch + worker * bytes);
      loop.Run(tile, {frame, nullptr, scratch + worker * bytes});
    };
    scheduler::ParallelFor(loop.tiles(), workers, std::cref(run_tile));
  };
  return {run, cost_ns, workers * bytes};
}

}  // namespace lull::kernels::cpu
