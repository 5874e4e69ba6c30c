// Keys's cubic filter, for numbers and for tensors.
#pragma once

namespace lull::internal {

// At a distance up to 1, and from 1 to 2.
template <class T>
T InnerCubic(const T& distance, double slope) {
  return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1;
}
template <class T>
T OuterCubic(const T& distance, double slope) {
  return (((distance - 5) * distance + 8) * distance - 4) * slope;
}

}  // namespace lull::internal
