// One epoch's progress, mean loss and speed, on standard output.
#pragma once

#include <chrono>
#include <cstdint>

namespace examples {

// On a terminal the line is redrawn in place. Elsewhere only the finished line is written, so that
// a log stays readable.
class ProgressBar {
 public:
  ProgressBar(int epoch, int epochs, int64_t total_images);

  // Counts one batch. The line ends when all images are counted.
  void advance(int64_t images, double loss);

 private:
  using Clock = std::chrono::steady_clock;

  void draw(Clock::time_point now) const;

  int epoch_, epochs_;
  int64_t total_images_;
  bool on_terminal_;
  int64_t images_ = 0;
  double loss_sum_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_draw_ = start_;
};

}  // namespace examples
