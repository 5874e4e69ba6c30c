// Expands the table's rows into cases, and makes each ready to run.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/ops/table.h"

namespace bench::ops {

inline constexpr std::string_view kAwkward = "awkward", kEveryOp = "every op", kScience = "science",
                                  kSizes = "sizes";

// A row at one size, in one type and direction.
struct Case {
  const Row* row;
  std::string_view group;
  bool product;  // A product, convolution or attention, which are reported apart.
  std::string name, inputs, type = "f32";
  bool backward = false, random = false;
};

std::vector<Case> AllCases();
// Every type and direction of the group "every op", at the small size.
std::vector<Case> SmallCases();

// Makes the inputs, and returns what to time: one step, with its results evaluated. Backward, the
// results are the gradients for the float inputs, and the step computes the op's value too.
std::function<Results()> Prepare(const Case& one);

}  // namespace bench::ops
