#include "graph/ops/window.h"

#include <map>
#include <mutex>
#include <vector>

namespace lull::graph {
namespace {

struct WindowTable {
  std::mutex mutex;
  std::vector<Window> windows;
  std::map<Window, int64_t> numbers;
};

WindowTable& Table() {
  static WindowTable& table = *new WindowTable;
  return table;
}

}  // namespace

int64_t PackWindow(const Window& window) {
  WindowTable& table = Table();
  const std::lock_guard lock(table.mutex);
  if (const auto found = table.numbers.find(window); found != table.numbers.end()) {
    return found->second;
  }
  table.windows.push_back(window);
  return table.numbers[window] = std::ssize(table.windows) - 1;
}

kernels::Sweep SweepOf(int64_t attribute, const Shape& input, const Shape& output) {
  WindowTable& table = Table();
  const std::lock_guard lock(table.mutex);
  const auto& [down, across] = table.windows[attribute];
  return {{down, input[2], output[2]}, {across, input[3], output[3]}};
}

}  // namespace lull::graph
