// Runs some steps of a workload, for tools that count instructions.
#include <exception>
#include <iostream>
#include <stdexcept>
#include <string>

#include "bench/workloads.h"

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("give a workload and a number of steps");
  const bench::Workload workload = bench::workloads().at(argv[1]).make();
  for (int step = 0; step < std::stoi(argv[2]); ++step) workload.step(step);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "steps: " << error.what() << '\n';
  return 1;
}
