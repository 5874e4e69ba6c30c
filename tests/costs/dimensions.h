// Programs whose work should grow as one number does.
#pragma once

#include <functional>
#include <span>

namespace lull::test {

struct Dimension {
  const char* name;
  int size;  // It is run at this, and at ten times this.
  void (*run)(int size);
};

std::span<const Dimension> Dimensions();

}  // namespace lull::test
