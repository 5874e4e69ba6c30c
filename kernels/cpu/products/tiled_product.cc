#include "kernels/cpu/products/tiled_product.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>
#include <variant>

#include "kernels/cpu/bind.h"
#include "kernels/ir/contraction.h"
#include "kernels/ir/loop_nest.h"
#include "kernels/memory/hash_map.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {
namespace {

// A reduction's bits depend on its tiles, so those are cut as if for so many workers.
constexpr int kNominalWorkers = 16;
// An array of more elements is unlikely to be in the cache, and a tile of more would not stay
// there.
constexpr int64_t kCachedElements = 32 << 10;

}  // namespace

TiledProduct::TiledProduct(const Contraction& contraction, bool jit, int64_t& scratch_bytes,
                           std::optional<int> workers)
    : method_(
          std::visit([](const auto& product) { return MethodFor(product); }, contraction.product)),
      sums_(SumsOf(contraction)),
      known_(contraction.known_sums),
      add_(AdderFor(sums_.dtype)) {
  const FusedKernel& epilogue = contraction.epilogue;
  const auto [matrices, m, n] = method_.dims;
  cost_ns_ = method_.cost_ns;
  for (const LoopNest& loop : epilogue.loops)
    cost_ns_ += NsPerElement(loop.code) * static_cast<double>(Product(loop.dims));
  workers_ = workers.value_or(scheduler::WorkersFor(cost_ns_));
  tile_ = Cut(epilogue);
  grid_ = {DivideRoundingUp(matrices, tile_.matrices), DivideRoundingUp(m, tile_.rows),
           DivideRoundingUp(n, tile_.columns)};
  // A worker that has rows of its own packs all the columns, and finds the rows in its cache.
  const bool by_bands = grid_.matrices * method_.shares == 1 && m >= 256 * int64_t{workers_};
  band_ = by_bands ? DivideRoundingUp(grid_.rows, workers_) : grid_.rows;
  partial_sums_at_ = scratch_bytes;
  if (method_.shares > 1)
    scratch_bytes += WholeLines(method_.shares * matrices * m * n * SizeOf(sums_.dtype));
  BindEpilogue(epilogue, jit, scratch_bytes);
}

void TiledProduct::RunPart(int64_t part, const Places& places,
                           Workspace::Contents& contents) const {
  const int64_t share = part == 0 ? 0 : part / tiles();
  if (const std::optional<Extents> at = PlaceOf(part - share * tiles()))
    RunShare(*at, share, places, contents);
}

void TiledProduct::RunStrip(int64_t strip, const Places& places,
                            Workspace::Contents& contents) const {
  for (int64_t column = 0; column < grid_.columns; ++column)
    RunShare({0, strip, column}, 0, places, contents);
}

void TiledProduct::RunShare(const Extents& at, int64_t share, const Places& places,
                            Workspace::Contents& contents) const {
  SumTile tile = TileAt(at, places);
  const Matrix out = tile.out;
  if (const std::byte* known = known_ ? known_->In(places.frame) : nullptr) {
    if (share > 0) return;
    Copy(out, Within(const_cast<std::byte*>(known), tile), tile.sizes.matrices * tile.sizes.rows,
         tile.sizes.columns);
    return RunEpilogue(at, places);
  }
  tile.share = share;
  if (method_.shares > 1)
    tile.out =
        Within(places.scratch + partial_sums_at_ + share * elements() * SizeOf(sums_.dtype), tile);
  Workspace workspace{places.worker_scratch + local_bytes_, contents};
  for (int slot = Lookahead::kEpilogue; const View& array : streamed_) {
    const Matrix whole{array.address.In(places.frame), array.dtype, array.strides[0]};
    workspace.ahead.Set(
        slot++,
        whole.At(tile.first.matrices * method_.dims.rows + tile.first.rows, tile.first.columns),
        tile.sizes.matrices * tile.sizes.rows, tile.sizes.columns);
  }
  method_.compute(places.frame, tile, workspace);
  contents = workspace.contents;
  if (method_.shares == 1) RunEpilogue(at, places);
}

void TiledProduct::Finish(const Frame& frame, std::byte* scratch, std::byte* workers_scratch,
                          int64_t stride) const {
  if (method_.shares > 1 && (!known_ || known_->In(frame) == nullptr)) {
    const auto add_shares = [&](int64_t index, int worker) {
      const Places places{frame, scratch, workers_scratch + worker * stride};
      const std::optional<Extents> at = PlaceOf(index);
      if (!at) return;
      const SumTile tile = TileAt(*at, places);
      add_(tile.out, Within(scratch + partial_sums_at_, tile), elements(), method_.shares,
           tile.sizes.matrices * tile.sizes.rows, tile.sizes.columns);
      RunEpilogue(*at, places);
    };
    const double ns =
        cost_ns_ - method_.cost_ns + 0.1 * static_cast<double>(elements() * method_.shares);
    scheduler::ParallelFor(tiles(), std::min(workers_, scheduler::WorkersFor(ns)),
                           std::cref(add_shares));
  }
  for (const TilePass& fold : folds_) fold.Run(frame, scratch);
}

