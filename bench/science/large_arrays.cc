// Programs on large arrays: cameras, stencils, functions, option prices and N bodies.
#include <cmath>
#include <string>
#include <utility>

#include "bench/science/programs.h"
#include "lull/lull.h"

namespace bench::science {
namespace {

using namespace lull;

double SumOfSquares(const Tensor& x) { return sum(square(x)).item(); }

Tensor Cross(const Tensor& a, const Tensor& b) {
  return stack({a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]});
}

// Snavely's camera. v has a rotation, a translation, a focal length, two distortions and a point.
Tensor Project(const Tensor& v) {
  const Tensor rotation = v[Slice{0, 3}], point = v[Slice{9, 12}];
  const Tensor angle = l2_norm(rotation), axis = rotation / angle;
  const Tensor moved = point * cos(angle) + Cross(axis, point) * sin(angle) +
                       axis * sum(axis * point) * (1 - cos(angle)) + v[Slice{3, 6}];
  const Tensor pixel = -moved[Slice{0, 2}] / moved[2], r = sum(pixel * pixel);
  return v[6] * (1 + r * (v[7] + r * v[8])) * pixel;
}

Tensor HeatByRolls(const Tensor& u) {
  return u + 0.2 * (roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1) - 4 * u);
}

Tensor HeatInside(const Tensor& u) {
  const Slice low{0, -2}, mid{1, -1}, high{2, {}};
  return u[{mid, mid}] + 0.2 * (u[{low, mid}] + u[{high, mid}] + u[{mid, low}] + u[{mid, high}] -
                                4 * u[{mid, mid}]);
}

Tensor HeatByPad(const Tensor& u) { return HeatInside(pad(u, {{1, 1}})); }

Tensor HeatByUpdate(const Tensor& u) {
  return updated(u, {Slice{1, -1}, Slice{1, -1}}, HeatInside(u));
}

Tensor Burgers(const Tensor& u) {
  return HeatByRolls(u) -
         0.05 * u * (roll(u, -1, 0) - roll(u, 1, 0) + roll(u, -1, 1) - roll(u, 1, 1));
}

void AddStencil(Programs& programs, const std::string& name, Tensor (*step)(const Tensor&)) {
  constexpr int kSteps = 200;
  const Tensor start = Noise({256, 256}, 10);
  const Function by_scan = [=](const Tensor& u) {
    const auto body = [&](const Tensors&, const Tensors& state) {
      return LoopResult{.states = {step(state[0])}};
    };
    return sum(square(scan(body, {zeros({kSteps})}, {u}).states[0]));
  };
  const Function by_loop = [=](Tensor u) {
    for (int i = 0; i < kSteps; ++i) u = step(u);
    return sum(square(u));
  };
  programs.push_back({name + "_forward", [=] { return by_scan(start).item(); }});
  programs.push_back({name + "_grad", [=] { return SumOfSquares(grad(by_scan)(start)); }});
  programs.push_back({name + "_grad_loop", [=] { return SumOfSquares(grad(by_loop)(start)); }});
}

// The prices of two calls at a strike of 100. `market` has the spot, the volatility and the rate.
Tensor European(const Tensor& market) {
  const Tensor volatility = market[1], rate = market[2];
  const Tensor growth = rate - volatility * volatility / 2 + volatility * random::normal({1000000});
  return exp(-rate) * mean(maximum(market[0] * exp(growth) - 100, 0));
}

Tensor Asian(const Tensor& market) {
  constexpr int kDates = 50, kPaths = 100000;
  constexpr double kPeriod = 1.0 / kDates;
  const auto step = [&](const Tensors&, const Tensors& state) {
    const Tensor volatility = market[1];
    const Tensor next = state[0] * exp((market[2] - volatility * volatility / 2) * kPeriod +
                                       volatility * std::sqrt(kPeriod) * random::normal({kPaths}));
    return LoopResult{.states = {next, state[1] + next * kPeriod}};
  };
  const Tensors start = {market[0] * ones({kPaths}), zeros({kPaths})};
  const Tensor average = scan(step, {zeros({kDates})}, start).states[1];
  return exp(-market[2]) * mean(maximum(average - 100, 0));
}

}  // namespace

void AddBundleAdjustment(Programs& programs) {
  const Tensor typical = tensor({0., 0., 0., 0., 0., -5., 2., 0., 0., 0., 0., 0.});
  const Tensor views = Stored(Noise({30000, 12}, 9) * 0.3 + typical);
  const auto add = [&](const char* name, const Function& of_one) {
    programs.push_back({name, [=] { return SumOfSquares(Stored(vmap(of_one)(views))); }});
  };
  add("ba_residuals", Project);
  add("ba_jacobians", jacobian(Project));
}

void AddStencils(Programs& programs) {
  AddStencil(programs, "heat_roll", HeatByRolls);
  AddStencil(programs, "heat_pad", HeatByPad);
  AddStencil(programs, "heat_updated", HeatByUpdate);
  AddStencil(programs, "burgers", Burgers);
}

void AddFunctions(Programs& programs) {
  const Tensor x = Stored(Noise({1000000}, 11) * 3 + 3.5);
  const auto add = [&](const std::string& name, Tensor (*function)(Input)) {
    programs.push_back({"f64_" + name, [=] { return sum(function(x)).item(); }});
  };
  add("exp", exp);
  add("log", log);
  add("sin", sin);
  add("cos", cos);
  add("tanh", tanh);
  add("erf", erf);
  add("log1p", log1p);
  add("sqrt", sqrt);
  add("atan", atan);
  add("softplus", softplus);
  add("pow", [](Input base) { return pow(base, 1.7); });
}

void AddMonteCarlo(Programs& programs) {
  programs.push_back({"f64_normal", [] { return mean(square(random::normal({1000000}))).item(); }});
  programs.push_back({"f64_uniform", [] { return mean(random::uniform({1000000})).item(); }});
  programs.push_back({"mc_european", [] { return HostGradient(European, {100, 0.2, 0.05}); }});
  programs.push_back({"mc_asian", [] { return HostGradient(Asian, {100, 0.2, 0.05}); }});
}

void AddNBodies(Programs& programs) {
  const Tensor places = Noise({2000, 3}, 12), masses = Stored(Noise({2000}, 13) + 2);
  const Tensor coordinates = Stored(transpose(places));
  const auto force = [=] {
    const Tensor d = places - expand_dims(places, 1), r = rsqrt(sum(d * d, -1) + 0.01);
    return SumOfSquares(sum(d * expand_dims(masses * r * r * r, -1), 1));
  };
  // The same with each coordinate apart, which shows what a short last axis costs.
  const auto force_xyz = [=] {
    Tensors d;
    for (int c = 0; c < 3; ++c) d.push_back(coordinates[c] - expand_dims(coordinates[c], 1));
    const Tensor r = rsqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01), w = masses * r * r * r;
    return sum(square(sum(d[0] * w, 1)) + square(sum(d[1] * w, 1)) + square(sum(d[2] * w, 1)))
        .item();
  };
  const Function energy = [=](const Tensor& x) {
    const Tensor r = rsqrt(sum(square(x - expand_dims(x, 1)), -1) + 0.01);
    return sum(masses * expand_dims(masses, 1) * r);
  };
  programs.push_back({"nbody_force", force});
  programs.push_back({"nbody_force_xyz", force_xyz});
  programs.push_back({"nbody_energy_grad", [=] { return SumOfSquares(grad(energy)(places)); }});
}

}  // namespace bench::science
