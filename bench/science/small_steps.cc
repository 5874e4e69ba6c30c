// Programs of many tiny ops: samplers, a filter, an optimizer and a policy.
#include <array>
#include <deque>
#include <string>
#include <tuple>
#include <vector>

#include "bench/science/programs.h"
#include "lull/lull.h"

namespace bench::science {
namespace {

using namespace lull;

// Hamiltonian Monte Carlo.
struct Sampler {
  static constexpr int kLeaps = 20;

  double EnergyByHostLoop(Tensor position, Tensor momentum) const {
    Tensor force = grad(log_density)(position);
    for (int i = 0; i < kLeaps; ++i) {
      momentum += step / 2 * force;
      position += step * momentum;
      force = grad(log_density)(position);
      momentum += step / 2 * force;
    }
    return LogJoint(position, momentum).item();
  }

  // The position, the momentum and the force after a trajectory.
  Tensors Leapfrog(const Tensor& position, const Tensor& momentum) const {
    const auto leap = [&](const Tensors&, const Tensors& state) {
      const Tensor half = state[1] + step / 2 * state[2], next = state[0] + step * half;
      const Tensor force = grad(log_density)(next);
      return LoopResult{.states = {next, half + step / 2 * force, force}};
    };
    return scan(leap, {zeros({kLeaps})}, {position, momentum, grad(log_density)(position)}).states;
  }

  Tensor LogJoint(const Tensor& position, const Tensor& momentum) const {
    return log_density(position) - sum(momentum * momentum) / 2;
  }

  // The posterior mean of the first coordinate.
  double Chain(const Tensor& start, int draws) const {
    const auto draw = [&](const Tensors&, const Tensors& state) {
      const Tensor momentum = random::normal(start.shape());
      const Tensors end = Leapfrog(state[0], momentum);
      const Tensor gain = LogJoint(end[0], end[1]) - LogJoint(state[0], momentum);
      const Tensor next = where(log(random::uniform({})) < gain, end[0], state[0]);
      return LoopResult{{next}, {next}};
    };
    return mean(scan(draw, {zeros({draws})}, {start}).outputs[0], 0)[0].item();
  }

