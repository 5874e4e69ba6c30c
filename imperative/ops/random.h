// For ops whose kernels make their own draws.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "graph/base/modes.h"
#include "lull/tensor.h"

namespace lull::internal {

struct ReservedDraw {
  Tensor seed;  // An i64 scalar.
  uint64_t number = 0;
};
// A draw owns all the Philox counters under its number, so it never needs to know its size.
ReservedDraw NextDraw();

// While it lives, the seed of each of this thread's draws goes through the function, and then
// through those further out. So each element of a vmap, or iteration of a loop, gets numbers of its
// own.
class SeedVariation {
 public:
  enum Nesting : uint8_t { kNested, kAlone };

  explicit SeedVariation(std::function<Tensor(const Tensor&)> vary, Nesting nesting = kNested)
      : vary_(std::move(vary)), outer_(nesting == kNested ? innermost_ : nullptr) {}

  static Tensor Apply(Tensor seed);

 private:
  static inline constinit thread_local const SeedVariation* innermost_ = nullptr;

  const std::function<Tensor(const Tensor&)> vary_;
  const SeedVariation* const outer_;
  graph::Override<const SeedVariation*> open_{innermost_, this};
};

}  // namespace lull::internal
