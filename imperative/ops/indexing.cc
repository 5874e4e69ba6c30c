// x[...], by NumPy's rules.
#include <algorithm>
#include <optional>
#include <ranges>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "imperative/ops/lookup.h"
#include "lull/attention.h"
#include "lull/convolution.h"

namespace lull {

using namespace internal;

namespace {

template <class T>
int CountOf(std::span<const Index> indices) {
  return static_cast<int>(std::ranges::count_if(
      indices, [](const Index& index) { return std::holds_alternative<T>(index.value); }));
}

// What an expression takes of one axis.
struct Pick {
  Size start = 0, count = 0;
  int64_t step = 1;
  bool is_whole = false;
  Tensor indices;        // Checked. If there are any, the range is the whole axis.
  bool gathers = false;  // It has indices, or it is an integer beside another axis's.
};

Pick Whole(Size size) { return {.count = size, .is_whole = true}; }

Pick RangeOf(const Slice& slice, Size size) {
  if (slice.step == 0) Fail<ValueError>("a slice's step must not be 0");
  if (!slice.start && !slice.stop && slice.step == 1) return Whole(size);
  // Past any size, a larger number means nothing more, and could overflow.
  const int64_t step = std::clamp(slice.step, 1 - graph::kMaxElements, graph::kMaxElements - 1);
  const Size low = step > 0 ? 0 : -1;
  const Size high = low + size;
  const auto bound = [&](std::optional<int64_t> given, Size otherwise) {
    if (!given) return otherwise;
    return *given < 0 ? Max(size + std::max(*given, -2 * graph::kMaxElements), low)
                      : Min(*given, high);
  };
  const Size start = bound(slice.start, step > 0 ? low : high);
  const Size stop = bound(slice.stop, step > 0 ? high : low);
  const Size count = (stop - start + (step > 0 ? step - 1 : step + 1)) / step;
  return {start, Max(count, 0), step};
}

Pick ElementAt(int64_t at, Size size, int axis) {
  if (!RequireAtMost(at < 0 ? ~at : at, size - 1)) {
    Fail<ValueError>("index ", at, " is out of range for axis ", axis, " of size ", size);
  }
  return {at < 0 ? size + at : at, 1};
}

bool IsMask(const Index& index) {
  const auto* tensor = std::get_if<Tensor>(&index.value);
  return tensor != nullptr && DTypeOf(*tensor) == boolean;
}

// With the places of each mask's set flags, as an index for each of its axes.
std::vector<Index> WithoutMasks(const Shape& shape, std::span<const Index> indices) {
  const auto axes_of = [](const Index& index) {
    if (IsMask(index)) return ShapeOf(std::get<Tensor>(index.value)).rank();
    return CountOf<NewAxis>({&index, 1}) + CountOf<Ellipsis>({&index, 1}) > 0 ? 0 : 1;
  };
  int spare = shape.rank();
  for (const Index& index : indices) spare -= axes_of(index);
  if (spare < 0) Fail<ShapeError>(shape.rank() - spare, " indices are too many for shape ", shape);
  std::vector<Index> plain;
  for (int axis = 0; const Index& index : indices) {
    if (CountOf<Ellipsis>({&index, 1}) > 0) axis += std::exchange(spare, 0);
    const int first = std::exchange(axis, axis + axes_of(index));
    if (!IsMask(index)) {
      plain.push_back(index);
      continue;
    }
    const auto& mask = std::get<Tensor>(index.value);
    if (first == axis || !RequireEqual(ShapeOf(mask), graph::Part(shape, first, axis))) {
      Fail<ShapeError>("a mask of shape ", ShapeOf(mask), " does not fit shape ", shape,
                       " at axis ", first);
    }
    const Tensor places = nonzero(mask);
    for (int i = 0; i < axis - first; ++i)
      plain.emplace_back(squeeze(SliceAxis(places, 1, i, 1), 1));
  }
  return plain;
}

// An expression's meaning for a shape. Its index tensors broadcast, and pick elements together.
struct Selection {
  Selection(const Shape& shape, std::span<const Index> indices);

