// Kernels that move elements without computing on them, or nearly so.
#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstring>
#include <numeric>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/loops/copy_block.h"
#include "kernels/cpu/ops/copy.h"
#include "kernels/cpu/ops/rows.h"
#include "kernels/cpu/ranges.h"
#include "kernels/ir/loop_nest.h"

namespace lull::kernels::cpu {
namespace {

struct Walk : ByteWalk {
  Walk(const Dims& all, const View& view, size_t first, size_t end)
      : ByteWalk(all, view, first, end), element_bytes(SizeOf(view.dtype)) {}

  int64_t OffsetOf(int64_t index) const {
    int64_t offset = 0;
    for (size_t axis = dims.size() - 1; axis > 0; index /= dims[axis--]) {
      offset += index % dims[axis] * strides[axis];
    }
    return offset + index * strides[0];
  }

  // Copies all of the elements into a row, and returns its end.
  std::byte* Pack(const std::byte* from, std::byte* to, size_t axis = 0) const {
    const bool innermost = axis + 1 == dims.size();
    if (innermost && strides[axis] == element_bytes) {
      Copy(to, from, dims[axis] * element_bytes);
      return to + dims[axis] * element_bytes;
    }
    for (int64_t i = 0; i < dims[axis]; ++i, from += strides[axis]) {
      if (innermost) Copy(to, from, element_bytes);
      to = innermost ? to + element_bytes : Pack(from, to, axis + 1);
    }
    return to;
  }

  int64_t element_bytes;
};

// Threads share out blocks of so many bytes.
constexpr int64_t kShareBytes = 4096;

// For long rows, however few.
Executable ConcatByBlocks(const ConcatKernel& kernel, int64_t row_bytes) {
  std::vector<int64_t> ends;  // Of the parts, within a row.
  ends.reserve(kernel.parts.size());
  for (int64_t end = 0; const ConcatKernel::Part& part : kernel.parts)
    ends.push_back(end += part.length * kernel.layout.inner_bytes);
  const int64_t bytes = kernel.layout.outer * row_bytes;
  return OverRanges(
      DivideRoundingUp(bytes, kShareBytes), CopyNs(kShareBytes),
      [=, copy = RowCopier()](const Frame& frame, int64_t first, int64_t last) {
        const int64_t end = std::min(bytes, last * kShareBytes);
        int64_t at = first * kShareBytes, row = at / row_bytes;
        for (size_t part = std::ranges::upper_bound(ends, at % row_bytes) - ends.begin();
             at < end;) {
          const int64_t length = kernel.parts[part].length * kernel.layout.inner_bytes,
                        left = row * row_bytes + ends[part] - at;
          const int64_t count = std::min(left, end - at);
          if (count > 0)
            copy(kernel.out.In(frame) + at,
                 kernel.parts[part].address.In(frame) + (row + 1) * length - left, count);
          at += count;
          if (++part == ends.size()) std::tie(part, row) = std::pair(0, row + 1);
        }
      });
}

// A stack along the last axis is the transpose of its parts.
Executable ConcatByShuffles(const ConcatKernel& kernel, int64_t bytes) {
  const auto count = std::ssize(kernel.parts);
  return OverRanges(
      kernel.layout.outer, CopyNs(count * bytes) - CopyNs(0),
      [=, copy = BlockCopierFor(bytes)](const Frame& frame, int64_t begin, int64_t end) {
        alignas(64) std::array<std::byte, 4 * kShareBytes> stage;
        const int64_t most = std::ssize(stage) / count / 64 * 64 / bytes;
        for (int64_t row = begin; row < end; row += most) {
          const int64_t rows = std::min(most, end - row);
          for (int64_t i = 0; i < count; ++i)
            copy({stage.data() + i * most * bytes, 0, bytes},
                 {kernel.parts[i].address.In(frame) + row * bytes, 0, bytes}, 1, rows);
          copy({kernel.out.In(frame) + row * count * bytes, count * bytes, bytes},
               {stage.data(), bytes, most * bytes}, rows, count);
        }
      });
}

}  // namespace

Executable BindKernel(const ConcatKernel& kernel) {
  const auto [outer, length, inner_bytes] = kernel.layout;
  const int64_t row_bytes = length * inner_bytes;
  if (row_bytes > 2 * kShareBytes) return ConcatByBlocks(kernel, row_bytes);
  const auto is_single = [](const ConcatKernel::Part& part) { return part.length == 1; };
  if (outer >= 16 && length <= 64 && inner_bytes == SizeOf(kernel.dtype) &&
      std::ranges::all_of(kernel.parts, is_single))
    return ConcatByShuffles(kernel, inner_bytes);
  return OverRanges(outer, CopyNs(row_bytes),
                    [kernel, row_bytes](const Frame& frame, int64_t begin, int64_t end) {
                      std::byte* out = kernel.out.In(frame);
                      for (const auto& [address, count] : kernel.parts) {
                        const int64_t bytes = count * kernel.layout.inner_bytes;
                        const std::byte* in = address.In(frame);
                        for (int64_t row = begin; row < end; ++row) {
                          Copy(out + row * row_bytes, in + row * bytes, bytes);
                        }
                        out += bytes;
                      }
                    });
}

Executable BindKernel(const PadKernel& kernel) {
  const int64_t row_bytes = kernel.layout.length * kernel.layout.inner_bytes;
  const auto write = WriterOf(kernel.dtype, kernel.add,
                              (kernel.step == 1 ? kernel.count : 1) * kernel.layout.inner_bytes);
  const int64_t bytes = SizeOf(kernel.dtype);
  const auto body = [kernel, row_bytes, write, bytes, copy = BlockCopierFor(bytes)](
                        const Frame& frame, int64_t begin, int64_t end) {
    const int64_t inner = kernel.layout.inner_bytes;
    const auto start = static_cast<int64_t>(frame.arguments[kernel.start_argument]);
    const std::byte* values = kernel.values.In(frame);
    std::byte* out = kernel.out.In(frame);
    if (kernel.add) {
      StartFrom(kernel.base, out, frame, begin * row_bytes, end * row_bytes);
    } else {
      // With a step of 1, only the margins.
      const int64_t before = start * inner;
      const int64_t after = before + (kernel.step == 1 ? kernel.count * inner : 0);
      const Plane fill{kernel.base.In(frame), 0, 0};
      std::byte* const first = out + begin * row_bytes;
      copy({first, row_bytes, bytes}, fill, end - begin, before / bytes);
      copy({first + after, row_bytes, bytes}, fill, end - begin, (row_bytes - after) / bytes);
      if (inner == bytes) {
        return copy(
            {first + before, row_bytes, kernel.count > 1 ? kernel.step * bytes : bytes},
            {kernel.values.In(frame) + begin * kernel.count * bytes, kernel.count * bytes, bytes},
            end - begin, kernel.count);
      }
    }
    const int64_t run = kernel.step == 1 ? kernel.count : 1;
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t i = 0; i < kernel.count; i += run) {
        write(out + row * row_bytes + (start + i * kernel.step) * inner,
              values + (row * kernel.count + i) * inner, run * inner);
      }
    }
  };
  return OverRanges(kernel.layout.outer, CopyNs(row_bytes), body);
}