  Function log_density;
  double step;
};

void AddSampler(Programs& programs, const std::string& name, const Sampler& sampler, int width,
                int draws) {
  const std::vector<double> start = (Noise({width}, 3) * 0.1).to_vector<double>();
  const Tensor momentum = Noise({width}, 4);
  const auto by_loop = [=] {
    return sampler.EnergyByHostLoop(from_data(start, {width}), momentum);
  };
  const auto by_scan = [=] {
    const Tensors end = sampler.Leapfrog(from_data(start, {width}), momentum);
    return sampler.LogJoint(end[0], end[1]).item();
  };
  const auto chain = [=] { return sampler.Chain(from_data(start, {width}), draws); };
  programs.push_back({name + "_grad", [=] { return HostGradient(sampler.log_density, start); }});
  programs.push_back({name + "_leap20_loop", by_loop});
  programs.push_back({name + "_leap20_scan", by_scan});
  programs.push_back({name + "_chain", chain});
}

// The inverse of a 2 by 2 covariance, and the logarithm of its determinant.
using Inverter = std::pair<Tensor, Tensor> (*)(const Tensor& s);

std::pair<Tensor, Tensor> ByFormula(const Tensor& s) {
  const Tensor a = s[{0, 0}], b = s[{0, 1}], c = s[{1, 0}], d = s[{1, 1}];
  const Tensor determinant = a * d - b * c;
  return {reshape(stack({d, -b, -c, a}), {2, 2}) / determinant, log(determinant)};
}

std::pair<Tensor, Tensor> ByCholesky(const Tensor& s) {
  const Tensor factor = linalg::cholesky(s);
  return {linalg::cholesky_solve(factor, eye(2)), 2 * sum(log(linalg::diagonal(factor)))};
}

// Of a point that moves in a plane, given the logarithms of the two noises' variances.
Tensor NegativeLogLikelihood(const Tensor& motion, const Tensor& sensor, const Tensor& readings,
                             const Tensor& noises, Inverter invert) {
  const Tensor drift = exp(noises[0]) * eye(4), error = exp(noises[1]) * eye(2);
  const auto step = [&](const Tensors& reading, const Tensors& state) {
    const Tensor center = matmul(motion, state[0]);
    const Tensor spread = matmul(matmul(motion, state[1]), transpose(motion)) + drift;
    const Tensor surprise = reading[0] - matmul(sensor, center);
    const Tensor s = matmul(matmul(sensor, spread), transpose(sensor)) + error;
    const auto [inverse, log_determinant] = invert(s);
    const Tensor gain = matmul(matmul(spread, transpose(sensor)), inverse);
    return LoopResult{
        {(matmul(surprise, matmul(inverse, surprise)) + log_determinant) / 2},
        {center + matmul(gain, surprise), spread - matmul(gain, matmul(sensor, spread))}};
  };
  return sum(scan(step, {readings}, {zeros({4}), eye(4)}).outputs[0]);
}

Tensor Rosenbrock(const Tensor& x) {
  const Tensor a = x[Slice{0, -1}], b = x[Slice{1, {}}];
  return sum(100 * square(b - a * a) + square(1 - a));
}

// A step of L-BFGS, the change of the gradient over it, and one over their product.
struct Correction {
  Tensor s, y, rho;
};

Tensor Direction(const Tensor& slope, const std::deque<Correction>& history) {
  Tensor direction = -slope;
  Tensors alphas(history.size());
  for (size_t i = history.size(); i-- > 0;) {
    alphas[i] = history[i].rho * matmul(history[i].s, direction);
    direction -= alphas[i] * history[i].y;
  }
  direction /=
      history.empty() ? l2_norm(slope) : history.back().rho * sum(square(history.back().y));
  for (size_t i = 0; i < history.size(); ++i) {
    direction += (alphas[i] - history[i].rho * matmul(history[i].y, direction)) * history[i].s;
  }
  return direction;
}

double Lbfgs() {
  const auto evaluate = value_and_grad(Rosenbrock);
  Tensor x = full({1000}, -1.2);
  auto [value, slope] = evaluate(x);
  std::deque<Correction> history;
  for (int iteration = 0; iteration < 100; ++iteration) {
    const Tensor direction = Direction(slope, history);
    const double descent = matmul(slope, direction).item(), before = value.item();
    Tensor next, next_slope;
    double length = 2;
    do {
      length /= 2;
      next = x + length * direction;
      std::tie(value, next_slope) = evaluate(next);
    } while (value.item() > before + 1e-4 * length * descent);
    const Tensor s = next - x, y = next_slope - slope, curvature = matmul(s, y);
    if (curvature.item() > 1e-12) history.push_back({s, y, 1 / curvature});
    if (history.size() > 10) history.pop_front();
    x = next;
    slope = next_slope;
  }
  return value.item();
}

}  // namespace

void AddSamplers(Programs& programs) {
  const Tensor effects = tensor({28., 8., -3., 7., -1., 1., 18., 12.});
  const Tensor errors = tensor({15., 10., 16., 11., 9., 11., 10., 18.});
  const Function eight_schools = [=](const Tensor& q) {
    const Tensor mu = q[0], tau = exp(q[1]), z = q[Slice{2, {}}];
    return -square(mu / 5) / 2 - log1p(square(tau / 5)) + q[1] - sum(square(z)) / 2 -
           sum(square((effects - mu - tau * z) / errors)) / 2;
  };
  AddSampler(programs, "schools", {eight_schools, 0.2}, 10, 1000);

  const Tensor x = Noise({1000, 25}, 1);
  const Tensor labels = Stored((matmul(x, Noise({25}, 2)) + 2 * Noise({1000}, 5) > 0).to(f64));
  const Function logistic = [=](const Tensor& w) {
    const Tensor z = matmul(x, w);
    return sum(labels * z - softplus(z)) - sum(w * w) / 2;
  };
  AddSampler(programs, "logistic", {logistic, 0.05}, 25, 100);
}

void AddKalmanFilter(Programs& programs) {
  const Tensor motion =
      tensor({{1., 0., .1, 0.}, {0., 1., 0., .1}, {0., 0., 1., 0.}, {0., 0., 0., 1.}});
  const Tensor sensor = tensor({{1., 0., 0., 0.}, {0., 1., 0., 0.}});
  const Tensor readings = Stored(cumsum(Noise({1000, 2}, 8), 0));
  for (const auto& [name, invert] :
       {std::pair("kalman_2x2", &ByFormula), {"kalman_cholesky", &ByCholesky}}) {
    const Function loss = [=, invert = invert](const Tensor& noises) {
      return NegativeLogLikelihood(motion, sensor, readings, noises, invert);
    };
    programs.push_back({name, [=] { return HostGradient(loss, {-1, -1}); }});
  }
}

void AddGaussianProcess(Programs& programs) {
  for (const int64_t n : {200, 1000}) {
    const Tensor x = Noise({n, 3}, 6), y = Stored(sin(3 * sum(x, 1)) + 0.1 * Noise({n}, 7));
    const Function loss = [=](const Tensor& t) {
      const Tensor s = x / exp(t[Slice{0, 3}]);
      const Tensor factor = linalg::cholesky(
          exp(t[3] - sum(square(expand_dims(s, 1) - s), -1) / 2) + exp(t[4]) * eye(n));
      return sum(square(linalg::solve_triangular(factor, y))) / 2 +
             sum(log(linalg::diagonal(factor)));
    };
    programs.push_back(
        {"gp_" + std::to_string(n), [=] { return HostGradient(loss, {0, 0, 0, 0, -3}); }});
  }
}

void AddLbfgs(Programs& programs) { programs.push_back({"lbfgs_100", Lbfgs}); }

// One action of a 4-64-2 network, in f32.
void AddPolicy(Programs& programs) {
  const Tensor w1 = Stored(Noise({64, 4}, 14).to(f32)), b1 = Stored(Noise({64}, 15).to(f32));
  const Tensor w2 = Stored(Noise({2, 64}, 16).to(f32)), b2 = Stored(Noise({2}, 17).to(f32));
  const auto act = [=] {
    const std::array<float, 4> state = {0.1F, 0.2F, 0.3F, 0.4F};
    return softmax(linear(tanh(linear(from_data(state, {4}), w1, b1)), w2, b2)).to_vector()[0];
  };
  programs.push_back({"policy_action", act});
}

}  // namespace bench::science
