#include "kernels/cpu/products/method.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace lull::kernels::cpu {

int64_t SharesFor(int64_t tiles, int64_t terms, int64_t least) {
  constexpr int64_t kEnoughParts = 64;
  return static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::max<int64_t>(std::min(kEnoughParts / tiles, terms / least), 1)));
}

Extents CutTiles(const Extents& dims, const TileWishes& wishes, int workers, int64_t shares) {
  const auto& [most, multiples, overheads] = wishes;
  const auto piece = [](int64_t size, int64_t count, int64_t multiple) {
    return std::min(size, RoundUp(DivideRoundingUp(size, count), multiple));
  };
  const auto count_of = [](int64_t size, int64_t largest, int64_t multiple) {
    return size <= largest
               ? 1
               : DivideRoundingUp(size, std::max(largest - largest % multiple, multiple));
  };
  const int64_t down = count_of(dims.rows, most.rows, multiples.rows);
  const int64_t across = count_of(dims.columns, most.columns, multiples.columns);
  if (down * across == 1 && most.matrices > 1 && dims.matrices >= workers) {
    const int64_t count =
        RoundUp(count_of(dims.matrices, most.matrices, multiples.matrices), workers);
    return {piece(dims.matrices, count, multiples.matrices), dims.rows, dims.columns};
  }

  Extents best;
  double least = std::numeric_limits<double>::infinity();
  for (int64_t column_count = across; column_count < across + workers; ++column_count) {
    const int64_t columns = piece(dims.columns, column_count, multiples.columns);
    const int64_t others = dims.matrices * shares * DivideRoundingUp(dims.columns, columns);
    // The fewest rows of tiles, or as many as fill the workers' last round, or one round more.
    const int64_t rounds = DivideRoundingUp(others * down, workers);
    for (const int64_t row_count :
         {down, rounds * workers / others, (rounds + 1) * workers / others}) {
      const int64_t rows = piece(dims.rows, row_count, multiples.rows);
      const double time = static_cast<double>(DivideRoundingUp(
                              others * DivideRoundingUp(dims.rows, rows), workers)) *
                          static_cast<double>(rows + overheads.rows) *
                          static_cast<double>(columns + overheads.columns);
      if (time < least) std::tie(least, best) = std::pair(time, Extents{1, rows, columns});
    }
  }
  return best;
}

}  // namespace lull::kernels::cpu
