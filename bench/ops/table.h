// The table of single ops. A row has lull's code and the peers', so that there is no second table.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "lull/tensor.h"

namespace bench::ops {

// What a row's code gives: tensors, which are then evaluated, or numbers that it has read.
struct Results {
  Results() = default;
  Results(lull::Tensor one);
  Results(lull::Tensors many);
  Results(double number);
  Results(std::vector<float> numbers);
  Results(Results&&) noexcept;
  ~Results();

  lull::Tensors tensors;
  std::variant<std::monostate, double, std::vector<float>> host;
};

// All code calls a row's inputs a, b, c and d. Those that the row lacks are undefined.
#define ROW_INPUTS                                                                \
  [[maybe_unused]] const lull::Tensor &a, [[maybe_unused]] const lull::Tensor &b, \
      [[maybe_unused]] const lull::Tensor &c, [[maybe_unused]] const lull::Tensor &d

using Expression = Results(ROW_INPUTS);
using Op = std::function<Expression>;

// One of the two is set. Plain function pointers keep the table quick to compile.
struct Code {
  Expression* op;
  Op (*make_op)(ROW_INPUTS);
};
// The expression to time.
#define OP(...)                                             \
  Code {                                                    \
    .op = [](ROW_INPUTS) -> Results { return __VA_ARGS__; } \
  }
// The same, with a state m that is made once, outside the timing.
#define WITH(state, ...)                                                         \
  Code {                                                                         \
    .make_op = [](ROW_INPUTS) -> Op {                                            \
      return [m = state](ROW_INPUTS) mutable -> Results { return __VA_ARGS__; }; \
    }                                                                            \
  }

struct Row {
  // The op's public name without "lull::", and then any words that tell its rows apart.
  std::string_view name;
  // A word for each, as inputs.h describes. A capital letter is one of the sizes in cases.cc.
  std::string_view inputs;
  // The types to run, of which the first runs at every size. "backward" adds the gradient, and
  // "random" says that the libraries draw different numbers.
  std::string_view variants;
  Code lull;
  // Python, with the names of bench/peers/ops/. Only the last statement is timed.
  std::string_view torch, numpy;
};
using Rows = std::span<const Row>;

inline constexpr std::string_view kFloats = "f32 f64 bf16 backward";
inline constexpr std::string_view kFloatsForward = "f32 f64 bf16";
inline constexpr std::string_view kNumbers = "f32 f64 bf16 i32 u8 backward";
inline constexpr std::string_view kNumbersForward = "f32 f64 bf16 i32 u8";
// For ops that only move elements, to which a type is just a width.
inline constexpr std::string_view kWidths = "f32 f64 bf16 u8 backward";
inline constexpr std::string_view kWidthsForward = "f32 f64 bf16 u8";

Rows ElementwiseRows();
Rows ReductionRows();
Rows MovementRows();
Rows CreationRows();
Rows LayerRows();
Rows ProductRows();
Rows ScienceRows();
// Each of these is one case, with a free name, literal sizes, and at most "backward" and "random".
Rows AwkwardRows();
Rows AwkwardProductRows();
Rows SizeRows();

}  // namespace bench::ops
