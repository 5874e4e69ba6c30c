#include "examples/vision/progress_bar.h"

#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>

namespace examples {
namespace {

constexpr int bar_width = 24;  // Leaves the line under 80 columns.
constexpr std::chrono::milliseconds redraw_interval{50};

}  // namespace

ProgressBar::ProgressBar(int epoch, int epochs, int64_t total_images)
    : epoch_(epoch),
      epochs_(epochs),
      total_images_(total_images),
      on_terminal_(isatty(STDOUT_FILENO) != 0) {}

void ProgressBar::advance(int64_t images, double loss) {
  images_ += images;
  loss_sum_ += loss * images;
  const Clock::time_point now = Clock::now();
  if (images_ >= total_images_ || (on_terminal_ && now >= next_draw_)) {
    draw(now);
    next_draw_ = now + redraw_interval;
  }
}

void ProgressBar::draw(Clock::time_point now) const {
  const std::string filled(bar_width * images_ / total_images_, '#');
  const auto digits = static_cast<int>(std::to_string(epochs_).size());
  const double seconds = std::chrono::duration<double>(now - start_).count();
  if (on_terminal_) std::putchar('\r');
  std::printf("Epoch %*d/%d [%-*s] loss %6.4f %8.0f images/s", digits, epoch_, epochs_, bar_width,
              filled.c_str(), loss_sum_ / images_, images_ / seconds);
  if (images_ >= total_images_) std::putchar('\n');
  std::fflush(stdout);
}

}  // namespace examples
