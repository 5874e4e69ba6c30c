// kLoop, as nodes and as instructions. Its body is no separate graph: it is whatever depends on its
// placeholders. So what does not change between iterations is outside it from the start.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/program/op.h"

namespace lull::graph {

// Its type has one axis, whose size bounds the iterations, and is the number of rows of a kStack.
// A loop that may run longer is given this many, which no memory holds.
inline constexpr int64_t kMaxLoopRows = int64_t{1} << 44;

template <class T>
struct LoopOp {
  // A placeholder for the value at the start of an iteration.
  struct State {
    T placeholder, first, next;
  };
  // A placeholder for one row.
  struct Item {
    T placeholder, sequence;
  };

  T index{};  // An i64 placeholder that counts from 0, on every device.
  T count{};  // An i64 on the host: the most iterations.
  // If there is one, a boolean that is computed before each iteration, and ends the loop if false.
  std::vector<T> test;
  std::vector<State> states;
  std::vector<Item> items;
  // Values of the body. Any that a kStack takes depends on nothing outside that these and the
  // other operands do not.
  std::vector<T> outputs;
  bool reverse = false;        // From the last index to the first.
  DeviceIndex device = kHost;  // Where the test runs.

  static LoopOp Unpack(Attribute attribute, std::span<const T> operands) {
    const auto spec = attribute.As<LoopSpec>();
    LoopOp loop{.index = operands[0],
                .count = operands[1],
                .reverse = spec.reverse != 0,
                .device = static_cast<DeviceIndex>(spec.device)};
    auto at = operands.begin() + 2;
    if (spec.has_test) loop.test = {*at++};
    for (int64_t i = 0; i < spec.states; ++i, at += 3) loop.states.push_back({at[0], at[1], at[2]});
    for (int64_t i = 0; i < spec.items; ++i, at += 2) loop.items.push_back({at[0], at[1]});
    loop.outputs.assign(at, operands.end());
    return loop;
  }

  LoopSpec attribute() const {
    return {std::ssize(states), std::ssize(items), device, !test.empty(), reverse};
  }

  std::vector<T> operands() const {
    std::vector<T> all = {index, count};
    all.insert(all.end(), test.begin(), test.end());
    for (const State& state : states)
      all.insert(all.end(), {state.placeholder, state.first, state.next});
    for (const Item& item : items) all.insert(all.end(), {item.placeholder, item.sequence});
    all.insert(all.end(), outputs.begin(), outputs.end());
    return all;
  }

  std::vector<T> placeholders() const {
    std::vector<T> all;
    all.reserve(1 + states.size() + items.size());
    all.push_back(index);
    for (const State& state : states) all.push_back(state.placeholder);
    for (const Item& item : items) all.push_back(item.placeholder);
    return all;
  }

  // What each iteration computes.
  std::vector<T> computed() const {
    std::vector<T> all = test;
    for (const State& state : states) all.push_back(state.next);
    all.insert(all.end(), outputs.begin(), outputs.end());
    return all;
  }
};

constexpr bool IsLoopResult(Op op) {
  return op == Op::kStack || op == Op::kFinal || op == Op::kIterations;
}

}  // namespace lull::graph
