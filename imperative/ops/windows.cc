#include "imperative/ops/windows.h"

#include <algorithm>
#include <functional>

#include "absl/strings/str_join.h"

namespace lull {

using namespace internal;

namespace {

// For the last so many axes.
Dims NumbersOf(const PerAxis& numbers, int axes) {
  Dims all(Access::outer(numbers).begin(), Access::outer(numbers).end());
  all.insert(all.end(), {numbers.rows, numbers.columns});
  return Dims(all.end() - axes, all.end());
}

}  // namespace

PerAxis::PerAxis(std::initializer_list<int> numbers) : count_(static_cast<int>(numbers.size())) {
  if (count_ < 1 || count_ > max_axes)
    throw ValueError(graph::Text("a window has 1 to ", max_axes, " axes, not ", count_));
  const auto from_end = [&](int place) { return numbers.begin()[std::max(count_ - place, 0)]; };
  columns = from_end(1);
  rows = from_end(2);
  for (int axis = 0; axis < std::ssize(outer_); ++axis) outer_[axis] = from_end(max_axes - axis);
}

std::ostream& operator<<(std::ostream& out, const PerAxis& numbers) {
  const Dims all = NumbersOf(numbers, std::max(Access::count(numbers), 2));
  if (std::ranges::adjacent_find(all, std::not_equal_to()) == all.end()) return out << all[0];
  return out << "{" << absl::StrJoin(all, ", ") << "}";
}

Dims internal::AlongAxes(const char* name, const PerAxis& numbers, int axes, int least) {
  const int count = Access::count(numbers);
  if (axes == 1 && count <= 2 && numbers.rows != numbers.columns)
    Fail<ValueError>("a sequence has one axis, but ", name, " is ", numbers);
  if (count != 1 && count != axes && (axes > 1 || count > 2))
    Fail<ValueError>(name, " needs one number or ", axes, ", one for each axis, but has ", count);
  const Dims all = NumbersOf(numbers, axes);
  if (std::ranges::min(all) < least)
    Fail<ValueError>(name, " must be at least ", least, ", but is ", numbers);
  return all;
}

}  // namespace lull
