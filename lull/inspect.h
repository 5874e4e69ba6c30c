// Seeing what a lazy program does: its values, plans, times and memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "lull/tensor.h"

namespace lull {

// The same tensor. It writes its value to stderr when that is computed, and likewise its gradient.
[[nodiscard]] Tensor debug(Input x, std::string_view label);

// How tensors are printed, on every thread.
struct PrintOptions {
  int precision = 8;         // The most digits after the point. A lone scalar has all at 8 or more.
  int64_t threshold = 1000;  // Past so many elements, only the edges are shown.
  int edge_items = 3;        // At each end of an axis.
  int line_width = 75;
  int max_lines = 40;  // The prompt shortens a value until it has no more.
};
PrintOptions print_options();
// A field that is not named takes its default again: set_print_options({.precision = 3}).
void set_print_options(const PrintOptions& options, Location = Location::current());

// The kernels that reading these tensors would run, one on each line. Lines that start with # then
// name the stored results that it would reuse, and say whether its plan is cached, or why not.
// Neither this nor to_dot computes anything.
std::string explain(const Tensors& tensors, Location = Location::current());
// The tensors and what they depend on, for Graphviz, with a cluster for each Step and Scope. Stored
// values are shaded.
std::string to_dot(const Tensors& tensors, Location = Location::current());

struct KernelRecord {
  std::string name;  // As explain gives it.
  // This and the two fields after `flops` are those of the first op in the kernel.
  std::string scope;
  double ms;
  int64_t bytes;   // Read and written.
  double flops;    // A multiply-add counts as two, and any elementwise op as one.
  std::string op;  // Such as "linear" or "derivative of linear".
  Location location;
  double start_ms;  // Since the profile began.
  Device device = Device::cpu();
  int thread;  // That started the kernel: 0 is the caller, and others count from 1.
  int stream;  // On a GPU.
};
struct Profile {
  std::vector<KernelRecord> kernels;
  int64_t peak_bytes;  // In use on all devices, temporaries included.
  double wall_ms;
  std::vector<std::string> new_plans;  // For each plan that was built, why no cached one would do.

  // For Perfetto, in Chrome's trace format, with a track for each thread and stream.
  void save_trace(const std::string& path, Location = Location::current()) const;
};
// Times each kernel of the flushes that body starts on this thread. Those on a GPU then wait for
// it.
Profile profile(const std::function<void()>& body, Location = Location::current());
// A table with the most costly first, and the runs of one kernel added up.
std::ostream& operator<<(std::ostream& out, const Profile& profile);

struct Timing {
  double wall_ms;
  double kernel_ms;  // Added up, so with several threads it may pass the wall time.
};
Timing timed(const std::function<void()>& body, Location = Location::current());

struct LiveTensor {
  int64_t bytes;
  Shape shape;
  DType dtype;
  Device device;
  std::string variable;  // Its name, if it is one's value.
  bool held;             // By a Tensor or Variable. If not, history or a pending op needs it.
  std::string op, scope;
  Location location;  // That made it.
};
// The stored values of all threads, the largest first. Those that share memory count once.
std::vector<LiveTensor> largest_tensors(size_t count = 10);
// The same as a table, with the totals of memory().
std::string memory_report(size_t count = 10);

}  // namespace lull
