// Statements that move elements.
#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <utility>

#include "tests/random_programs/formulas.h"
#include "tests/random_programs/program.h"

namespace lull::test {
namespace {

void Permute(Program& p) {
  const Value x = p.Any(2);
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  for (int i = 1; i < x.rank(); ++i) std::swap(order[i], order[p.Below(i + 1)]);
  p.Define(Describe("transpose", x.name, ToString({order.begin(), order.end()})),
           transpose(x.tensor, order), Transpose(x.expected, order));
}

void Reshape(Program& p) {
  const Value x = p.Any();
  Dims shape = {Count(x.shape())};
  for (int cuts = p.Below(3); cuts > 0; --cuts) {
    const int64_t factor = std::gcd(shape.back(), int64_t{1} + p.Below(6));
    shape.back() /= factor;
    shape.insert(shape.end() - p.Below(2), factor);
  }
  p.Define(Describe("reshape", x.name), reshape(x.tensor, shape), {shape, x.expected.data});
}

void Expand(Program& p) {
  const Value x = p.Any();
  Dims shape = x.shape();
  if (p.OneIn(2)) shape.insert(shape.begin(), 1);
  for (int64_t& size : shape) size = size == 1 ? 1 + p.Below(3) : size;
  p.Define(Describe("broadcast_to", x.name), broadcast_to(x.tensor, shape),
           Broadcast(x.expected, shape));
}

void Reorder(Program& p) {
  const Value x = p.Any(1);
  const int axis = p.Attribute(x.rank());
  const int64_t size = x.shape()[axis], shift = p.Below(size);
  if (p.OneIn(2)) {
    p.Define(Describe("flip", x.name, axis), flip(x.tensor, axis), Flip(x.expected, axis));
  } else {
    p.Define(Describe("roll", x.name, shift, axis), roll(x.tensor, shift, axis),
             Take(x.expected, Range(-shift, size - shift), axis));
  }
}

// The first or the last axis, at a start that changes from run to run.
void Cut(Program& p) {
  const Value x = p.Any(1);
  const int axis = p.OneIn(2) ? 0 : x.rank() - 1;
  const int64_t size = x.shape()[axis], step = 1 + p.Below(2);
  const int64_t span = 1 + p.Below(size), start = p.Positions(1, 0, size - span + 1)[0];
  const auto cut = [&](const Index& i) {
    return axis == 0 ? x.tensor[i] : x.tensor[{ellipsis, i}];
  };
  if (p.OneIn(3)) {
    Expected expected = Take(x.expected, {start}, axis);
    expected.shape.erase(expected.shape.begin() + axis);
    p.Define(Describe("index", x.name, start, "on axis", axis), cut(start), expected);
  } else {
    p.Define(Describe("slice", x.name, start, start + span, step, "on axis", axis),
             cut(Slice{start, start + span, step}),
             Take(x.expected, Range(start, start + span, step), axis));
  }
}

void Lookup(Program& p) {
  const Value x = p.Any(1);
  const int axis = p.Below(x.rank());
  const Dims positions = p.Positions(1 + p.Below(5), -x.shape()[axis], x.shape()[axis]);
  p.Define(Describe("take", x.name, ToString(positions), axis),
           take(x.tensor, Indices(positions), axis), Take(x.expected, positions, axis));
}

void Join(Program& p) {
  const Value a = p.Float(1);
  const int axis = p.Below(a.rank());
  Dims shape = a.shape();
  if (p.OneIn(2)) shape[axis] = 1 + p.Below(3);
  const Value b = p.Shaped(shape);
  p.Define(Describe("concat", a.name, b.name, axis), concat({a.tensor, b.tensor}, axis),
           Concat(a.expected, b.expected, axis));
}

void Surround(Program& p) {
  const Value x = p.Float(1);
  Widths widths(x.rank());
  std::string text;
  for (auto& [before, after] : widths) {
    before = p.Below(2);
    after = p.OneIn(2) ? p.Below(3) : 0;
    text += ToString({before, after});
  }
  const double fill = p.OneIn(2) ? 0 : p.Number();
  p.Define(Describe("pad", x.name, text, fill), pad(x.tensor, widths, fill),
           Pad(x.expected, widths, Exact(fill)));
}

void Repeat(Program& p) {
  const Value x = p.Any(1);
  const int axis = p.Below(x.rank());
  Dims positions = Range(0, 2 * x.shape()[axis]), times(x.rank(), 1);
  times[axis] = 2;
  if (p.OneIn(2)) {
    p.Define(Describe("tile", x.name, axis), tile(x.tensor, times),
             Take(x.expected, positions, axis));
    return;
  }
  for (int64_t& position : positions) position /= 2;
  p.Define(Describe("repeat", x.name, axis), repeat(x.tensor, 2, axis),
           Take(x.expected, positions, axis));
}

void SplitAndSwap(Program& p) {
  const Value x = p.Any(1);
  const int axis = p.Attribute(x.rank());
  const int64_t size = x.shape()[axis];
  if (size % 2 != 0) return;
  const auto [first, second] = split<2>(x.tensor, axis);
  const Value half = p.Define(Describe("second half of", x.name, axis), second,
                              Take(x.expected, Range(size / 2, size), axis));
  if (p.OneIn(2)) return;
  p.Define(Describe("concat", half.name, "and the first half"), concat({second, first}, axis),
           Take(x.expected, Range(size / 2, size / 2 + size), axis));
}

void Triangle(Program& p) {
  const Value x = p.Float(2);
  const int64_t k = p.Positions(1, -1, 2)[0];
  p.Define(Describe("tril", x.name, k), tril(x.tensor, k), Generate(x.shape(), [&](const Dims& i) {
             return i.back() <= i.end()[-2] + k ? x.expected.at(i) : Exact(0);
           }));
}

// Whatever order rounding gives, no sorted value moves further than the least certain one.
void Sort(Program& p) {
  const Value x = p.Float(1);
  const int axis = p.Attribute(x.rank());
  if (x.shape()[axis] > 40) return;
  p.Define(Describe("stop_gradient of sort", x.name, axis), stop_gradient(sort(x.tensor, axis)),
           Generate(x.shape(), [&](Dims i) {
             const int64_t place = i[axis];
             Scalars line;
             for (i[axis] = 0; i[axis] < x.shape()[axis]; ++i[axis])
               line.push_back(x.expected.at(i));
             std::ranges::sort(line, {}, &Scalar::value);
             return Scalar{{line[place].value, std::ranges::max(line, {}, &Scalar::error).error}};
           }));
}

void Scatter(Program& p) {
  const Value x = p.Float(1);
  Dims shape = x.shape();
  const Dims rows = p.Positions(1 + p.Below(3), 0, shape[0]);
  shape[0] = std::ssize(rows);
  const Value values = p.Shaped(shape);
  const int kind = p.Below(3);
  const Tensor result = kind == 0 ? updated(x.tensor, {Indices(rows)}, values.tensor)
                        : kind == 1
                            ? scatter_add(x.tensor, Indices(rows), values.tensor)
                            : x.tensor + row_sparse(values.tensor, Indices(rows), x.shape());
  p.Define(Describe(std::array{"updated", "scatter_add", "add row_sparse"}[kind], x.name,
                    ToString(rows), values.name),
           result, Generate(x.shape(), [&](Dims i) {
             const int64_t row = i[0];
             Scalars terms = {x.expected.at(i)};
             for (i[0] = 0; i[0] < std::ssize(rows); ++i[0]) {
               if (rows[i[0]] == row) terms.push_back(values.expected.at(i));
             }
             return kind == 0 ? terms.back() : p.tape().Sum(terms);
           }));
}

void ChangeStorage(Program& p) {
  const Value x = p.Matrix();
  const Storage storage = p.OneIn(2) ? Storage::csr : Storage::row_sparse;
  p.Define(Describe("stop_gradient", x.name, "as", storage),
           to_storage(stop_gradient(x.tensor), storage), Map(x.expected, Detach));
}

constexpr Statement kStatements[] = {
    {3, Permute},  {3, Reshape}, {2, Expand},   {2, Reorder},       {3, Cut},
    {2, Lookup},   {2, Join},    {2, Surround}, {1, Repeat},        {1, SplitAndSwap},
    {1, Triangle}, {1, Sort},    {2, Scatter},  {1, ChangeStorage},
};

}  // namespace

std::span<const Statement> Arrangement() { return kStatements; }

}  // namespace lull::test
