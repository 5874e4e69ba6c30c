// Equal indices add up in one fixed order, whatever the threads. Those share out the places, or
// where there are few places, fixed parts of the values.
#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <optional>
#include <span>
#include <type_traits>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/ops/copy.h"
#include "kernels/cpu/ops/crowded_places.h"
#include "kernels/cpu/ranges.h"

namespace lull::kernels::cpu {
namespace {

constexpr double kNsPerIndex = 1;

// merge(places[index], value) for each in turn. A few are loaded ahead, since a processor may hold
// a load back until it knows where each earlier store goes.
template <class Place, class T, class Merge>
void MergeElements(Place* places, const int64_t* indices, const T* values, int64_t count,
                   const auto& number, const Merge& merge) {
  constexpr int kAhead = 6;
  int64_t at = 0;
  for (; at + kAhead <= count; at += kAhead) {
    std::array<Place*, kAhead> targets;
    std::array<T, kAhead> terms;
    for (int i = 0; i < kAhead; ++i) {
      targets[i] = places + indices[number(at + i)];
      terms[i] = values[number(at + i)];
    }
    for (int i = 0; i < kAhead; ++i) merge(*targets[i], terms[i]);
  }
  for (; at < count; ++at) merge(places[indices[number(at)]], values[number(at)]);
}

constexpr auto kAdds = [](auto& total, auto term) { total += term; };
constexpr auto kAssigns = [](auto& place, auto value) { place = value; };
constexpr auto kMultiplies = [](auto& product, auto factor) { product *= factor; };
// A NaN in the place stays, since no comparison with it holds.
constexpr auto kRaises = [](auto& place, auto value) {
  place = std::isnan(value) ? value : std::max(place, value);
};
constexpr auto kLowers = [](auto& place, auto value) {
  place = std::isnan(value) ? value : std::min(place, value);
};

// The indices that may name the places in [low, high), and whether they name no others.
struct Candidates {
  Candidates(const ScatterKernel& kernel, int64_t low, int64_t high) {
    const int64_t places = kernel.layout.length / kernel.lines, each = kernel.count / kernel.lines;
    low = std::max<int64_t>(low, 0);
    high = std::min(high, kernel.layout.length);
    first = low / places * each;
    end = DivideRoundingUp(high, places) * each;
    are_all_within = low % places == 0 && high % places == 0;
  }

