// A client whose headers and libraries have the names of lull's.
#include <hwy/highway.h>

#include <cstdlib>
#include <iostream>
#include <string>

#include "absl/base/config.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "graph/nodes/node.h"
#include "graph/program/op.h"
#include "kernels/memory/buffer.h"
#include "lull/lull.h"

#if __has_include("graph/flush/flush.h") || __has_include("xbyak/xbyak.h")
#error "The client can see lull's private headers."
#endif

// The client's own copies of what lull uses, which lull must never call.
int64_t hwy::SupportedTargets() { std::abort(); }

int main() {
  std::cout << "headers " << sizeof(RootNode) + sizeof(RootBuffer) + sizeof(NestedOp) << '\n';
  std::cout << "abseil " << ABSL_LTS_RELEASE_VERSION << '\n';
  std::cout << "highway " << HWY_MAJOR << '.' << HWY_MINOR << '\n';

  absl::flat_hash_map<std::string, lull::Tensor> ones;
  for (int size : {3, 500}) ones[absl::StrCat("ones", size)] = lull::ones({size, size});
  const lull::Tensor large = ones.at("ones500");
  std::cout << "product " << mean(matmul(large, large)).item() << '\n';
  // It would not be, had lull been compiled with the client's -ffast-math.
  const lull::Tensor zero = lull::zeros({}, lull::f64);
  std::cout << "nan " << isnan(zero / zero).item() << '\n';
  try {
    matmul(ones.at("ones3"), large);
  } catch (const lull::ShapeError& error) {
    std::cout << "caught " << error.what() << '\n';
  }
}
