// Named variables and layers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lull/tensor.h"
#include "lull/types.h"

namespace lull {

using Initializer = std::function<Tensor(const Shape&)>;

// Weights are [out, in, ...], as in PyTorch.
namespace init {
Initializer zeros();
Initializer ones();
Initializer normal(double deviation);
// Uniform, with variance 2 / (fan_in + fan_out).
Initializer glorot();
// Normal, with variance 2 / fan_in.
Initializer kaiming();
}  // namespace init

struct RestoreReport {
  std::vector<std::string> missing, unexpected;
};

// A shared handle to a namespace of variables: (p / "fc1").get("weight", ...) is "fc1.weight".
class Parameters {
 public:
  // A new, empty root.
  Parameters();

  Parameters operator/(std::string_view name) const;
  template <Integer I>
  Parameters operator/(I index) const {
    return *this / std::to_string(index);
  }

  // The variable of that name, created if there is none. Another shape is a ShapeError.
  Variable get(std::string_view name, const Shape& shape, const Initializer& initializer,
               bool trainable = true, Location = Location::current()) const;
  // An unknown name is a ValueError.
  Variable at(std::string_view name, Location = Location::current()) const;
  // Those in this namespace and below it, in the order of creation.
  Variables trainable() const;
  // The current values, without history. Names are relative to this namespace.
  NamedTensors state() const;
  // Assigns all of the values or none, converting their types. If strict, the names must match.
  RestoreReport restore(const NamedTensors& state, bool strict = true,
                        Location = Location::current()) const;

 private:
  struct Store;

  std::shared_ptr<Store> store_;
  std::string prefix_;
};

namespace nn {

struct LinearOptions {
  bool bias = true;
};
// linear(x, weight, bias), initialized as PyTorch does.
struct Linear {
  Linear(const Parameters& parameters, int64_t in, int64_t out, LinearOptions options = {},
         Location = Location::current());
  Tensor operator()(Input x) const;

  Variable weight;  // [out, in]
  Variable bias;    // [out], or undefined.
};

}  // namespace nn
}  // namespace lull
