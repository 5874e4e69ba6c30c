// What sets one optimizer apart from another.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "lull/optim.h"
#include "lull/tensor.h"

namespace lull::internal {

struct UpdateRule {
  double learning_rate, weight_decay, max_norm;
  // The saved names of the tensors of each variable's shape that it keeps. They start as zeros.
  std::vector<std::string> moments;
  // Updates the moments, and returns what to subtract from the variable. Steps count from 1.
  std::function<Tensor(const Tensor& grad, std::span<Tensor> moments, double rate, int64_t step)>
      change;
  // Whether the decay shrinks the weight, rather than adding to its gradient.
  bool decoupled = false;
  std::string kind;
  std::map<std::string, double> options;  // Those that `change` has captured.
};

// All but the rate, which may change.
inline std::map<std::string, double> OptionsOf(const UpdateRule& rule) {
  std::map options = rule.options;
  options.insert({{"weight_decay", rule.weight_decay}, {"max_norm", rule.max_norm}});
  return options;
}

// Throws ValueError unless the value lies in [0, limit).
void CheckOption(const char* name, double value, double limit = HUGE_VAL);

}  // namespace lull::internal
