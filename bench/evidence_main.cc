// Writes the arrays of one workload that bench/compare checks against libtorch's.
#include <exception>
#include <iostream>

#include "bench/evidence.h"
#include "bench/workloads.h"
#include "lull/lull.h"

int main(int argc, char** argv) try {
  if (argc != 3 || !bench::workloads().contains(argv[1])) {
    std::cerr << "Usage: evidence WORKLOAD FILE\n";
    return 2;
  }
  bench::Evidence arrays;
  for (const lull::Tensor& tensor : bench::workloads().at(argv[1]).make().evidence()) {
    arrays.push_back(tensor.to_vector());
  }
  bench::write_evidence(arrays, argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "evidence: " << error.what() << '\n';
  return 1;
}
