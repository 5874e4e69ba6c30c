// Algorithms 7.4, 3.5 and 3.6 of Nocedal and Wright's "Numerical Optimization".
#include <algorithm>
#include <cmath>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "imperative/science/solver.h"
#include "lull/gradients.h"

namespace lull::optim {

using namespace internal;

namespace {

using Objective = std::function<std::pair<Tensor, Tensor>(const Tensor&)>;

// A point on the line that is searched.
struct Trial {
  bool is_finite() const { return std::isfinite(value) && std::isfinite(slope); }

  Tensor x, gradient;
  double step, value, slope, peak;
};

// Where the cubic through both has its minimum, kept away from the ends. Otherwise the middle.
double CubicStep(const Trial& a, const Trial& b) {
  const double width = b.step - a.step;
  const double theta = 3 * (a.value - b.value) / width + a.slope + b.slope;
  const double gamma = std::copysign(std::sqrt(theta * theta - a.slope * b.slope), width);
  const double share = 1 - (b.slope + gamma - theta) / (b.slope - a.slope + 2 * gamma);
  return a.step + width * (std::isfinite(share) ? std::clamp(share, 0.1, 0.9) : 0.5);
}

class Lbfgs {
 public:
  Lbfgs(Objective objective, const SolverOptions& options)
      : objective_(std::move(objective)), options_(options) {}

  Solution Run(const Tensor& start) && {
    const Tensor row = SolverStart(start, options_);
    epsilon_ = kernels::EpsilonOf(DTypeOf(row));
    Trial here = Try(row, zeros_like(row), 0);
    if (!here.is_finite()) Fail<ValueError>("the value or its gradient is not finite at the start");
    solution_.x = Reshape(here.x, ShapeOf(start));
    solution_.value = here.value;
    solution_.converged = here.peak <= options_.gradient_tolerance;
    while (!solution_.converged && solution_.iterations < options_.max_iterations) {
      const Tensor direction = pairs_.empty() ? Downhill(here) : Direction(here.gradient);
      here.step = 0;
      here.slope = Read({direction}, {Inner(here.gradient, direction)})[0];
      std::optional<Trial> next = here.slope < 0 ? Search(here, direction) : std::nullopt;
      if (!next && pairs_.empty()) {
        solution_.converged = is_at_rounding_;
        break;
      }
      if (!next) {
        pairs_.clear();
        continue;
      }
      Remember(here, *next);
      here = *std::move(next);
      solution_.converged = here.peak <= options_.gradient_tolerance;
      if (!Advance(solution_, here.x, here.value, options_)) break;
    }
    return std::move(solution_);
  }

 private:
  struct Pair {
    Tensor step, change;  // Of the point, and of the gradient.
    double curvature;     // Their inner product.
  };

  static Tensor Inner(const Tensor& a, const Tensor& b) { return sum(Cast(a, f64) * Cast(b, f64)); }

  // Stores the first, and reads the scalars, in one flush.
  static std::vector<double> Read(Tensors stored, Tensors scalars) {
    for (Tensor& scalar : scalars) scalar = Cast(Reshape(scalar, {}), f64);
    stored.push_back(stack(scalars));
    eval(stored);
    return stored.back().to_vector<double>();
  }

  Trial Try(const Tensor& from, const Tensor& direction, double step) {
    ++solution_.evaluations;
    const Tensor x = from + step * direction;
    const auto [value, tracked] = objective_(x);
    if (value.size() != 1)
      Fail<ShapeError>("the function must give one element, but its shape is ", ShapeOf(value));
    const Tensor gradient = Detach(tracked);
    const std::vector<double> read =
        Read({x, gradient}, {Detach(value), Inner(gradient, direction), PeakOf(gradient)});
    return {x, gradient, step, read[0], read[1], read[2]};
  }

  // Of length 1, unless that would be lost in the rounding of the point or of its value.
  Tensor Downhill(const Trial& here) const {
    const Tensor slope = l2_norm(here.gradient);
    const Tensor scale = maximum(l2_norm(here.x), std::abs(here.value) / slope);
    return -here.gradient / slope * maximum(std::sqrt(epsilon_) * scale, 1);
  }

