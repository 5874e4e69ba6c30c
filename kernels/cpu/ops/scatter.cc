// Threads share out the places written to, so that equal indices add up in one fixed order.

#include <optional>
#include <span>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/ops/copy.h"
#include "kernels/cpu/ops/crowded_places.h"
#include "kernels/cpu/ranges.h"

namespace lull::kernels::cpu {
namespace {

// Writes the places in [begin, end), which count through all the rows.
void ScatterInto(const ScatterKernel& kernel, RowWriter write, const CrowdedPlaces* crowded,
                 const Frame& frame, int64_t begin, int64_t end) {
  const auto [outer, length, inner] = kernel.layout;
  const int64_t width = inner / int64_t{sizeof(float)};
  const auto* indices = Elements<int64_t>(kernel.indices, frame);
  const std::byte* values = kernel.values.In(frame);
  std::byte* out = kernel.out.In(frame);
  StartFrom(kernel.base, out, frame, begin * inner, end * inner);
  for (int64_t row = begin / length; row * length < end; ++row) {
    for (int64_t i = 0; i < kernel.count; ++i) {
      const int64_t place = row * length + indices[i];
      if (place < begin || place >= end) continue;
      const std::byte* terms = values + (row * kernel.count + i) * inner;
      if (double* totals = crowded != nullptr ? crowded->TotalsAt(row, indices[i]) : nullptr) {
        for (int64_t j = 0; j < width; ++j) totals[j] += reinterpret_cast<const float*>(terms)[j];
      } else {
        write(out + place * inner, terms, inner);
      }
    }
    if (crowded == nullptr) continue;
    for (const int64_t index : crowded->indices()) {
      const int64_t place = row * length + index;
      if (place < begin || place >= end) continue;
      auto* sums = reinterpret_cast<float*>(out + place * inner);
      const double* totals = crowded->TotalsAt(row, index);
      for (int64_t j = 0; j < width; ++j) sums[j] = static_cast<float>(sums[j] + totals[j]);
    }
  }
}

}  // namespace

Executable BindKernel(const ScatterKernel& kernel) {
  const int64_t inner = kernel.layout.inner_bytes;
  const int64_t places = kernel.layout.outer * kernel.layout.length;
  const RowWriter write = WriterOf(kernel.dtype, kernel.add, inner);
  const double cost_ns = static_cast<double>(places) * (CopyNs(inner) - CopyNs(0));
  const int workers = scheduler::WorkersFor(cost_ns);
  // In place, a few rows of a large table are not worth another thread.
  const bool is_brief =
      scheduler::WorkersFor(static_cast<double>(kernel.layout.outer * kernel.count) *
                            CopyNs(inner)) == 1;
  const CrowdedPlaces::Sizes sizes{kernel.layout.outer, kernel.layout.length,
                                   inner / int64_t{sizeof(float)}, kernel.count};
  const int64_t scratch_bytes =
      kernel.add && kernel.dtype == f32 ? CrowdedPlaces::ScratchBytes(sizes) : 0;
  const auto run = [=](const Frame& frame, std::byte* scratch) {
    std::optional<CrowdedPlaces> found;
    if (scratch_bytes > 0)
      found.emplace(sizes, std::span(Elements<int64_t>(kernel.indices, frame), kernel.count),
                    scratch);
    const CrowdedPlaces* crowded = found && !found->indices().empty() ? &*found : nullptr;
    const bool alone = is_brief && kernel.base.In(frame) == kernel.out.In(frame);
    ForRanges(places, alone ? 1 : workers, [&](int64_t begin, int64_t end) {
      ScatterInto(kernel, write, crowded, frame, begin, end);
    });
  };
  return {run, cost_ns, scratch_bytes};
}

}  // namespace lull::kernels::cpu
