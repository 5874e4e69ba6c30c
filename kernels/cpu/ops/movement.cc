// Kernels that move elements without computing on them, or nearly so.
#include <algorithm>
#include <bit>
#include <concepts>
#include <cstring>
#include <numeric>
#include <type_traits>

#include "kernels/cpu/bind.h"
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

}  // namespace

Executable BindKernel(const ConcatKernel& kernel) {
  const int64_t row_bytes = kernel.layout.length * kernel.layout.inner_bytes;
  return OverRanges(kernel.layout.outer, CopyNs(row_bytes),
                    [kernel, row_bytes](const Frame& frame, int64_t begin, int64_t end) {
                      std::byte* out = kernel.out.In(frame);
                      for (const auto& [address, length] : kernel.parts) {
                        const int64_t bytes = length * kernel.layout.inner_bytes;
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
  const auto body = [kernel, row_bytes, write](const Frame& frame, int64_t begin, int64_t end) {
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
      VisitStored(kernel.dtype, [&]<class T>(T) {
        const T fill = *Elements<T>(kernel.base, frame);
        for (std::byte* row = out + begin * row_bytes; row < out + end * row_bytes;
             row += row_bytes) {
          std::fill_n(reinterpret_cast<T*>(row), before / sizeof(T), fill);
          std::fill_n(reinterpret_cast<T*>(row + after), (row_bytes - after) / sizeof(T), fill);
        }
      });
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

Executable BindKernel(const RollKernel& kernel) {
  const int64_t row_bytes = kernel.layout.length * kernel.layout.inner_bytes;
  const int64_t bytes = kernel.layout.outer * row_bytes;
  // Threads share out blocks of the result, however few rows it has.
  constexpr int64_t kBlockBytes = 4096;
  const auto body = [=](const Frame& frame, int64_t first_block, int64_t end_block) {
    const int64_t shift =
        static_cast<int64_t>(frame.arguments[kernel.shift_argument]) * kernel.layout.inner_bytes;
    const int64_t head = kernel.backwards ? row_bytes - shift : shift;  // Comes from a row's end.
    const int64_t begin = first_block * kBlockBytes, end = std::min(bytes, end_block * kBlockBytes);
    const std::byte* const values = kernel.values.In(frame);
    std::byte* const out = kernel.out.In(frame);
    const auto move = [&](int64_t from, int64_t to, int64_t distance) {
      from = std::max(from, begin);
      to = std::min(to, end);
      if (from < to) Copy(out + from, values + from + distance, to - from);
    };
    for (int64_t row = begin / row_bytes * row_bytes; row < end; row += row_bytes) {
      move(row, row + head, row_bytes - head);
      move(row + head, row + row_bytes, -head);
    }
  };
  return OverRanges(DivideRoundingUp(bytes, kBlockBytes), CopyNs(std::min(bytes, kBlockBytes)),
                    body);
}

Executable BindKernel(const TakeKernel& kernel) {
  const Walk outer(kernel.dims, kernel.source, 0, kernel.first_axis);
  const Walk indexed(kernel.dims, kernel.source, kernel.first_axis, kernel.last_axis + 1);
  const Walk inner(kernel.dims, kernel.source, kernel.last_axis + 1, kernel.dims.size());
  const int64_t item_bytes = Product(inner.dims) * inner.element_bytes;
  const auto body = [=](const Frame& frame, int64_t begin, int64_t end) {
    const auto* indices = Elements<int64_t>(kernel.indices, frame);
    std::byte* out = kernel.out.In(frame) + begin * item_bytes;
    for (int64_t row = begin / kernel.count; row * kernel.count < end; ++row) {
      const std::byte* source = kernel.source.address.In(frame) + outer.OffsetOf(row);
      const int64_t last = std::min(kernel.count, end - row * kernel.count);
      for (int64_t i = std::max<int64_t>(begin - row * kernel.count, 0); i < last; ++i) {
        out = inner.Pack(source + indexed.OffsetOf(indices[i]), out);
      }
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

Executable BindKernel(const IotaKernel& kernel) {
  return OverRanges(kernel.count, 0.3, [kernel](const Frame& frame, int64_t begin, int64_t end) {
    VisitLane(kernel.dtype, [&]<class T>(T) {
      T* out = Elements<T>(kernel.out, frame);
      for (int64_t i = begin; i < end; ++i) out[i] = static_cast<T>(i);
    });
  });
}

// On one thread, so that the error is always about the first bad value.
Executable BindKernel(const CheckKernel& kernel) {
  const auto run = [kernel](const Frame& frame, std::byte*) {
    const auto* values = Elements<int64_t>(kernel.values, frame);
    const auto* flags = Elements<uint8_t>(kernel.flags, frame);
    auto* out = Elements<int64_t>(kernel.out, frame);
    if (const void* bad = std::memchr(flags, 1, kernel.count)) {
      frame.report({kernel.check, values[static_cast<const uint8_t*>(bad) - flags]});
      std::fill_n(out, kernel.count, 0);
    } else {
      std::copy_n(values, kernel.count, out);
    }
  };
  return {run, CopyNs(8 * kernel.count)};
}

}  // namespace lull::kernels::cpu
