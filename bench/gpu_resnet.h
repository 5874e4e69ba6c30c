#pragma once

#include <cstdint>
#include <vector>

#include "bench/workloads.h"

namespace bench {

struct ResNetSize {
  std::vector<int> depths;  // The bottlenecks of each stage.
  int64_t width, side, batch;
};

// A step of SGD in bf16. bench/peers/pytorch_resnet.py has the same model.
Workload resnet(const ResNetSize& size);

}  // namespace bench
