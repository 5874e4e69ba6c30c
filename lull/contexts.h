// Child graphs and contexts: guards that hold on this thread until they are destroyed.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "lull/tensor.h"
#include "lull/types.h"

namespace lull {

// A child graph whose history ends with it. Open one for each step of a loop.
class Step {
 public:
  [[nodiscard]] explicit Step(std::string_view name = "step");
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step();

 private:
  uint64_t id_;
};

// A child graph that gradients flow out of. Its name appears in error messages.
class Scope {
 public:
  [[nodiscard]] explicit Scope(std::string_view name);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  uint64_t id_;
};

// Calls body inside a Scope.
template <std::invocable F>
std::invoke_result_t<F> tidy(std::string_view name, F body) {
  const Scope scope(name);
  return std::move(body)();
}

// The value as a constant of the root graph.
Tensor keep(Input x);

// Ops record no history. NoGrad(false) turns recording back on.
class NoGrad {
 public:
  [[nodiscard]] explicit NoGrad(bool on = true);
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad();

 private:
  bool outer_;
};

// The type and device of new tensors that name none. The type must be a float. For all
// threads, set Config::default_dtype.
class Defaults {
 public:
  [[nodiscard]] explicit Defaults(Options options, Location = Location::current());
  Defaults(const Defaults&) = delete;
  Defaults& operator=(const Defaults&) = delete;
  ~Defaults();

 private:
  std::optional<DType> outer_dtype_;
  Device outer_device_;
};

// The f32 products whose operands a GPU may round to 10 bits of mantissa, for its tensor cores.
enum class Tf32 : uint8_t { none, convolutions, all };

// Mixed precision. Matmuls, convolutions and attention round their operands and results to the
// type, f16 or bf16; softmax, norms and losses give f32. f64 and integers are left alone, and
// variables keep their type, as do their gradients. Autocast(bf16, false) turns it back off, and
// TF32 with it.
class Autocast {
 public:
  [[nodiscard]] explicit Autocast(DType dtype = bf16, bool on = true,
                                  Location = Location::current());
  // Types stay as they are, and so do the CPU's results. The products' gradients follow them.
  [[nodiscard]] explicit Autocast(Tf32 products);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  std::optional<DType> outer_dtype_;
  Tf32 outer_products_;
};

// A gradient of what is recorded or requested here picks its own checkpoints: it stores only a few
// of the forward pass's values, and computes the rest again, with the same random draws.
class AutoCheckpoint {
 public:
  [[nodiscard]] explicit AutoCheckpoint(bool on = true);
  AutoCheckpoint(const AutoCheckpoint&) = delete;
  AutoCheckpoint& operator=(const AutoCheckpoint&) = delete;
  ~AutoCheckpoint();

 private:
  bool outer_;
};

// Throws ScopeError at an op outside any Step or Scope, and at the use of a tensor after its Step
// has closed, unless it went through keep.
class SafeMode {
 public:
  [[nodiscard]] SafeMode();
  SafeMode(const SafeMode&) = delete;
  SafeMode& operator=(const SafeMode&) = delete;
  ~SafeMode();

 private:
  bool outer_;
};

struct DebugOptions {
  bool infinities = false;  // Whether an op that makes one from finite inputs fails too.
};
// For what is recorded or computed here: the first op whose result or derivative has a NaN fails,
// with a ValueError at the read. A gradient for a variable that was written after y read it throws.
class DebugMode {
 public:
  [[nodiscard]] DebugMode() : DebugMode(DebugOptions()) {}
  [[nodiscard]] explicit DebugMode(DebugOptions options);
  DebugMode(const DebugMode&) = delete;
  DebugMode& operator=(const DebugMode&) = delete;
  ~DebugMode();

 private:
  uint8_t outer_;
};

}  // namespace lull
