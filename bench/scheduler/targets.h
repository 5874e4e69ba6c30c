// Holds the results against the scheduler's targets.
#pragma once

#include <string>
#include <vector>

#include "bench/scheduler/results.h"

namespace lull::bench {

struct Reading {
  double value;
  std::string where;
};

struct Verdict {
  std::string target;
  double limit;
  bool at_least = false;          // Whether the limit is a floor.
  std::vector<Reading> readings;  // The worst first.

  int misses() const;
  // "met", "missed", or "not measured" if the filters left it no reading.
  std::string status() const;
};

std::vector<Verdict> Judge(const Results& results);

// Such as "tree, 1024 x 10 us, 2 threads".
std::string Describe(const Cell& cell);
// Three digits and a unit.
std::string FormatNs(double ns);

}  // namespace lull::bench
