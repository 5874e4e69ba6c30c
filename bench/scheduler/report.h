// The results as text and as JSON.
#pragma once

#include <string>
#include <vector>

#include "bench/scheduler/results.h"
#include "bench/scheduler/targets.h"

namespace lull::bench {

std::string Text(const Cell& cell);
// Of one graph.
std::string Text(const std::vector<BuildResult>& builds);
std::string Text(const IdleResult& idle);
// With its `worst` readings that miss, or else the nearest one.
std::string Text(const Verdict& verdict, int worst);

std::string Json(const Results& results, const std::vector<Verdict>& verdicts);

}  // namespace lull::bench