  absl::InlinedVector<Pick, 4> picks;  // For each axis.
  Dims dims;                  // Once the ranges are taken, and before the tensors' axes are.
  std::vector<int> gathered;  // Those axes, in `dims`.
  // Whether they stand together. If so the picked axes take their place, and else come first.
  bool gathers_in_place = true;
};

Selection::Selection(const Shape& shape, std::span<const Index> indices) {
  const bool gathers = CountOf<Tensor>(indices) > 0;
  std::vector<Index> plain;
  if (gathers && std::ranges::any_of(indices, IsMask))
    indices = plain = WithoutMasks(shape, indices);
  const int used = CountOf<int64_t>(indices) + CountOf<Slice>(indices) + CountOf<Tensor>(indices);
  if (used > shape.rank()) Fail<ShapeError>(used, " indices are too many for shape ", shape);
  if (CountOf<Ellipsis>(indices) > 1) Fail<ValueError>("there may be only one ellipsis");

  const auto add = [&](Pick pick) {
    dims.push_back(picks.emplace_back(std::move(pick)).count.code());
  };
  const auto add_whole = [&](int count) {
    for (; count > 0; --count) add(Whole(shape[static_cast<int>(picks.size())]));
  };
  const Index* last_gathered = nullptr;
  for (const Index& index : indices) {
    const auto axis = static_cast<int>(picks.size());
    const auto* at = std::get_if<int64_t>(&index.value);
    const auto* tensor = std::get_if<Tensor>(&index.value);
    if (const auto* slice = std::get_if<Slice>(&index.value)) {
      add(RangeOf(*slice, shape[axis]));
    } else if (at != nullptr && !gathers) {
      picks.push_back(ElementAt(*at, shape[axis], axis));
    } else if (at != nullptr || tensor != nullptr) {
      gathered.push_back(static_cast<int>(dims.size()));
      add(at != nullptr ? ElementAt(*at, shape[axis], axis) : Whole(shape[axis]));
      picks.back().gathers = true;
      if (tensor != nullptr) picks.back().indices = CheckedIndices(*tensor, shape[axis], axis);
      gathers_in_place &= last_gathered == nullptr || last_gathered + 1 == &index;
      last_gathered = &index;
    } else if (std::holds_alternative<NewAxis>(index.value)) {
      dims.push_back(1);
    } else {
      add_whole(shape.rank() - used);
    }
  }
  add_whole(shape.rank() - static_cast<int>(picks.size()));
}

// The ranges as views, and then a lookup in that.
Tensor SelectThroughViews(Tensor x, const Selection& selection) {
  Tensor places;  // In the gathered axes, merged into one.
  for (int axis = 0; const Pick& pick : selection.picks) {
    if (!pick.is_whole) x = SliceAxis(x, axis, pick.start, pick.count, pick.step);
    if (pick.indices.defined())
      places = places.defined() ? places * ScalarOf(pick.count, i64) + pick.indices : pick.indices;
    ++axis;
  }
  x = Reshape(x, graph::ToShape(selection.dims));
  if (!places.defined()) return x;
  const std::vector<int>& axes = selection.gathered;
  const int at = selection.gathers_in_place ? axes[0] : 0;
  std::vector<int> order;
  for (int axis = 0; axis < ShapeOf(x).rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
  }
  order.insert(order.begin() + at, axes.begin(), axes.end());
  return TakeChecked(transpose(x, order), places, at, static_cast<int>(axes.size()));
}

// A selection as places in the axes [first, last), merged into one. The others are taken whole. It
// costs no more than what is selected, however large the array is.
struct Places {
  Places(const Shape& shape, const Selection& selection);

