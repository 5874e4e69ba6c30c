// Sizes that only a tensor's value can tell, as that of `nonzero`.
#pragma once

#include <cstdint>
#include <vector>

#include "imperative/core/record.h"

namespace lull::internal {

struct DataSize {
  Tensor count;
  int64_t code;
};

// The sizes read by the Subgraph whose body is being traced, if there is one.
inline constinit thread_local std::vector<DataSize>* data_sizes = nullptr;

// An i64 scalar as a size. It is read now, unless a Subgraph's body is being traced.
inline Size SizeFrom(const Tensor& count) {
  if (data_sizes == nullptr) return count.item<int64_t>();
  return data_sizes->emplace_back(count, graph::SizeTrace::Current()->NewSize().code()).code;
}

}  // namespace lull::internal
