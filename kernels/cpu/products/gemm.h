// A matrix product on one thread, in blocks that suit the caches.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/cpu/products/matrix.h"
#include "kernels/cpu/products/method.h"
#include "kernels/cpu/products/multiplier.h"

namespace lull::kernels::cpu {

// c[m, n] = a[m, k] b[k, n], with no size 0. Each operand has a stride of 1, and c's rows are
// contiguous.
struct MatrixProduct {
  int64_t m, n, k;
  Matrix a, b, c;
  bool add = false;          // Onto c.
  bool is_b_cached = false;  // It has just been written, in rows that the cache holds well.
  // The rows of a or the columns of b after these, if they are likely to be multiplied next.
  int64_t next_rows = 0, next_columns = 0;
  // With one, what is packed of that operand may serve later parts too. It is at least 0, and must
  // differ wherever the same address has other values.
  std::optional<int64_t> a_version, b_version;
};

class Gemm {
 public:
  // For any part of that product, whose addresses are ignored.
  explicit Gemm(const MatrixProduct& whole) : Gemm(whole, CheapestWay(whole)) {}

  double ns_per_term() const { return multiplier_.ns_per_term(); }
  // The fewest terms for which a part is worth its own sums.
  int64_t least_share() const;
  TileWishes tiles() const;
  int64_t scratch_bytes() const;

  void operator()(const MatrixProduct& part, Workspace& workspace) const;

 private:
  struct Way {
    Form form;
    bool is_transposed;
  };

  struct Block {
    int64_t rows, columns, terms;
  };

  static Way CheapestWay(const MatrixProduct& whole);
  Gemm(const MatrixProduct& whole, Way way);

  void FetchNext(const MatrixProduct& part, const Block& end, const Block& size,
                 Lookahead& ahead) const;
  void MultiplyByBlocks(const MatrixProduct& part, Workspace& workspace) const;
  void MultiplyByDots(const MatrixProduct& part, Workspace& workspace) const;
  void MultiplyTransposed(const MatrixProduct& part, Workspace& workspace) const;

  bool is_transposed_;   // Whether it computes c's transpose.
  MatrixProduct whole_;  // As it is computed.
  Multiplier multiplier_;
  bool packs_a_, fetches_a_;
  int64_t block_terms_, block_columns_, b_bytes_ = 0, a_bytes_ = 0;
};

}  // namespace lull::kernels::cpu
