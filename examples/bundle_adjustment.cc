// Finds the poses of cameras and the places of points together, from where each camera sees each
// point.
#include <cmath>
#include <cstdio>
#include <exception>
#include <iostream>

#include "examples/common/flags.h"
#include "lull/lull.h"

namespace {

using namespace lull;

constexpr int kCameras = 6;
constexpr double kFocalLength = 500;

// A camera is a rotation about an axis, and then a shift.
Tensor project(const Tensor& camera, const Tensor& point) {
  const Tensor turn = camera[Slice{0, 3}], by = l2_norm(turn), axis = turn / by;
  const Tensor moved = point * cos(by) + linalg::cross(axis, point) * sin(by) +
                       axis * sum(axis * point) * (1 - cos(by)) + camera[Slice{3, 6}];
  return kFocalLength * moved[Slice{0, 2}] / moved[2];
}

// Numbers in [-1, 1] that look random, and that any program can make again.
Tensor scattered(int64_t count, int first) {
  return sin(square(arange(first, first + count, 1, f64)));
}

void adjust(int64_t points) {
  const Tensor pairs = arange(kCameras * points);
  const auto pixels_of = [&](const Tensor& scene) {
    const Tensor cameras = reshape(scene[Slice{0, 6 * kCameras}], {-1, 6});
    const Tensor places = reshape(scene[Slice{6 * kCameras, {}}], {-1, 3});
    return flatten(vmap(project)(cameras[floor_divide(pairs, points)], places[pairs % points]));
  };
  const Tensor truth =
      concat({0.5 * scattered(6 * kCameras, 1) + tile(tensor({0, 0, 0, 0, 0, 5}), {kCameras}),
              scattered(3 * points, 100)});
  const Tensor seen = pixels_of(truth) + scattered(2 * pairs.size(), 1000);
  const auto misses = [&](const Tensor& scene) { return pixels_of(scene) - seen; };
  const Tensor guess = truth + 0.1 * scattered(truth.size(), 5000);
  const optim::Solution best = optim::levenberg_marquardt(misses, guess);
  std::printf("Pixels off: %.4f at first, and %.4f after %ld iterations\n",
              sqrt(mean(square(misses(guess)))).item(),
              std::sqrt(2 * best.value / static_cast<double>(seen.size())), best.iterations);
}

}  // namespace

int main(int argc, char** argv) try {
  examples::Flags flags("bundle_adjustment", "Fits cameras and points to pixels.");
  int points = 60;
  flags.add("--points", points, 6, "points that all cameras see");
  if (!flags.parse(argc, argv)) return 0;
  const lull::Defaults doubles({lull::f64, flags.device()});
  adjust(points);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "bundle_adjustment: " << error.what() << '\n';
  return 1;
}
