// What depends on a placeholder, and so has no value of its own.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/program/placeholder_sets.h"
#include "graph/program/program.h"

namespace lull::graph {

// For each instruction, the placeholders that it depends on, less those of the loops and vmaps that
// it only takes results from. A value of unknown size counts as a placeholder, and a write, which
// is dropped in that case, has none. It follows a program as that grows.
class FreePlaceholders {
 public:
  // Sorted.
  std::span<const Id> Of(const Program& program, Id id) { return sets_.KeysOf(SetOf(program, id)); }
  // Instructions that share a number have the same placeholders.
  PlaceholderSets::Set SetOf(const Program& program, Id id) {
    if (id >= std::ssize(of_)) Extend(program, id);
    return of_[id];
  }

 private:
  void Extend(const Program& program, Id last);

  PlaceholderSets sets_;
  std::vector<PlaceholderSets::Set> of_;
  std::vector<PlaceholderSets::Set> own_;  // The placeholders that each loop and vmap binds.
};

// For each instruction, whether it has any.
std::vector<bool> AbstractValues(const Program& program);

}  // namespace lull::graph