Executable BindKernel(const TakeKernel& kernel) {
  const Walk outer(kernel.dims, kernel.source, 0, kernel.first_axis);
  const Walk indexed(kernel.dims, kernel.source, kernel.first_axis, kernel.last_axis + 1);
  const Walk inner(kernel.dims, kernel.source, kernel.last_axis + 1, kernel.dims.size());
  const int64_t item_bytes = Product(inner.dims) * inner.element_bytes;
  const bool is_plain =
      indexed.dims.size() == 1 && inner.dims.size() == 1 && inner.strides[0] == inner.element_bytes;
  const auto body = [=](const Frame& frame, int64_t begin, int64_t end) {
    const auto* indices = Elements<int64_t>(kernel.indices, frame);
    std::byte* out = kernel.out.In(frame) + begin * item_bytes;
    for (int64_t row = begin / kernel.count; row * kernel.count < end; ++row) {
      const std::byte* source = kernel.source.address.In(frame) + outer.OffsetOf(row);
      const int64_t last = std::min(kernel.count, end - row * kernel.count);
      int64_t i = std::max<int64_t>(begin - row * kernel.count, 0);
      for (const int64_t stride = indexed.strides[0], bytes = item_bytes; is_plain && i < last;
           ++i, out += bytes)
        Copy(out, source + indices[i] * stride, bytes);
      for (; i < last; ++i) out = inner.Pack(source + indexed.OffsetOf(indices[i]), out);
    }
  };
  // No index fits an empty axis, so a check has failed.
  const int64_t items = Product(indexed.dims) == 0 ? 0 : Product(outer.dims) * kernel.count;
  return OverRanges(items, CopyNs(item_bytes), body);
}

Executable BindKernel(const GatherKernel& kernel) {
  const auto body = [kernel](const Frame& frame, int64_t begin, int64_t end) {
    const int64_t bytes = kernel.row_bytes;
    std::byte* out = kernel.out.In(frame) + begin * bytes;
    for (int64_t i = begin; i < end; ++i, out += bytes) {
      const auto [row, source] =
          std::bit_cast<GatherKernel::Pick>(frame.arguments[kernel.table + i]);
      if (source != GatherKernel::Pick::kArgument) {
        Copy(out, kernel.sources[source].In(frame) + row * bytes, bytes);
        continue;
      }
      VisitStored(kernel.dtype, [&]<class T>(T fill) {
        std::memcpy(static_cast<void*>(&fill), &frame.arguments[row], sizeof(T));
        std::fill_n(reinterpret_cast<T*>(out), bytes / sizeof(T), fill);
      });
    }
  };
  return OverRanges(kernel.rows, CopyNs(kernel.row_bytes), body);
}

// On one thread, so that the error is always about the first bad value.
Executable BindKernel(const CheckKernel& kernel) {
  const auto run = [kernel](const Frame& frame, std::byte*) {
    const auto* values = Elements<int64_t>(kernel.values, frame);
    const auto* flags = Elements<uint8_t>(kernel.flags, frame);
    const void* const bad = std::memchr(flags, 1, kernel.count);
    if (bad != nullptr)
      frame.report({kernel.check, values[static_cast<const uint8_t*>(bad) - flags]});
    if (!kernel.out) return;
    auto* out = Elements<int64_t>(*kernel.out, frame);
    bad != nullptr ? std::fill_n(out, kernel.count, 0) : std::copy_n(values, kernel.count, out);
  };
  return {run, CopyNs(kernel.out ? 8 * kernel.count : kernel.count / 8)};
}

}  // namespace lull::kernels::cpu
