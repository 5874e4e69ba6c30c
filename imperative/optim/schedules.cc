#include "lull/schedules.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "graph/base/call.h"
#include "imperative/optim/update_rule.h"
#include "lull/nn.h"
#include "lull/optim.h"

namespace lull::optim {

using graph::Call;
using graph::Fail;
using internal::CheckOption;

namespace {

void CheckPositive(const char* name, double value) {
  if (!(value > 0)) Fail<ValueError>(name, " must be positive, but is ", value);
}

// The curve, with a check of the step that names the call in progress.
Schedule Checked(Schedule curve) {
  return [origin = graph::current_call, curve = std::move(curve)](int64_t step) {
    const Call call(origin.name, origin.location);
    if (step < 0) Fail<ValueError>("the step cannot be negative, but is ", step);
    return curve(step);
  };
}

// From 0 to 1, where it stays.
double Progress(double done, double total) { return done < total ? done / total : 1; }

double Cosine(double from, double to, double progress) {
  return std::lerp(from, to, (1 - std::cos(std::numbers::pi * progress)) / 2);
}

}  // namespace

Schedule constant_rate(double rate, Location location) {
  const Call call("constant_rate", location);
  return exponential_decay(rate, 1);
}

Schedule linear_decay(double rate, int64_t steps, double final_rate, Location location) {
  const Call call("linear_decay", location);
  CheckOption("rate", rate);
  CheckOption("final_rate", final_rate);
  CheckPositive("steps", steps);
  return Checked([=](int64_t step) { return std::lerp(rate, final_rate, Progress(step, steps)); });
}

Schedule cosine_decay(double rate, int64_t steps, double final_rate, Location location) {
  const Call call("cosine_decay", location);
  CheckOption("rate", rate);
  CheckOption("final_rate", final_rate);
  CheckPositive("steps", steps);
  return Checked([=](int64_t step) { return Cosine(rate, final_rate, Progress(step, steps)); });
}

Schedule exponential_decay(double rate, double factor, Location location) {
  const Call call("exponential_decay", location);
  return step_decay(rate, 1, factor);
}

Schedule step_decay(double rate, int64_t period, double factor, Location location) {
  const Call call("step_decay", location);
  CheckOption("rate", rate);
  CheckOption("factor", factor);
  CheckPositive("period", period);
  return Checked([=](int64_t step) {
    const int64_t periods = step / period;
    return rate * std::pow(factor, periods);
  });
}

Schedule milestone_decay(double rate, std::vector<int64_t> milestones, double factor,
                         Location location) {
  const Call call("milestone_decay", location);
  CheckOption("rate", rate);
  CheckOption("factor", factor);
  for (const int64_t milestone : milestones) CheckOption("a milestone", milestone);
  return Checked([rate, factor, milestones = std::move(milestones)](int64_t step) {
    const auto passed = std::ranges::count_if(milestones, [&](int64_t at) { return at <= step; });
    return rate * std::pow(factor, passed);
  });
}

Schedule warm_up(int64_t steps, Schedule then, double start_factor, Location location) {
  const Call call("warm_up", location);
  CheckOption("steps", steps);
  CheckOption("start_factor", start_factor);
  if (!then) Fail<ValueError>("the schedule that follows is empty");
  return Checked([steps, start_factor, then = std::move(then)](int64_t step) {
    if (step >= steps) return then(step - steps);
    return then(0) * std::lerp(start_factor, 1.0, Progress(step, steps));
  });
}

Schedule one_cycle(double peak, int64_t steps, OneCycleOptions options, Location location) {
  const Call call("one_cycle", location);
  CheckOption("peak", peak);
  CheckPositive("steps", steps);
  CheckOption("rising", options.rising, 1);
  CheckPositive("start_divisor", options.start_divisor);
  CheckPositive("final_divisor", options.final_divisor);
  const double first = peak / options.start_divisor;
  const double last = first / options.final_divisor;
  // As in PyTorch, the peak need not fall on a step, and the last rate is that of the last step.
  const double top = options.rising * steps - 1;
  return Checked([=](int64_t step) {
    if (step <= top) return Cosine(first, peak, Progress(step, top));
    return Cosine(peak, last, Progress(step - top, steps - 1 - top));
  });
}

}  // namespace lull::optim
