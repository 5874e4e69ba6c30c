// Writes the arrays of one workload that are checked against libtorch's or PyTorch's.
#include <exception>
#include <iostream>

#include "bench/choice.h"
#include "bench/evidence.h"
#include "lull/lull.h"

int main(int argc, char** argv) try {
  const bench::Choice choice = bench::choose(argc, argv, {"FILE"});
  const lull::Defaults on(choice.device);
  bench::Evidence arrays;
  for (const lull::Tensor& tensor : choice.spec.make().evidence()) {
    arrays.push_back(tensor.to_vector());
  }
  bench::write_evidence(arrays, choice.operands[0]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "evidence: " << error.what() << '\n';
  return 1;
}
