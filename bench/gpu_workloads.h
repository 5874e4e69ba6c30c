// The workloads that are sized for a GPU. bench/peers/pytorch_workloads.py is PyTorch's side.
#pragma once

#include <map>
#include <string>

#include "bench/workloads.h"

namespace bench {

// By name. The small ones are for simulators and sanitizers, and include a `pointwise`.
std::map<std::string, WorkloadSpec> gpu_workloads(bool small);

}  // namespace bench
