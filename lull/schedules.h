// Learning rates as functions of the step, which counts from 0. They have no state to save:
//
//   optimizer.set_learning_rate(schedule(step));
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "lull/types.h"

namespace lull::optim {

using Schedule = std::function<double(int64_t step)>;

Schedule constant_rate(double rate, Location = Location::current());
// These go from rate to final_rate in that many steps, and stay there.
Schedule linear_decay(double rate, int64_t steps, double final_rate = 0,
                      Location = Location::current());
Schedule cosine_decay(double rate, int64_t steps, double final_rate = 0,
                      Location = Location::current());
// These multiply the rate by the factor: at each step, once in every period, or at each milestone.
Schedule exponential_decay(double rate, double factor, Location = Location::current());
Schedule step_decay(double rate, int64_t period, double factor = 0.1,
                    Location = Location::current());
Schedule milestone_decay(double rate, std::vector<int64_t> milestones, double factor = 0.1,
                         Location = Location::current());

// Rises in a line from start_factor times then(0), and after that many steps starts `then`.
Schedule warm_up(int64_t steps, Schedule then, double start_factor = 0,
                 Location = Location::current());

struct OneCycleOptions {
  double rising = 0.3;         // The share of the steps before the peak.
  double start_divisor = 25;   // The peak over the first rate.
  double final_divisor = 1e4;  // The first rate over the last.
};
// Up to the peak and down again, along two cosines. It leaves the momentum alone.
Schedule one_cycle(double peak, int64_t steps, OneCycleOptions options = {},
                   Location = Location::current());

}  // namespace lull::optim