Extents TiledProduct::Cut(const FusedKernel& epilogue) const {
  TileWishes wishes = method_.tiles;
  if (std::ranges::none_of(epilogue.loops, Reduces))
    return CutTiles(method_.dims, wishes, workers_, method_.shares);
  const int64_t n = method_.dims.columns;
  if (epilogue.loops.size() > 1) {
    wishes.most.rows =
        std::max(wishes.most.rows * std::min(wishes.most.columns, n) / n, wishes.multiples.rows);
    wishes.most.columns = wishes.multiples.columns = n;
  }
  wishes.most.rows = std::min(wishes.most.rows, kMaxBlockRows);
  wishes.most.matrices =
      std::clamp<int64_t>(kMaxBlockRows / method_.dims.rows, 1, wishes.most.matrices);
  // Each should have 50 us of work, and two pay from 12 us on.
  const double most_workers =
      std::clamp<double>(cost_ns_ / 50'000, cost_ns_ < 12'000 ? 1 : 2, kNominalWorkers);
  // Fewer, if so many tiles would repeat much of their work.
  const auto cut = [&](int workers) {
    return CutTiles(method_.dims, wishes, workers, method_.shares);
  };
  const auto waste = [&](const Extents& tile) {
    return (1 + static_cast<double>(wishes.overheads.rows) / static_cast<double>(tile.rows)) *
           (1 + static_cast<double>(wishes.overheads.columns) / static_cast<double>(tile.columns));
  };
  auto workers = static_cast<int>(std::bit_floor(static_cast<unsigned>(most_workers)));
  while (workers > 2 && waste(cut(workers)) > 1.1 * waste(cut(2))) workers /= 2;
  return cut(workers);
}

bool TiledProduct::IsWorthFetching(const View& operand) const {
  return operand.address.slot >= 0 && operand.strides[0] != 0 && operand.strides[1] == 1 &&
         operand != sums_ && method_.shares == 1 && elements() >= kCachedElements &&
         tile_.matrices * tile_.rows * tile_.columns <= kCachedElements &&
         streamed_.size() < Lookahead::kSlots - Lookahead::kEpilogue;
}

// Gives the loops the product's three axes, and moves the local slots into a worker's memory.
void TiledProduct::BindEpilogue(const FusedKernel& epilogue, bool jit, int64_t& scratch_bytes) {
  HashMap<int32_t, int64_t> offsets;
  std::vector<LoopNest> folds;
  for (LoopNest loop : epilogue.loops) {
    const bool has_columns = loop.dims.size() == 2;
    loop.may_stream = false;
    loop.dims = {method_.dims.matrices, method_.dims.rows, method_.dims.columns};
    Dims tile = {tile_.matrices, tile_.rows, tile_.columns};
    loop.dims.resize(has_columns ? 3 : 2);
    tile.resize(loop.dims.size());
    for (View& operand : loop.operands) {
      const bool is_local = std::ranges::count(epilogue.local_slots, operand.address.slot) > 0;
      if (!is_local && has_columns && IsWorthFetching(operand)) streamed_.push_back(operand);
      if (is_local && has_columns && operand.strides[1] != 0) operand.strides[0] = tile_.columns;
      operand.strides.insert(operand.strides.begin(),
                             operand.strides[0] * (is_local ? tile_.rows : method_.dims.rows));
      if (!is_local) continue;
      const auto [entry, is_new] = offsets.try_emplace(operand.address.slot, local_bytes_);
      if (is_new)
        local_bytes_ += WholeLines(tile_.matrices * operand.strides[0] * SizeOf(operand.dtype));
      operand.address = {.slot = kWorkerSlot, .offset = entry->second};
    }
    loops_.emplace_back(loop, tile, jit, scratch_bytes, folds);
  }
  if (const auto local = offsets.find(sums_.address.slot); local != offsets.end())
    sums_.address = {.slot = kWorkerSlot, .offset = local->second};
  folds_ = FoldPasses(std::move(folds), jit, scratch_bytes);
}

// Tiles run down a band of rows, then across it, so that neighbours share their packed columns.
std::optional<Extents> TiledProduct::PlaceOf(int64_t index) const {
  if (index == 0) return Extents{0, 0, 0};
  const int64_t strip = index / band_, band = strip / grid_.columns,
                bands = DivideRoundingUp(grid_.rows, band_);
  const Extents at{band / bands, band % bands * band_ + index % band_, strip % grid_.columns};
  return at.rows < grid_.rows ? std::optional(at) : std::nullopt;
}

// Its part of a dense array of sums.
Matrix TiledProduct::Within(std::byte* array, const SumTile& tile) const {
  return Matrix{array, sums_.dtype, method_.dims.columns}.At(
      tile.first.matrices * method_.dims.rows + tile.first.rows, tile.first.columns);
}

SumTile TiledProduct::TileAt(const Extents& at, const Places& places) const {
  const Extents& dims = method_.dims;
  const Extents first{at.matrices * tile_.matrices, at.rows * tile_.rows,
                      at.columns * tile_.columns};
  SumTile tile{first,
               {std::min(tile_.matrices, dims.matrices - first.matrices),
                std::min(tile_.rows, dims.rows - first.rows),
                std::min(tile_.columns, dims.columns - first.columns)}};
  tile.out = sums_.address.slot == kWorkerSlot
                 ? Matrix{places.worker_scratch + sums_.address.offset, sums_.dtype, tile_.columns}
                 : Within(sums_.address.In(places.frame), tile);
  return tile;
}

void TiledProduct::RunEpilogue(const Extents& at, const Places& places) const {
  for (const TiledLoop& loop : loops_)
    loop.Run((at.matrices * grid_.rows + at.rows) * grid_.columns + at.columns, places);
}

}  // namespace lull::kernels::cpu
