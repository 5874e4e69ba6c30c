// The workloads' inputs. Every library draws them in the same order, so all compute the same
// numbers. Draw once per statement: C++ evaluates a call's arguments in no fixed order.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

namespace bench {

// Uses no std distribution, because their algorithms differ between standard libraries.
class DataStream {
 public:
  // With mean 0 and the given standard deviation.
  std::vector<float> uniform(int64_t count, double deviation = 1) {
    std::vector<float> values(count);
    for (float& value : values) {
      const double centered = static_cast<double>(engine_()) / 0x1p31 - 1;
      value = static_cast<float>(centered * 1.732 * deviation);
    }
    return values;
  }

  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }

  // In [0, limit).
  std::vector<int64_t> integers(int64_t count, int64_t limit) {
    std::vector<int64_t> values(count);
    for (int64_t& value : values) value = below(limit);
    return values;
  }

 private:
  std::mt19937 engine_{0};
};

// A factor that makes each step's input new, so that no cache of values can answer.
inline double drift(int step) { return 1 + 1e-4 * step; }

}  // namespace bench