  int64_t first, end;
  bool are_all_within;
};

// Calls visit(count, the number of each) for runs of the values whose indices are in [low, high).
void ForRunsWithin(const ScatterKernel& kernel, const int64_t* indices, int64_t low, int64_t high,
                   const auto& visit) {
  const auto [first, end, are_all_within] = Candidates(kernel, low, high);
  if (are_all_within) return visit(end - first, [first](int64_t i) { return first + i; });
  std::array<int64_t, 512> chosen;
  for (int64_t at = first; at < end; at += std::ssize(chosen)) {
    visit(IndicesWithin(indices, at, std::min(at + std::ssize(chosen), end), low, high,
                        chosen.data()),
          [&](int64_t i) { return chosen[i]; });
  }
}

// These two write the places in [begin, end), which count through all the rows.
template <class T, auto kMerge>
void ScatterElements(const ScatterKernel& kernel, const Frame& frame, int64_t begin, int64_t end) {
  const int64_t length = kernel.layout.length;
  const std::span indices(Elements<const int64_t>(kernel.indices, frame), kernel.count);
  const T* const values = Elements<T>(kernel.values, frame);
  T* const out = Elements<T>(kernel.out, frame);
  // A few columns of many rows go one after the other.
  if (constexpr size_t kFewIndices = 4; indices.size() <= kFewIndices) {
    for (size_t i = 0; i < indices.size(); ++i) {
      const int64_t index = indices[i];
      int64_t row = begin / length + (begin % length > index ? 1 : 0);
      for (; row * length + index < end; ++row)
        kMerge(out[row * length + index], values[row * indices.size() + i]);
    }
    return;
  }
  for (int64_t row = begin / length; row * length < end; ++row) {
    ForRunsWithin(kernel, indices.data(), begin - row * length, end - row * length,
                  [&](int64_t count, const auto& number) {
                    MergeElements(out + row * length, indices.data(), values + row * indices.size(),
                                  count, number, kMerge);
                  });
  }
}

void ScatterRows(const ScatterKernel& kernel, RowWriter write, const CrowdedPlaces* crowded,
                 const Frame& frame, int64_t begin, int64_t end) {
  const int64_t length = kernel.layout.length, inner = kernel.layout.inner_bytes;
  const int64_t width = inner / int64_t{sizeof(float)};
  const std::span indices(Elements<const int64_t>(kernel.indices, frame), kernel.count);
  for (int64_t row = begin / length; row * length < end; ++row) {
    const std::byte* const values = kernel.values.In(frame) + row * kernel.count * inner;
    std::byte* const out = kernel.out.In(frame) + row * length * inner;
    const int64_t low = begin - row * length, high = end - row * length;
    ForRunsWithin(kernel, indices.data(), low, high, [&](int64_t count, const auto& number) {
      for (int64_t at = 0; at < count; ++at) {
        const int64_t index = indices[number(at)];
        const std::byte* terms = values + number(at) * inner;
        if (double* totals = crowded != nullptr ? crowded->TotalsAt(row, index) : nullptr) {
          for (int64_t j = 0; j < width; ++j) totals[j] += reinterpret_cast<const float*>(terms)[j];
        } else {
          write(out + index * inner, terms, inner);
        }
      }
    });
    if (crowded == nullptr) continue;
    for (const int64_t index : crowded->indices()) {
      if (index < low || index >= high) continue;
      auto* sums = reinterpret_cast<float*>(out + index * inner);
      const double* totals = crowded->TotalsAt(row, index);
      for (int64_t j = 0; j < width; ++j) sums[j] = static_cast<float>(sums[j] + totals[j]);
    }
  }
}

template <class T, auto kMerge>
void MergeRow(std::byte* to, const std::byte* from, int64_t bytes) {
  for (size_t i = 0; i < bytes / sizeof(T); ++i)
    kMerge(reinterpret_cast<T*>(to)[i], reinterpret_cast<const T*>(from)[i]);
}

// For places of one element, and of several.
struct Mergers {
  void (*elements)(const ScatterKernel&, const Frame&, int64_t begin, int64_t end);
  RowWriter row;
};

// Unsigned integers wrap, and move any bits.
Mergers MergersOf(const ScatterKernel& kernel) {
  if (kernel.merge == ScatterKernel::kAssign) {
    const int64_t bytes = SizeOf(kernel.dtype);
    return {bytes == 1   ? ScatterElements<uint8_t, kAssigns>
            : bytes == 2 ? ScatterElements<uint16_t, kAssigns>
            : bytes == 4 ? ScatterElements<uint32_t, kAssigns>
                         : ScatterElements<uint64_t, kAssigns>,
            WriterOf(kernel.dtype, /*add=*/false, kernel.layout.inner_bytes)};
  }
  return VisitLane(kernel.dtype, [&]<class T>(T) -> Mergers {
    using Wrapping =
        std::conditional_t<std::integral<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
    switch (kernel.merge) {
      case ScatterKernel::kAdd: return {ScatterElements<Wrapping, kAdds>, RowAdder(kernel.dtype)};
      case ScatterKernel::kMax: return {ScatterElements<T, kRaises>, MergeRow<T, kRaises>};
      case ScatterKernel::kMin: return {ScatterElements<T, kLowers>, MergeRow<T, kLowers>};
      default: return {ScatterElements<Wrapping, kMultiplies>, MergeRow<Wrapping, kMultiplies>};
    }
  });
}

Executable ByPlaces(const ScatterKernel& kernel) {
  const int64_t inner = kernel.layout.inner_bytes;
  const int64_t places = kernel.layout.outer * kernel.layout.length;
  const double values_ns = static_cast<double>(kernel.layout.outer * kernel.count) * CopyNs(inner);
  const double cost_ns = static_cast<double>(places) * (CopyNs(inner) - CopyNs(0)) + values_ns;
  // In place, a few rows of a large table are not worth another thread.
  const int workers = scheduler::WorkersFor(cost_ns),
            workers_in_place = scheduler::WorkersFor(values_ns);
  const CrowdedPlaces::Sizes sizes{kernel.layout.outer, kernel.layout.length,
                                   inner / int64_t{sizeof(float)}, kernel.count};
  const bool may_crowd = kernel.merge == ScatterKernel::kAdd && kernel.dtype == f32 &&
                         kernel.count / kernel.lines >= CrowdedPlaces::kLeastTerms;
  const int64_t scratch_bytes = may_crowd ? CrowdedPlaces::ScratchBytes(sizes) : 0;
  const auto run = [=, mergers = MergersOf(kernel)](const Frame& frame, std::byte* scratch) {
    std::optional<CrowdedPlaces> found;
    if (scratch_bytes > 0)
      found.emplace(sizes, std::span(Elements<int64_t>(kernel.indices, frame), kernel.count),
                    scratch);
    const CrowdedPlaces* crowded = found && !found->indices().empty() ? &*found : nullptr;
    // Each share goes through all the indices of its lines, so there are no more than workers.
    const int shares = kernel.base.In(frame) == kernel.out.In(frame) ? workers_in_place : workers;
    const int64_t line = kernel.lines >= shares ? kernel.layout.length / kernel.lines : 1;
    const int64_t each = RoundUp(DivideRoundingUp(places, shares), kernel.lines > 1 ? line : 1);
    ForRanges(DivideRoundingUp(places, each), shares, [&](int64_t first, int64_t end) {
      const int64_t from = first * each, to = std::min(end * each, places);
      StartFrom(kernel.base, kernel.out.In(frame), frame, from * inner, to * inner);
      if (crowded == nullptr && inner == SizeOf(kernel.dtype))
        return mergers.elements(kernel, frame, from, to);
      ScatterRows(kernel, mergers.row, crowded, frame, from, to);
    });
  };
  return {run, cost_ns, scratch_bytes};
}

// A histogram. Each part of the values has totals of its own, in f64 for floats.
template <class T>
Executable ByValues(const ScatterKernel& kernel, int64_t parts) {
  using Total = std::conditional_t<std::integral<T>, uint64_t, double>;
  const int64_t length = kernel.layout.length, stride = RoundUp(length, 8),
                each = DivideRoundingUp(kernel.count, parts);
  const double cost_ns = kNsPerIndex * static_cast<double>(kernel.count);
  const auto run = [=, workers = scheduler::WorkersFor(cost_ns)](const Frame& frame,
                                                                 std::byte* scratch) {
    auto* const all = reinterpret_cast<Total*>(scratch);
    const auto* const indices = Elements<int64_t>(kernel.indices, frame);
    const T* const values = Elements<T>(kernel.values, frame);
    ForRanges(parts, workers, [&](int64_t first, int64_t end) {
      for (int64_t part = first; part < end; ++part) {
        Total* const totals = all + part * stride;
        std::fill_n(totals, length, -Total{0});  // Adding -0 changes nothing.
        MergeElements(
            totals, indices, values, std::min(each, kernel.count - part * each),
            [=](int64_t i) { return part * each + i; }, kAdds);
      }
    });
    for (int64_t part = 1; part < parts; ++part) {
      for (int64_t place = 0; place < length; ++place) all[place] += all[part * stride + place];
    }
    const T* const base = Elements<T>(kernel.base, frame);
    T* const out = Elements<T>(kernel.out, frame);
    for (int64_t place = 0; place < length; ++place)
      out[place] = static_cast<T>(all[place] + base[place]);
  };
  return {run, cost_ns, parts * stride * int64_t{sizeof(Total)}};
}

}  // namespace

Executable BindKernel(const ScatterKernel& kernel) {
  constexpr int64_t kMaxParts = 16, kMinValuesPerPlace = 8, kMinValuesPerPart = 2048;
  const auto [outer, length, inner_bytes] = kernel.layout;
  const int64_t parts =
      std::min(kMaxParts, kernel.count / std::max(kMinValuesPerPlace * length, kMinValuesPerPart));
  if (kernel.merge != ScatterKernel::kAdd || outer > 1 || inner_bytes > SizeOf(kernel.dtype) ||
      parts < 2)
    return ByPlaces(kernel);
  return VisitLane(kernel.dtype, [&]<class T>(T) { return ByValues<T>(kernel, parts); });
}

}  // namespace lull::kernels::cpu
