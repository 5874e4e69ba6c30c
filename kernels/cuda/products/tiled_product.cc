// A block computes a tile of 64 by 64, and each of its threads 4 by 4 of that. A long sum is shared
// among blocks, whose parts a second kernel adds in order.
#include "kernels/cuda/products/tiled_product.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/arrays.h"

namespace lull::kernels::cuda {
namespace {

constexpr int64_t kTile = 64;
// Two for each processor of a large GPU. It is the same for all, and so are the results.
constexpr int64_t kEnoughBlocks = 256;
// A part has enough terms to pay for storing it, and at most 256 runs of 256, which bounds its
// rounding error.
constexpr int64_t kMinTerms = 1024, kMaxTerms = 1 << 16;

constexpr std::string_view kMatrixText = R"(
template <class T> struct Strided {
  T* data;
  i64 down, across;
  INLINE Lane operator()(i64 row, i64 column) const { return Widen(data[row * down + column * across]); }
  INLINE void Store(i64 row, i64 column, Lane value) const {
    data[row * down + column * across] = Narrow<T>(kAdds ? Add((*this)(row, column), value) : value);
  }
};
template <class T, int kRank>
INLINE Strided<T> MatrixAt(T* data, i64 product, Numbers<kRank> batch, Numbers<kRank + 2> strides) {
  return {data + OffsetOf(product, batch, Numbers<kRank>{strides.values}), strides[kRank], strides[kRank + 1]};
}
)";

constexpr std::string_view kPlaceText = R"(
const i64 across = (n + kTile - 1) / kTile, tiles = (m + kTile - 1) / kTile * across;
const i64 tile = blockIdx.x % tiles, product = blockIdx.x / tiles % products;
const i64 part = blockIdx.x / tiles / products;
)";

constexpr std::string_view kTileText = R"(
constexpr int kSide = 16, kEach = kTile / kSide, kRun = 256;
__shared__ Lane lefts[kSide][kTile + 1], rights[kSide][kTile + 1];
const int x = threadIdx.x % kSide, y = threadIdx.x / kSide;
const i64 top = tile / across * kTile, side = tile % across * kTile, end = Min((part + 1) * share, k);
Lane totals[kEach][kEach] = {};
for (i64 run = part * share; run < end; run += kRun) {
  Lane sums[kEach][kEach] = {};
  for (i64 at = run; at < Min(run + kRun, end); at += kSide) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const i64 row = top + i * kSide + y, column = side + i * kSide + x;
      lefts[x][i * kSide + y] = row < m && at + x < end ? left(row, at + x) : Lane(0);
      rights[y][i * kSide + x] = column < n && at + y < end ? right(at + y, column) : Lane(0);
    }
    __syncthreads();
    for (int term = 0; term < kSide; ++term) {
#pragma unroll
      for (int i = 0; i < kEach * kEach; ++i) {
        Lane& sum = sums[i / kEach][i % kEach];
        sum = MultiplyAdd(lefts[term][i / kEach * kSide + y], rights[term][i % kEach * kSide + x], sum);
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < kEach * kEach; ++i) {
    totals[i / kEach][i % kEach] = Add(totals[i / kEach][i % kEach], sums[i / kEach][i % kEach]);
  }
}
const Strided<Out> result = MatrixAt(to + part * products * m * n, product, batch, to_strides);
#pragma unroll
for (int i = 0; i < kEach * kEach; ++i) {
  const i64 row = top + i / kEach * kSide + y, column = side + i % kEach * kSide + x;
  if (row < m && column < n) result.Store(row, column, totals[i / kEach][i % kEach]);
})";

KernelText& DeclareResult(const TiledProduct& product, KernelText& text) {
  return text.Type("Lane", StoredName(LaneOf(product.out.dtype)))
      .Type("Out", StoredName(product.out.dtype))
      .Constant("kAdds", product.add ? 1 : 0)
      .Define(kMatrixText)
      .Pointer("Out", "to", product.out.address)
      .Numbers("to_strides", product.out.strides)
      .Numbers("batch", product.batch)
      .Number("products", Product(product.batch))
      .Number("m", product.m)
      .Number("n", product.n);
}

Generated AddParts(const TiledProduct& product, const Address& from, int64_t parts) {
  KernelText text("add_parts");
  return DeclareResult(product, text)
      .Pointer("const Lane", "from", from)
      .Number("parts", parts)
      .Finish(Product(product.batch) * product.m * product.n, R"(
const i64 count = products * m * n;
if (thread >= count) return;
Lane total = 0;
for (i64 run = 0; run < parts; run += 256) {
  Lane sum = 0;
  for (i64 part = run; part < Min(run + 256, parts); ++part) sum = Add(sum, from[part * count + thread]);
  total = Add(total, sum);
}
MatrixAt(to, thread / (m * n), batch, to_strides).Store(thread / n % m, thread % n, total);)");
}

}  // namespace

void LowerTiledProduct(const TiledProduct& product, KernelText text, std::string_view operands,
                       Lowering& out) {
  const int64_t tiles = Product(product.batch) * DivideRoundingUp(product.m, kTile) *
                        DivideRoundingUp(product.n, kTile);
  const int64_t parts = std::max(DivideRoundingUp(product.k, kMaxTerms),
                                 std::min(kEnoughBlocks / tiles, product.k / kMinTerms));
  TiledProduct first = product;
  if (parts > 1) {
    const Dims dims = Joined(product.batch, {product.m, product.n});
    const DType lane = LaneOf(product.out.dtype);
    first.out = {out.Scratch(parts * Product(dims) * SizeOf(lane)), lane, DenseStrides(dims)};
    first.add = false;
  }
  out.launches.emplace_back(
      DeclareResult(first, text)
          .Constant("kTile", kTile)
          .Number("k", product.k)
          .Number("share", DivideRoundingUp(product.k, parts))
          .Finish(parts * tiles * kBlockThreads, absl::StrCat(kPlaceText, operands, kTileText)));
  if (parts > 1) out.launches.emplace_back(AddParts(product, first.out.address, parts));
}

}  // namespace lull::kernels::cuda
