// Reports on a run. In a job of several ranks, only rank 0 prints or writes.
#pragma once

#include <cstdint>
#include <cstdio>
#include <map>
#include <memory>
#include <string>

#include "lull/types.h"

namespace lull {

struct ProgressOptions {
  std::string title;
  std::string unit = "steps";  // What is counted.
  std::FILE* stream = stderr;
  bool averages = true;     // Shows a figure's mean so far, and not its last value.
  double log_seconds = 60;  // Between lines, where the stream is no terminal.
};

// A bar with the count, the speed, the time left and your figures. A terminal or a notebook has it
// redrawn in place. A log gets a line now and then, and one at the end.
class ProgressBar {
 public:
  // A total of 0 stands for an unknown one.
  explicit ProgressBar(int64_t total, ProgressOptions options = {}, Location = Location::current());
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // Adds to the count, by which the figures are weighted too: advance(128, {{"loss", 0.3}}). The
  // line ends at the total, or else with the bar. Any thread may call it.
  void advance(int64_t count = 1, const std::map<std::string, double>& figures = {},
               Location = Location::current());

 private:
  class State;
  std::unique_ptr<State> state_;
};

// A shared handle to a new event file in a folder, which "tensorboard --logdir FOLDER" shows.
class SummaryWriter {
 public:
  // Makes the folder if there is none.
  explicit SummaryWriter(const std::string& folder, Location = Location::current());

  // The value is in the file, as an f32, when this returns. Any thread may call it.
  void add_scalar(const std::string& tag, double value, int64_t step,
                  Location = Location::current()) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace lull
