// Holds the results against the scheduler's targets.
#pragma once

#include <benchmark/benchmark.h>

#include <map>
#include <string>
#include <vector>

namespace lull::bench {

// The median counters of each benchmark, by the name that grid.h gives it.
using Results = std::map<std::string, benchmark::UserCounters>;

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
  // "met", "missed", or "not measured" if the filter left it no reading.
  std::string status() const;
};

std::vector<Verdict> Judge(const Results& results);

// Displays what --benchmark_format asks for, and then the verdicts.
class TargetReporter : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& context) override { return display_->ReportContext(context); }
  void ReportRuns(const std::vector<Run>& runs) override;
  void Finalize() override;

 private:
  BenchmarkReporter* display_ = benchmark::CreateDefaultDisplayReporter();  // The library owns it.
  Results results_;
};

}  // namespace lull::bench
