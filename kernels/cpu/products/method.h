// A way to compute a product, a tile of its sums at a time. Each is chosen by the shape alone, and
// gives the same bits however the tiles are cut.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "kernels/cpu/products/lookahead.h"
#include "kernels/cpu/products/matrix.h"
#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

// Along a stack of matrices, their rows and their columns.
struct Extents {
  int64_t matrices = 1, rows = 1, columns = 1;
};

// What suits a method's tiles.
struct TileWishes {
  Extents most;       // For the caches. A tile of several matrices has the whole of each.
  Extents multiples;  // For the micro-kernels.
  Extents overheads = {0, 0, 0};  // A tile takes as long as if it were larger by so much.
};

struct SumTile {
  Extents first, sizes;
  int64_t share;  // Of the terms.
  Matrix out;     // The rows of each matrix follow those of the last.
};

// A worker's scratch memory, for one run of a kernel. What has been packed there may serve its next
// tile too.
struct Workspace {
  struct Contents {
    const void* source = nullptr;
    std::array<int64_t, 3> part{};  // Whatever tells one part of that from another.
    bool operator==(const Contents&) const = default;
  };
  // Whether it has them already. If not, the caller must put them there.
  bool Claim(const Contents& wanted) { return std::exchange(contents, wanted) == wanted; }

  std::byte* data = nullptr;
  Contents contents;
  Lookahead ahead;
};

// Places arrays in a workspace, one after another.
struct WorkspaceLayout {
  int64_t Reserve(int64_t more) { return std::exchange(bytes, bytes + RoundUp(more, 64)); }

  int64_t bytes = 0;
};

struct Method {
  Extents dims;  // Of the result, which is dense.
  TileWishes tiles;
  // A long sum into few results is cut into so many shares, which are then added in their order.
  int64_t shares = 1;
  double cost_ns = 0;
  int64_t worker_bytes = 0;
  std::function<void(const Frame&, const SumTile&, Workspace&)> compute;
};

// Enough shares to give many cores some work, with at least so many terms in each.
int64_t SharesFor(int64_t tiles, int64_t terms, int64_t least);
// The tile with which so many workers finish soonest.
Extents CutTiles(const Extents& dims, const TileWishes& wishes, int workers, int64_t shares);

Method MethodFor(const MatmulKernel& kernel);
Method MethodFor(const ConvolutionKernel& kernel);

Method WithQuantizedWeights(const MatmulKernel& kernel);
// For many tiny matrices, with vectors across them.
std::optional<Method> AcrossTheBatch(const MatmulKernel& kernel);

}  // namespace lull::kernels::cpu
