#include "kernels/cpu/loops/tiled_loop.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "absl/container/fixed_array.h"
#include "kernels/cpu/bind.h"
#include "kernels/ir/loop_nest.h"

namespace lull::kernels::cpu {
namespace {

// Long enough to hide the cost of starting a tile, and short enough to balance the threads.
constexpr double kTileNs = 4000;
// A reduction's partial results take at most the inverse of this share of its input.
constexpr int64_t kMinReducedRows = 32;
// Keeps a tile's column totals in the L1 cache.
constexpr int64_t kMaxTotalColumns = 1024;
// Keeps the cache lines of a transposed operand from one row to the next.
constexpr int64_t kMaxStridedColumns = 64;
constexpr double kInterpreterSlowdown = 3;

// With generated code, and operands in the L2 cache.
double NsPerElement(const VectorCode& code) {
  double ns = 0;
  for (const VectorInstruction& instruction : code) {
    switch (instruction.opcode) {
      case Opcode::kConstant: break;
      case Opcode::kCall: ns += 3; break;
      case Opcode::kDivide:
      case Opcode::kSqrt: ns += 0.25; break;
      case Opcode::kLoad:
      case Opcode::kStore: ns += 0.06; break;
      default: ns += 0.015;
    }
  }
  return ns;
}

Dims WithTwoAxes(Dims dims, int64_t filler) {
  if (dims.size() == 1) dims.insert(dims.begin(), filler);
  return dims;
}

std::byte* Resolve(const Address& address, const Places& places) {
  if (address.slot >= 0) return address.In(places.frame);
  return (address.slot == kWorkerSlot ? places.worker_scratch : places.scratch) + address.offset;
}

}  // namespace

Dims ChooseTile(const LoopNest& loop) {
  const size_t inner = loop.dims.size() - 1;
  int64_t budget = std::bit_ceil(static_cast<uint64_t>(kTileNs / NsPerElement(loop.code)) | 64);
  int64_t columns = std::min(loop.dims[inner], budget);
  if (ReducesAlong(loop, inner)) columns = std::min(columns, kMaxBlockColumns);
  for (size_t axis = 0; axis < inner; ++axis) {
    if (ReducesAlong(loop, axis)) columns = std::min(columns, kMaxTotalColumns);
  }
  for (const View& operand : loop.operands) {
    if (inner > 0 && std::abs(operand.strides[inner]) > 1) {
      columns = std::min(columns, kMaxStridedColumns);
    }
  }

  Dims tile(loop.dims.size(), columns);
  int64_t reduced_rows = 1;
  for (size_t axis = inner; axis-- > 0;) {
    budget = std::max<int64_t>(budget / tile[axis + 1], 1);
    tile[axis] = std::min(loop.dims[axis], budget);
    if (ReducesAlong(loop, axis)) {
      tile[axis] = std::min({loop.dims[axis], std::max(budget, kMinReducedRows / reduced_rows),
                             kMaxBlockRows / reduced_rows});
      reduced_rows *= tile[axis];
    }
  }
  return tile;
}

TiledLoop::TiledLoop(const LoopNest& loop, const Dims& tile, bool jit, int64_t& scratch_bytes,
                     std::vector<LoopNest>& folds)
    : dims_(WithTwoAxes(loop.dims, 1)),
      tile_(WithTwoAxes(tile, 1)),
      strides_(dims_.size() * loop.operands.size()),
      tile_strides_(strides_.size()),
      code_(loop, jit),
      cost_ns_(NsPerElement(loop.code) * static_cast<double>(Product(loop.dims))) {
  if (code_.interpreted()) cost_ns_ *= kInterpreterSlowdown;
  addresses_.reserve(loop.operands.size());
  for (const View& operand : loop.operands) addresses_.push_back(operand.address);
  for (size_t axis = 0; axis < dims_.size(); ++axis) {
    grid_.push_back(DivideRoundingUp(dims_[axis], tile_[axis]));
    for (size_t i = 0; i < addresses_.size(); ++i) {
      const View& operand = loop.operands[i];
      const int64_t stride = WithTwoAxes(operand.strides, 0)[axis] * SizeOf(operand.dtype);
      StridesAlong(strides_, axis)[i] = stride;
      // A worker's memory holds the current tile alone.
      if (operand.address.slot != kWorkerSlot)
        StridesAlong(tile_strides_, axis)[i] = stride * tile_[axis];
    }
  }
  for (const VectorInstruction& instruction : loop.code) {
    if (!IsReduction(instruction.opcode)) continue;
    reductions_.push_back({instruction.immediate, instruction.lane,
                           IdentityOf(instruction.opcode, instruction.lane)});
    SplitReduction(loop, instruction, scratch_bytes, folds);
  }
}

void TiledLoop::SplitReduction(const LoopNest& loop, const VectorInstruction& reduction,
                               int64_t& scratch_bytes, std::vector<LoopNest>& folds) {
  const size_t operand = reduction.immediate;
  const DType lane = reduction.lane;
  int64_t size = 1;
  for (size_t axis = 0; axis < dims_.size(); ++axis) {
    if (StridesAlong(strides_, axis)[operand] != 0) size *= dims_[axis];
  }
  int64_t parts = 1;
  for (size_t axis = 0; axis < dims_.size(); ++axis) {
    if (StridesAlong(strides_, axis)[operand] != 0) continue;
    StridesAlong(tile_strides_, axis)[operand] = parts * size * SizeOf(lane);
    parts *= grid_[axis];
  }
  if (parts == 1) return;

  addresses_[operand] = {.slot = kScratchSlot, .offset = scratch_bytes};
  scratch_bytes += WholeLines(parts * size * SizeOf(lane));
  LoopNest& fold = folds.emplace_back();
  fold.dims = {parts, size};
  fold.operands = {{addresses_[operand], lane, {size, 1}},
                   {loop.operands[operand].address, lane, {0, 1}}};
  Apply(reduction.opcode, Append(fold.code, {.opcode = Opcode::kLoad, .lane = lane}), 1);
  Coalesce(fold);
}

void TiledLoop::Run(int64_t tile, const Places& places) const {
  const size_t count = addresses_.size();
  absl::FixedArray<std::byte*, 256> pointers(count);
  for (size_t i = 0; i < count; ++i) pointers[i] = Resolve(addresses_[i], places);
  if (tile == 0 && reductions_.empty()) return RunBlocks(pointers.data(), tile_, 0);
  Dims extents = tile_;
  for (size_t axis = dims_.size(); tile > 0 && axis-- > 0; tile /= grid_[axis]) {
    const int64_t at = tile % grid_[axis];
    extents[axis] = std::min(tile_[axis], dims_[axis] - at * tile_[axis]);
    const int64_t* strides = StridesAlong(tile_strides_, axis);
    for (size_t i = 0; i < count; ++i) pointers[i] += at * strides[i];
  }
  for (const Reduction& reduction : reductions_) {
    Start(reduction, pointers[reduction.operand], extents, 0);
  }
  RunBlocks(pointers.data(), extents, 0);
}

// Fills the tile's part of a reduction's result with the identity.
void TiledLoop::Start(const Reduction& reduction, std::byte* data, const Dims& extents,
                      size_t axis) const {
  const int64_t stride = StridesAlong(strides_, axis)[reduction.operand];
  const int64_t count = stride == 0 ? 1 : extents[axis];
  if (axis + 1 < extents.size()) {
    for (int64_t i = 0; i < count; ++i) Start(reduction, data + i * stride, extents, axis + 1);
  } else if (SizeOf(reduction.lane) == 4) {
    std::fill_n(reinterpret_cast<uint32_t*>(data), count, reduction.identity);
  } else {
    std::fill_n(reinterpret_cast<uint64_t*>(data), count, reduction.identity);
  }
}

void TiledLoop::RunBlocks(std::byte** pointers, const Dims& extents, size_t axis) const {
  const int64_t* strides = StridesAlong(strides_, axis);
  if (axis + 2 == extents.size()) {
    code_({pointers, strides, StridesAlong(strides_, axis + 1), extents[axis], extents[axis + 1]});
    return;
  }
  absl::FixedArray<std::byte*, 32> inner(addresses_.size());
  for (int64_t at = 0; at < extents[axis]; ++at) {
    for (size_t i = 0; i < inner.size(); ++i) inner[i] = pointers[i] + at * strides[i];
    RunBlocks(inner.data(), extents, axis + 1);
  }
}

}  // namespace lull::kernels::cpu
