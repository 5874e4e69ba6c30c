// Row-major host arrays and the plainest possible loops over them: the source of expected values.
// Axes are never negative here.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace lull::test {

using Dims = std::vector<int64_t>;
using Values = std::vector<double>;
using Widths = std::vector<std::pair<int64_t, int64_t>>;

int64_t Count(const Dims& shape);
// Moves to the next index in row-major order.
void Advance(Dims& index, const Dims& shape);
// Ignores the index on axes that the shape lacks or has with size 1, which is broadcasting.
int64_t Offset(const Dims& index, const Dims& shape);
bool Broadcastable(const Dims& a, const Dims& b);
Dims BroadcastDims(const Dims& a, const Dims& b);
// "(2, 3)".
std::string ToString(const Dims& dims);

template <class T>
struct ArrayOf {
  int rank() const { return static_cast<int>(shape.size()); }
  const T& at(const Dims& index) const { return data[Offset(index, shape)]; }

  Dims shape;
  std::vector<T> data;
};
using Array = ArrayOf<double>;

Array Uniform(const Dims& shape, double low, double high, uint64_t seed);
// 0, 1, 2 and so on.
Array Iota(const Dims& shape);
// The nearest number with that many significant bits, and with denormals below 2^min_exponent.
double RoundToBits(double x, int bits, int min_exponent);

template <class F>
auto Generate(const Dims& shape, F element) {
  ArrayOf<decltype(element(shape))> result{shape, {}};
  Dims index(shape.size());
  for (int64_t left = Count(shape); left > 0; --left, Advance(index, shape)) {
    result.data.push_back(element(index));
  }
  return result;
}

template <class T, class F>
ArrayOf<T> Map(ArrayOf<T> x, F f) {
  for (T& element : x.data) element = f(element);
  return x;
}

template <class T, class F>
ArrayOf<T> Zip(const ArrayOf<T>& a, const ArrayOf<T>& b, F f) {
  return Generate(BroadcastDims(a.shape, b.shape),
                  [&](const Dims& i) -> T { return f(a.at(i), b.at(i)); });
}

template <class T>
ArrayOf<T> Broadcast(const ArrayOf<T>& x, const Dims& shape) {
  return Generate(shape, [&](const Dims& i) { return x.at(i); });
}

// Calls f with the elements that fall on each place of the result.
template <class T, class F>
ArrayOf<T> Reduce(const ArrayOf<T>& x, const std::vector<int>& axes, bool keep_dims, const F& f) {
  Dims kept = x.shape, dropped, index(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) > 0) {
      kept[axis] = 1;
    } else {
      dropped.push_back(x.shape[axis]);
    }
  }
  std::vector<std::vector<T>> groups(Count(kept));
  for (const T& element : x.data) {
    groups[Offset(index, kept)].push_back(element);
    Advance(index, x.shape);
  }
  ArrayOf<T> result{keep_dims ? kept : dropped, {}};
  for (const std::vector<T>& group : groups) result.data.push_back(f(group));
  return result;
}

template <class T>
ArrayOf<T> Transpose(const ArrayOf<T>& x, const std::vector<int>& order) {
  Dims shape, from(x.rank());
  for (int axis : order) shape.push_back(x.shape[axis]);
  return Generate(shape, [&](const Dims& i) {
    for (int axis = 0; axis < x.rank(); ++axis) from[order[axis]] = i[axis];
    return x.at(from);
  });
}

// Slices, flips, rolls and repeats are all this, with the right positions.
template <class T>
ArrayOf<T> Take(const ArrayOf<T>& x, const Dims& positions, int axis) {
  Dims shape = x.shape, from;
  shape[axis] = static_cast<int64_t>(positions.size());
  return Generate(shape, [&](const Dims& i) {
    from = i;
    from[axis] = (positions[i[axis]] + x.shape[axis]) % x.shape[axis];
    return x.at(from);
  });
}
// start, start + step and so on, short of stop.
Dims Range(int64_t start, int64_t stop, int64_t step = 1);

template <class T>
ArrayOf<T> Flip(const ArrayOf<T>& x, int axis) {
  return Take(x, Range(x.shape[axis] - 1, -1, -1), axis);
}

template <class T>
ArrayOf<T> Concat(const ArrayOf<T>& a, const ArrayOf<T>& b, int axis) {
  Dims shape = a.shape;
  shape[axis] += b.shape[axis];
  return Generate(shape, [&](Dims i) {
    if (i[axis] < a.shape[axis]) return a.at(i);
    i[axis] -= a.shape[axis];
    return b.at(i);
  });
}

template <class T>
ArrayOf<T> Pad(const ArrayOf<T>& x, const Widths& widths, T fill) {
  Dims shape = x.shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape[axis] += widths[axis].first + widths[axis].second;
  }
  return Generate(shape, [&](Dims i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      i[axis] -= widths[axis].first;
      if (i[axis] < 0 || i[axis] >= x.shape[axis]) return fill;
    }
    return x.at(i);
  });
}

// Both have at least two axes. dot gets a row and a column.
template <class T, class F>
ArrayOf<T> MatMul(const ArrayOf<T>& a, const ArrayOf<T>& b, F dot) {
  const int64_t inner = a.shape.back(), columns = b.shape.back();
  Dims shape =
      BroadcastDims({a.shape.begin(), a.shape.end() - 2}, {b.shape.begin(), b.shape.end() - 2});
  shape.insert(shape.end(), {a.shape.end()[-2], columns});
  std::vector<T> row(inner), column(inner);
  Dims in_a, in_b;
  return Generate(shape, [&](const Dims& i) -> T {
    in_a = in_b = i;
    in_a.back() = in_b.end()[-2] = 0;
    const int64_t row_start = Offset(in_a, a.shape), column_start = Offset(in_b, b.shape);
    for (int64_t k = 0; k < inner; ++k) {
      row[k] = a.data[row_start + k];
      column[k] = b.data[column_start + k * columns];
    }
    return dot(row, column);
  });
}

// These accumulate in long double.
double Sum(const Values& values);
double Dot(const Values& a, const Values& b);
double LogSumExp(const Values& values);

}  // namespace lull::test
