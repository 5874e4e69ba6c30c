#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "imperative/core/record.h"
#include "lull/distributed.h"
#include "lull/progress.h"

namespace lull {

using namespace internal;

namespace {

using ProgressClock = std::chrono::steady_clock;

constexpr int kBarWidth = 16;
constexpr double kRedrawSeconds = 0.1;

// Such as 0:07 or 1:02:03.
std::string ClockTime(double seconds) {
  const int64_t whole = std::llround(std::min(seconds, 1e9));
  return whole < 3600 ? absl::StrFormat("%d:%02d", whole / 60, whole % 60)
                      : absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string ShortFigure(double x) {
  const bool is_plain = x == 0 || (std::abs(x) >= 1e-3 && std::abs(x) < 1e6);
  return is_plain ? absl::StrFormat("%.4f", x) : absl::StrFormat("%.3e", x);
}

// A line that wraps cannot be redrawn.
void CutToTerminal(std::string& line, std::FILE* terminal) {
  winsize size{};
  ioctl(fileno(terminal), TIOCGWINSZ, &size);
  if (size.ws_col == 0 || line.size() < size.ws_col) return;
  size_t end = size.ws_col - 1;
  while (end > 0 && (line[end] & 0xC0) == 0x80) --end;  // Not inside a character.
  line.resize(end);
}

}  // namespace

class ProgressBar::State {
 public:
  State(int64_t total, ProgressOptions options)
      : total_(total),
        options_(std::move(options)),
        redraws_(isatty(fileno(options_.stream)) != 0),
        has_ended_(distributed::rank() != 0),
        next_draw_(redraws_ ? 0 : options_.log_seconds) {}

  void Advance(int64_t count, const std::map<std::string, double>& figures) {
    const std::lock_guard lock(mutex_);
    count_ += count;
    for (const auto& [name, value] : figures) {
      Sum& sum = sums_[name];
      if (!options_.averages) {
        sum = {value, 1};
      } else if (count > 0) {
        sum = {sum.weighted + value * static_cast<double>(count),
               sum.weight + static_cast<double>(count)};
      }
    }
    if (total_ > 0 && count_ >= total_) return End();
    const double now = Seconds();
    if (has_ended_ || now < next_draw_) return;
    next_draw_ = now + (redraws_ ? kRedrawSeconds : options_.log_seconds);
    Draw();
  }

  void End() {
    if (!std::exchange(has_ended_, true)) Draw();
  }

 private:
  struct Sum {
    double weighted = 0, weight = 0;
  };

  double Seconds() const {
    return std::chrono::duration<double>(ProgressClock::now() - start_).count();
  }

  std::string Line() const {
    const double seconds = Seconds();
    const double rate = static_cast<double>(count_) / seconds;
    std::string line = options_.title.empty() ? "" : options_.title + " ";
    if (total_ > 0) {
      const double share = std::min(static_cast<double>(count_) / static_cast<double>(total_), 1.0);
      const std::string filled(static_cast<size_t>(kBarWidth * share), '#');
      absl::StrAppendFormat(&line, "[%-*s] %d/%d", kBarWidth, filled, count_, total_);
    } else {
      absl::StrAppend(&line, count_);
    }
    for (const auto& [name, sum] : sums_) {
      if (sum.weight > 0)
        absl::StrAppend(&line, "  ", name, " ", ShortFigure(sum.weighted / sum.weight));
    }
    absl::StrAppendFormat(&line, "  %.*f %s/s  ",
                          rate < 1     ? 3
                          : rate < 100 ? 1
                                       : 0,
                          rate, options_.unit);
    const bool foresees = total_ > 0 && count_ > 0 && !has_ended_;
    return line + (foresees ? ClockTime(static_cast<double>(total_ - count_) / rate) + " left"
                            : ClockTime(seconds));
  }

  void Draw() {
    std::string line = Line();
    if (redraws_) {
      line.resize(std::max(line.size(), std::exchange(drawn_, line.size())), ' ');
      if (!has_ended_) CutToTerminal(line, options_.stream);
      line.insert(0, "\r");
    }
    if (has_ended_ || !redraws_) line += '\n';
    std::fputs(line.c_str(), options_.stream);
    std::fflush(options_.stream);
  }

  const int64_t total_;
  const ProgressOptions options_;
  const bool redraws_;
  const ProgressClock::time_point start_ = ProgressClock::now();
  std::mutex mutex_;
  bool has_ended_;
  double next_draw_;
  int64_t count_ = 0;
  std::map<std::string, Sum> sums_;
  size_t drawn_ = 0;  // The last line's length, which the next must cover.
};

ProgressBar::ProgressBar(int64_t total, ProgressOptions options, Location location) {
  const Call call("ProgressBar", location);
  if (total < 0) Fail<ValueError>("the total must be at least 0, but is ", total);
  if (options.stream == nullptr) Fail<ValueError>("the stream is null");
  state_ = std::make_unique<State>(total, std::move(options));
}

ProgressBar::~ProgressBar() { state_->End(); }

void ProgressBar::advance(int64_t count, const std::map<std::string, double>& figures,
                          Location location) {
  const Call call("ProgressBar::advance", location);
  if (count < 0) Fail<ValueError>("the count must be at least 0, but is ", count);
  state_->Advance(count, figures);
}

}  // namespace lull
