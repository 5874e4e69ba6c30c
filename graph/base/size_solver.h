// Finds a trace's unknown sizes from those that are given, in either direction.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/base/size.h"

namespace lull::graph {

// Its functions throw a ShapeError that says where each side of a conflict comes from.
class SizeSolver {
 public:
  // Such as axis 0 of input 1. By default, the body itself.
  struct Source {
    const char* what = nullptr;
    int position = 0, axis = 0;
  };

  explicit SizeSolver(const SizeRules& rules) : rules_(rules), facts_(rules.terms.size()) {}

  // The code may be a plain number too.
  void Give(int64_t code, int64_t number, Source source) { Learn(code, {number, source}); }
  // Draws all conclusions, and checks the trace's demands.
  void Solve();

  // A code that is not one of the trace's stands for itself.
  std::optional<int64_t> operator()(int64_t code) const;

 private:
  struct Fact {
    int64_t number;
    Source source;
  };

  std::optional<Fact> FactOf(int64_t code) const;
  void Learn(int64_t code, const Fact& fact);
  void Apply(const SizeRules::Condition& condition);
  void Apply(const SizeRules::Term& term, int64_t code);
  void Invert(const SizeRules::Term& term, const Fact& result);

  const SizeRules& rules_;
  std::vector<std::optional<Fact>> facts_;
  bool learned_ = false;
};

}  // namespace lull::graph