  Tensor Direction(const Tensor& gradient) const {
    const DType dtype = DTypeOf(gradient);
    Tensor direction = -gradient;
    Tensors weights(pairs_.size());
    for (size_t i = pairs_.size(); i-- > 0;) {
      weights[i] = Inner(pairs_[i].step, direction) / pairs_[i].curvature;
      direction -= Cast(weights[i], dtype) * pairs_[i].change;
    }
    const Pair& last = pairs_.back();
    direction *= Cast(last.curvature / Inner(last.change, last.change), dtype);
    for (size_t i = 0; i < pairs_.size(); ++i) {
      const Tensor weight = weights[i] - Inner(pairs_[i].change, direction) / pairs_[i].curvature;
      direction += Cast(weight, dtype) * pairs_[i].step;
    }
    return direction;
  }

  void Remember(const Trial& from, const Trial& to) {
    const double curvature = to.step * (to.slope - from.slope);
    if (!(curvature > 0)) return;
    if (std::ssize(pairs_) == options_.history) pairs_.pop_front();
    pairs_.push_back({to.x - from.x, to.gradient - from.gradient, curvature});
  }

  // Empty if it finds no lower point. `low` is the best so far, and the answer lies towards `high`.
  std::optional<Trial> Search(const Trial& start, const Tensor& direction) {
    constexpr double kSufficient = 1e-4, kFlat = 0.9;
    constexpr int kMaxTrials = 60;
    Trial low = start;
    std::optional<Trial> high;
    is_at_rounding_ = false;
    for (int trials = 0; trials < kMaxTrials; ++trials) {
      const double step = high ? CubicStep(low, *high) : trials == 0 ? 1 : 4 * low.step;
      Trial trial = Try(start.x, direction, step);
      const bool gains = trial.is_finite() && trial.value < low.value &&
                         trial.value <= start.value + kSufficient * step * start.slope;
      if (gains && std::abs(trial.slope) <= -kFlat * start.slope) return trial;
      if (gains) {
        if (trial.slope * (high ? high->step - low.step : 1) >= 0) high = low;
        low = std::move(trial);
      } else {
        high = std::move(trial);
      }
      if (!high || !high->is_finite()) continue;
      // No step between them could show a gain. With a wrong gradient, none would turn upwards.
      const bool is_narrow =
          std::abs((high->step - low.step) * start.slope) <= epsilon_ * std::abs(start.value) ||
          all_of(high->x == low.x).item<bool>();
      is_at_rounding_ |= high->slope >= kFlat * start.slope;
      if (is_narrow) break;
    }
    return low.step > 0 ? std::optional(std::move(low)) : std::nullopt;
  }

  const Objective objective_;
  const SolverOptions& options_;
  double epsilon_ = 0;
  bool is_at_rounding_ =
      false;  // Whether the last search passed a minimum that it could not tell apart.
  std::deque<Pair> pairs_;
  Solution solution_;
};

void AssignRow(const Variables& variables, const Tensor& row) {
  for (int64_t at = 0; Variable variable : variables) {
    const Tensor part = SliceAxis(row, 0, std::exchange(at, at + variable.size()), variable.size());
    variable.assign(Cast(Reshape(part, variable.shape()), variable.dtype()));
  }
}

}  // namespace

Solution lbfgs(const Function& function, Input start, const SolverOptions& options) {
  const Call call("optim::lbfgs", start.location());
  return Lbfgs(value_and_grad(OfRow(function, ShapeOf(start))), options).Run(start.tensor());
}

Solution lbfgs(const std::function<Tensor()>& loss, const Variables& variables,
               const SolverOptions& options, Location location) {
  const Call call("optim::lbfgs", location);
  if (!loss) Fail<ValueError>("the function is empty");
  const auto as_row = [](Tensors parts) {
    for (Tensor& part : parts) part = flatten(Detach(part));
    return concat(parts);
  };
  const auto objective = [&](const Tensor& row) {
    AssignRow(variables, row);
    const NoGrad tracking(false);
    const Tensor value = (OutsideCall(), loss());
    return std::pair(value,
                     as_row(gradients(value, variables, {.unconnected = Unconnected::zeros})));
  };
  // A failure leaves them at the best point, and not at one that was only tried.
  Tensor best = as_row({variables.begin(), variables.end()});
  SolverOptions noting = options;
  noting.on_iteration = [&](const Solution& solution) {
    AssignRow(variables, best = solution.x);
    return !options.on_iteration || options.on_iteration(solution);
  };
  try {
    Solution solution = Lbfgs(objective, noting).Run(Tensor(best));
    AssignRow(variables, solution.x);
    return solution;
  } catch (...) {
    AssignRow(variables, best);
    throw;
  }
}

}  // namespace lull::optim
