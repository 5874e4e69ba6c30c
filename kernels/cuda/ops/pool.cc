// Pools. A thread has one element of the result, also in the transpose, so that none adds to
// another's.
#include <array>

#include "kernels/cuda/codegen/kernel_text.h"

namespace lull::kernels::cuda {
namespace {

constexpr std::string_view kWindowText = R"(
struct Range { i64 first, end; };
struct Axis {
  i64 size, stride, padding, length, places;
  INLINE Axis(Numbers<5> n) : size(n[0]), stride(n[1]), padding(n[2]), length(n[3]), places(n[4]) {}
  INLINE Range Covered(i64 place) const {
    if (stride == 0) return {place * length / places, ((place + 1) * length + places - 1) / places};
    const i64 start = place * stride - padding;
    return {Max<i64>(start, 0), Min(start + size, length)};
  }
  INLINE Range Covering(i64 at) const {
    if (stride == 0) return {at * places / length, ((at + 1) * places + length - 1) / length};
    return {Max<i64>(at + padding - size + stride, 0) / stride, Min((at + padding) / stride + 1, places)};
  }
};
// The pixel of the last NaN, or else of the first maximum.
INLINE i64 FindLargest(const T* image, Range rows, Range columns, i64 width, i64 channels) {
  i64 chosen = rows.first * width + columns.first;
  T best = image[chosen * channels];
  for (i64 row = rows.first; row < rows.end; ++row) {
    for (i64 pixel = row * width + columns.first; pixel < row * width + columns.end; ++pixel) {
      const T next = image[pixel * channels];
      if (next > best || next != next) best = next, chosen = pixel;
    }
  }
  return chosen;
}
)";

constexpr std::string_view kPlaceText = R"(
if (thread >= total) return;
const Axis down(down_numbers), across(across_numbers);
const i64 height = kSpreads ? down.length : down.places, width = kSpreads ? across.length : across.places;
const i64 channel = thread % channels, x = thread / channels % width;
const i64 y = thread / (channels * width) % height, example = thread / (channels * width * height);
const i64 image = example * down.length * across.length * channels + channel;
T sum = 0;
)";

constexpr std::string_view kPoolText = R"(
const Range rows = down.Covered(y), columns = across.Covered(x);
if (kGuided) {
  sum = Add(sum, values[image + FindLargest(guide + image, rows, columns, across.length, channels) * channels]);
}
T part = 0;
int terms = 0;
for (i64 row = rows.first; !kGuided && row < rows.end; ++row) {
  for (i64 column = columns.first; column < columns.end; ++column) {
    part = Add(part, values[image + (row * across.length + column) * channels]);
    if (++terms < 256) continue;
    sum = Add(sum, part);
    part = terms = 0;
  }
}
sum = Add(sum, part);
to[thread] = sum;)";

constexpr std::string_view kSpreadText = R"(
const Range rows = down.Covering(y), columns = across.Covering(x);
for (i64 row = rows.first; row < rows.end; ++row) {
  for (i64 column = columns.first; column < columns.end; ++column) {
    if (kGuided && FindLargest(guide + image, down.Covered(row), across.Covered(column), across.length,
                               channels) != y * width + x) continue;
    sum = Add(sum, values[((example * down.places + row) * across.places + column) * channels + channel]);
  }
}
to[thread] = sum;)";

std::array<int64_t, 5> NumbersOf(const SweepAxis& axis) {
  return {axis.size, axis.stride, axis.padding, axis.length, axis.places};
}

}  // namespace

void Lower(const PoolKernel& kernel, Lowering& out) {
  const auto& [down, across] = kernel.sweep;
  const int64_t total =
      kernel.batch * kernel.channels *
      (kernel.spreads ? down.length * across.length : down.places * across.places);
  out.launches.emplace_back(
      KernelText(kernel.spreads ? "unpool" : "pool")
          .Type("T", StoredName(kernel.dtype))
          .Constant("kSpreads", kernel.spreads ? 1 : 0)
          .Constant("kGuided", kernel.guide ? 1 : 0)
          .Define(kWindowText)
          .Pointer("const T", "values", kernel.values)
          .Pointer("const T", "guide", kernel.guide.value_or(kernel.values))
          .Pointer("T", "to", kernel.out)
          .Numbers("down_numbers", NumbersOf(down))
          .Numbers("across_numbers", NumbersOf(across))
          .Number("channels", kernel.channels)
          .Number("total", total)
          .Finish(total, std::string(kPlaceText).append(kernel.spreads ? kSpreadText : kPoolText)));
}

}  // namespace lull::kernels::cuda
