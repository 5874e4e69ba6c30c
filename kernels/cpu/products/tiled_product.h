// A product cut into tiles. Each goes through the epilogue while it is in the cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/loops/tile_pass.h"
#include "kernels/cpu/products/method.h"
#include "kernels/cpu/products/pack.h"
#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

class TiledProduct {
 public:
  // Its own scratch memory starts at `scratch_bytes`, which it moves on. The tiles suit so many
  // workers, or by default as many as its cost is worth.
  TiledProduct(const Contraction& contraction, bool jit, int64_t& scratch_bytes,
               std::optional<int> workers = {});

  double cost_ns() const { return cost_ns_; }
  int64_t worker_bytes() const { return local_bytes_ + WholeLines(method_.worker_bytes); }

  // Parts may run in any order. Each is one share of one tile.
  int64_t parts() const { return tiles() * method_.shares; }
  void RunPart(int64_t part, const Places& places, Workspace::Contents& contents) const;
  // Once all the parts have run.
  void Finish(const Frame& frame, std::byte* scratch, std::byte* workers_scratch,
              int64_t stride) const;

  // Instead, one matrix with one share and no reduction may run a strip of whole rows at a time.
  int64_t strip_rows() const { return tile_.rows; }
  void RunStrip(int64_t strip, const Places& places, Workspace::Contents& contents) const;

 private:
  int64_t elements() const {
    return method_.dims.matrices * method_.dims.rows * method_.dims.columns;
  }
  int64_t tiles() const { return grid_.matrices * RoundUp(grid_.rows, band_) * grid_.columns; }

  Extents Cut(const FusedKernel& epilogue) const;
  bool IsWorthFetching(const View& operand) const;
  void BindEpilogue(const FusedKernel& epilogue, bool jit, int64_t& scratch_bytes);
  std::optional<Extents> PlaceOf(int64_t index) const;
  Matrix Within(std::byte* array, const SumTile& tile) const;
  SumTile TileAt(const Extents& at, const Places& places) const;
  void RunShare(const Extents& at, int64_t share, const Places& places,
                Workspace::Contents& contents) const;
  void RunEpilogue(const Extents& at, const Places& places) const;

  Method method_;
  View sums_;
  std::optional<Address> known_;
  Adder add_;
  double cost_ns_;
  int workers_;
  Extents tile_, grid_;
  int64_t band_;  // Rows of tiles.
  int64_t partial_sums_at_, local_bytes_ = 0;
  std::vector<View> streamed_;  // The large operands of the epilogue.
  std::vector<TiledLoop> loops_;
  std::vector<TilePass> folds_;
};

}  // namespace lull::kernels::cpu