  int first, last;
  Tensor places;  // With one axis, in the order of the result.
  Shape result;
};

Places::Places(const Shape& shape, const Selection& selection) : first(0), last(shape.rank()) {
  const std::span<const Pick> picks = selection.picks;
  const auto is_untouched = [&](int axis) { return picks[axis].is_whole && !picks[axis].gathers; };
  while (last > 0 && is_untouched(last - 1)) --last;
  while (first < last && is_untouched(first) && selection.gathers_in_place) ++first;

  const auto scaled = [](const Tensor& x, Size factor) {
    return factor.code() == 1 ? x : x * ScalarOf(factor, i64);
  };
  Size offset = 0;
  Tensors factors;  // Each element of one goes with each of the next.
  Tensor gathered;
  size_t gathered_at = 0;
  for (int axis = first; axis < last; ++axis) {
    const Pick& pick = picks[axis];
    const Size stride = graph::CountOf(graph::Part(shape, axis + 1, last));
    if (pick.count.code() != 0) offset = offset + pick.start * stride;
    if (pick.gathers && selection.gathers_in_place) gathered_at = factors.size();
    if (pick.indices.defined()) {
      const Tensor term = scaled(pick.indices, stride);
      gathered = gathered.defined() ? gathered + term : term;
    } else if (pick.count.code() != 1) {
      const Tensor steps = scaled(IotaAlong({pick.count.code()}, 0, i64), stride);
      factors.push_back(pick.step == 1 ? steps : steps * pick.step);
    }
  }
  Dims dims = selection.dims;
  if (gathered.defined()) {
    factors.insert(factors.begin() + static_cast<ptrdiff_t>(gathered_at), flatten(gathered));
    for (const int axis : selection.gathered | std::views::reverse) dims.erase(dims.begin() + axis);
    dims.insert(dims.begin() + (selection.gathers_in_place ? selection.gathered[0] : 0),
                ShapeOf(gathered).begin(), ShapeOf(gathered).end());
  }
  result = graph::ToShape(dims);
  graph::CheckShape(result);

  const auto is_range = [](const Pick& pick) { return !pick.indices.defined(); };
  if (factors.empty())
    factors.push_back(Reshape(ScalarOf(offset, i64), {1}));
  else if (std::ranges::any_of(picks.subspan(first, last - first), is_range))
    factors[0] += ScalarOf(offset, i64);
  places = factors[0];
  for (const Tensor& factor : std::span(factors).subspan(1))
    places = flatten(expand_dims(places, 1) + factor);
}

// The cotangent of each view on the way is as large as the view. With several picks, the first of
// those can be far larger than the result, and a loop over the array would take quadratic time.
bool HasLargeViews(const Tensor& x, const Selection& selection) {
  constexpr int64_t kMinSize = 4096, kMinViewSize = 256, kMinRatio = 16;
  const Type& type = NodeOf(x)->type;
  if (!NodeOf(x)->tracked || graph::modes.no_grad || HasUnknownSize(type) || type.size() < kMinSize)
    return false;
  double view = 0;
  auto size = static_cast<double>(type.size());
  double lookups = 1;
  for (int axis = 0; const Pick& pick : selection.picks) {
    size *= static_cast<double>(pick.indices.defined() ? 1 : pick.count.code()) /
            static_cast<double>(type.shape[axis]);
    if (pick.indices.defined() && HasUnknownSize(NodeOf(pick.indices)->type)) return false;
    if (pick.indices.defined())
      lookups = std::max(lookups, static_cast<double>(NodeOf(pick.indices)->type.size()));
    const int64_t slice_size = type.size() / type.shape[axis];
    if (!pick.is_whole && view == 0) view = static_cast<double>(slice_size * pick.count.code());
    ++axis;
  }
  return view >= std::max<double>(kMinViewSize, kMinRatio * size * lookups);
}

Tensor Select(const Tensor& x, std::span<const Index> indices) {
  const Call call("operator[]", indices.empty() ? Location() : indices[0].location, x);
  // One list of places serves all the axes of a lone mask.
  if (indices.size() == 1 && IsMask(indices[0])) {
    const auto& mask = std::get<Tensor>(indices[0].value);
    const int axes = ShapeOf(mask).rank();
    if (axes > 0 && axes <= ShapeOf(x).rank() && ShapeOf(mask) == graph::Part(ShapeOf(x), 0, axes))
      return TakeChecked(x, flatten(nonzero(flatten(mask))), 0, axes);
  }
  const Selection selection(ShapeOf(x), indices);
  if (!HasLargeViews(x, selection)) return SelectThroughViews(x, selection);
  const auto [first, last, places, result] = Places(ShapeOf(x), selection);
  return Reshape(TakeChecked(x, places, first, last - first), result);
}

// The shape of a selection that is a box of at least three quarters of a large array.
std::optional<Shape> LargeBoxOf(const Type& type, const Selection& selection) {
  constexpr int64_t kMinSize = 256;
  if (HasUnknownSize(type) || type.size() < kMinSize || !selection.gathered.empty())
    return std::nullopt;
  Dims counts;
  for (const Pick& pick : selection.picks) {
    if (pick.step != 1) return std::nullopt;
    counts.push_back(pick.count.code());
  }
  return 4 * kernels::Product(counts) >= 3 * type.size() ? std::optional(graph::ToShape(counts))
                                                         : std::nullopt;
}

// As pads, which the loops around it can take in. In place, it would touch nearly as much.
Tensor WithBox(const Tensor& x, const Selection& selection, const Tensor& values) {
  std::vector<std::pair<int64_t, int64_t>> margins;
  for (int axis = 0; const Pick& pick : selection.picks)
    margins.emplace_back(pick.start.code(),
                         ShapeOf(x)[axis++] - pick.start.code() - pick.count.code());
  return where(pad(broadcast_to(Convert(true, boolean), ShapeOf(values)), margins),
               pad(values, margins), x);
}

}  // namespace

Tensor updated(Input x, std::initializer_list<Index> indices, Operand values) {
  const Call call("updated", x);
  const Shape& shape = ShapeOf(x);
  // One value under a whole mask needs no read.
  if (indices.size() == 1 && IsMask(*indices.begin()) &&
      (values.number() || ShapeOf(values.tensor()).rank() == 0)) {
    const auto& mask = std::get<Tensor>(indices.begin()->value);
    if (ShapeOf(mask) == shape) return where(mask, ValuesFor(x.tensor(), values, DTypeOf(x)), x);
  }
  const Selection selection(shape, indices);
  if (const std::optional<Shape> box = LargeBoxOf(NodeOf(x)->type, selection)) {
    const Tensor spread =
        broadcast_to(ValuesFor(x.tensor(), values, DTypeOf(x)), graph::ToShape(selection.dims));
    return WithBox(x.tensor(), selection, Reshape(spread, *box));
  }
  const auto [first, last, places, result] = Places(shape, selection);
  const auto around = [&, first = first, last = last](Size length) {
    const Shape outer = graph::Part(shape, 0, first);
    const Shape inner = graph::Part(shape, last, shape.rank());
    if (first == last) return Shape{1, graph::CountOf(shape).code()};
    return graph::Joined(outer, graph::WithAxis(inner, 0, length));
  };
  const Tensor spread = broadcast_to(ValuesFor(x.tensor(), values, DTypeOf(x)), result);
  const Tensor merged =
      Reshape(x.tensor(), around(graph::CountOf(graph::Part(shape, first, last))));
  const Tensor rows = Reshape(spread, around(ShapeOf(places)[0]));
  return Reshape(Apply(Op::kScatterAssign, {NodeOf(merged), NodeOf(places), NodeOf(rows)},
                       graph::Scatter{first, selection.gathered.empty()}),
                 shape);
}

Tensor Tensor::operator[](const Index& index) const { return Select(*this, {&index, 1}); }

Tensor Tensor::operator[](std::initializer_list<Index> indices) const {
  return Select(*this, indices);
}

}  // namespace lull
