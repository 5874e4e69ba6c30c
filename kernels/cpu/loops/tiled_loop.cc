#include "kernels/cpu/loops/tiled_loop.h"

#include <algorithm>

#include "absl/container/fixed_array.h"
#include "kernels/cpu/bind.h"
#include "kernels/cpu/loops/byte_lanes.h"
#include "kernels/cpu/loops/tiling.h"
#include "kernels/ir/loop_nest.h"
#include "kernels/ir/vector_math.h"

namespace lull::kernels::cpu {
namespace {

constexpr double kInterpreterSlowdown = 3;

Dims WithTwoAxes(Dims dims, int64_t filler) {
  if (dims.size() == 1) dims.insert(dims.begin(), filler);
  return dims;
}

std::byte* Resolve(const Address& address, const Places& places) {
  if (address.slot >= 0 || address.slot == kIndexSlot) return StartOf(address, places.frame);
  return (address.slot == kWorkerSlot ? places.worker_scratch : places.scratch) + address.offset;
}

}  // namespace

TiledLoop::TiledLoop(const LoopNest& loop, const Dims& tile, bool jit, int64_t& scratch_bytes,
                     std::vector<LoopNest>& folds)
    : dims_(WithTwoAxes(loop.dims, 1)),
      tile_(WithTwoAxes(tile, 1)),
      strides_(dims_.size() * loop.operands.size()),
      tile_strides_(strides_.size()),
      accesses_(loop.accesses),
      code_(loop, jit),
      cost_ns_(NsPerElement(loop.code) * static_cast<double>(Product(loop.dims))) {
  if (code_.interpreted() && !HasByteLanes(loop.code)) cost_ns_ *= kInterpreterSlowdown;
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
  if (parts == 1 && lane == LaneOf(lane)) return;

  addresses_[operand] = {.slot = kScratchSlot, .offset = scratch_bytes};
  scratch_bytes += WholeLines(parts * size * SizeOf(lane));
  LoopNest& fold = folds.emplace_back();
  fold.dims = {parts, size};
  fold.operands = {{addresses_[operand], lane, {size, 1}},
                   {loop.operands[operand].address, LaneOf(lane), {0, 1}}};
  Apply(reduction.opcode, Load(fold.code, lane, 0), 1);
  Coalesce(fold);
}

void TiledLoop::Run(int64_t tile, const Places& places) const {
  const size_t count = addresses_.size();
  absl::FixedArray<std::byte*, 256> pointers(count);
  for (size_t i = 0; i < count; ++i) pointers[i] = Resolve(addresses_[i], places);
  if (tile == 0 && reductions_.empty()) return RunTile(pointers.data(), tile_);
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
  RunTile(pointers.data(), extents);
}

void TiledLoop::RunTile(std::byte** pointers, const Dims& extents) const {
  const Box tile{pointers, strides_.data(), extents};
  if (accesses_.empty()) return RunBlocks(tile, 0);
  ForEachCell(accesses_, addresses_.size(), tile, [this](const Box& cell) { RunBlocks(cell, 0); });
}

// Fills the tile's part of a reduction's result with the identity.
void TiledLoop::Start(const Reduction& reduction, std::byte* data, const Dims& extents,
                      size_t axis) const {
  const int64_t stride = StridesAlong(strides_, axis)[reduction.operand];
  const int64_t count = stride == 0 ? 1 : extents[axis];
  if (axis + 1 < extents.size()) {
    for (int64_t i = 0; i < count; ++i) Start(reduction, data + i * stride, extents, axis + 1);
    return;
  }
  const auto fill = [&]<class T>(T identity) {
    if (stride == sizeof(T)) return void(std::fill_n(reinterpret_cast<T*>(data), count, identity));
    for (int64_t i = 0; i < count; ++i) *reinterpret_cast<T*>(data + i * stride) = identity;
  };
  if (SizeOf(reduction.lane) == 1) return fill(static_cast<uint8_t>(reduction.identity));
  SizeOf(reduction.lane) == 4 ? fill(static_cast<uint32_t>(reduction.identity))
                              : fill(reduction.identity);
}

void TiledLoop::RunBlocks(const Box& box, size_t axis) const {
  const size_t count = addresses_.size();
  const int64_t* strides = box.strides + axis * count;
  if (axis + 2 == box.extents.size())
    return code_(
        {box.pointers, strides, strides + count, box.extents[axis], box.extents[axis + 1]});
  // A cell at an edge may have one row in each block.
  if (axis + 3 == box.extents.size() && box.extents[axis + 1] == 1)
    return code_(
        {box.pointers, strides, strides + 2 * count, box.extents[axis], box.extents[axis + 2]});
  absl::FixedArray<std::byte*, 256> inner(count);
  for (int64_t at = 0; at < box.extents[axis]; ++at) {
    for (size_t i = 0; i < count; ++i) inner[i] = box.pointers[i] + at * strides[i];
    RunBlocks({inner.data(), box.strides, box.extents}, axis + 1);
  }
}

}  // namespace lull::kernels::cpu
