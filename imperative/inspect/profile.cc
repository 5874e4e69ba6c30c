// Timing kernels, and showing the result as a table or a trace.
#include <algorithm>
#include <chrono>
#include <map>
#include <ostream>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graph/lowering/run.h"
#include "imperative/core/record.h"
#include "imperative/inspect/table.h"
#include "imperative/io/output_file.h"
#include "lull/inspect.h"
#include "nlohmann/json.hpp"

namespace lull {

using namespace internal;

namespace {

using Clock = std::chrono::steady_clock;

double Milliseconds(Clock::duration time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

struct Recording {
  graph::Timeline timeline;
  Clock::time_point start = Clock::now();
  double wall_ms = 0;
};

Recording RecordRuns(const std::function<void()>& body, const char* name, Location location) {
  if (const Call call(name, location); !body) Fail<ValueError>("the function is empty");
  Recording recording;
  graph::Timeline& timeline = recording.timeline;
  {
    const absl::Cleanup tell_outer = [&timeline, outer = graph::modes.profile] {
      if (outer == nullptr) return;
      std::ranges::copy(timeline.kernels, std::back_inserter(outer->kernels));
      std::ranges::copy(timeline.new_plans, std::back_inserter(outer->new_plans));
      outer->peak_bytes = std::max(outer->peak_bytes, timeline.peak_bytes);
    };
    const graph::Override collect(graph::modes.profile, &timeline);
    timeline.NoteMemory();
    body();
    timeline.NoteMemory();
  }
  recording.wall_ms = Milliseconds(Clock::now() - recording.start);
  return recording;
}

struct KernelTotal {
  const KernelRecord* first = nullptr;
  int64_t runs = 0, bytes = 0;
  double ms = 0, flops = 0;
};

std::vector<KernelTotal> Totals(const Profile& profile) {
  std::map<std::tuple<std::string, std::string, std::string, std::string, int>, KernelTotal>
      by_kernel;
  for (const KernelRecord& kernel : profile.kernels) {
    KernelTotal& total = by_kernel[{kernel.name, kernel.op, kernel.scope,
                                    FormatLine(kernel.location), kernel.device.index()}];
    total = {&kernel, total.runs + 1, total.bytes + kernel.bytes, total.ms + kernel.ms,
             total.flops + kernel.flops};
  }
  std::vector<KernelTotal> totals;
  totals.reserve(by_kernel.size());
  for (const auto& [key, total] : by_kernel) totals.push_back(total);
  std::ranges::stable_sort(totals, std::greater(), &KernelTotal::ms);
  return totals;
}

}  // namespace

Profile profile(const std::function<void()>& body, Location location) {
  Recording recording = RecordRuns(body, "profile", location);
  graph::Timeline& timeline = recording.timeline;
  Profile result{.peak_bytes = timeline.peak_bytes,
                 .wall_ms = recording.wall_ms,
                 .new_plans = std::move(timeline.new_plans)};
  std::vector<std::thread::id> threads = {std::this_thread::get_id()};
  result.kernels.reserve(timeline.kernels.size());
  for (const auto& [label, span, device, origin] : timeline.kernels) {
    const auto& [start, ms, thread, stream] = span;
    const auto number = std::ranges::find(threads, thread) - threads.begin();
    if (number == std::ssize(threads)) threads.push_back(thread);
    result.kernels.push_back({.name = graph::Text(label.op, " ", label.shape),
                              .scope = graph::PathOf(origin.in.scope),
                              .ms = ms,
                              .bytes = label.bytes,
                              .flops = label.flops,
                              .op = absl::StrCat(label.from.derivative != 0 ? "derivative of " : "",
                                                 origin.name != nullptr ? origin.name : label.op),
                              .location = origin.location,
                              .start_ms = Milliseconds(start - recording.start),
                              .device = graph::DeviceAt(device),
                              .thread = static_cast<int>(number),
                              .stream = stream});
  }
  return result;
}

Timing timed(const std::function<void()>& body, Location location) {
  const Recording recording = RecordRuns(body, "timed", location);
  double kernel_ms = 0;
  for (const graph::KernelTime& kernel : recording.timeline.kernels) kernel_ms += kernel.span.ms;
  return {recording.wall_ms, kernel_ms};
}

std::ostream& operator<<(std::ostream& out, const Profile& profile) {
  double kernel_ms = 0;
  for (const KernelRecord& kernel : profile.kernels) kernel_ms += kernel.ms;
  std::vector<Row> rows = {
      {"ms", "share", "runs", "bytes", "GB/s", "GFLOP/s", "kernel", "op", "scope", "line"}};
  for (const auto& [kernel, runs, bytes, ms, flops] : Totals(profile)) {
    const auto rate = [ms = ms](double amount) {
      return amount > 0 && ms > 0 ? absl::StrFormat("%.1f", amount / ms / 1e6) : "-";
    };
    const std::string device =
        kernel->device == Device::cpu() ? "" : graph::Text(kernel->device, ": ");
    rows.push_back({absl::StrFormat("%.3f", ms),
                    absl::StrFormat("%.0f%%", kernel_ms > 0 ? 100 * ms / kernel_ms : 0),
                    absl::StrCat(runs), FormatBytes(bytes), rate(static_cast<double>(bytes)),
                    rate(flops), device + kernel->name, kernel->op, kernel->scope,
                    FormatLine(kernel->location)});
  }
  out << Tabulate(rows, 6)
      << absl::StrFormat(
             "%d kernels took %.3f ms, in %.3f ms of wall time, with at most %s in use\n",
             profile.kernels.size(), kernel_ms, profile.wall_ms, FormatBytes(profile.peak_bytes));
  std::map<std::string, int> reasons;
  for (const std::string& why : profile.new_plans) ++reasons[why];
  for (const auto& [why, count] : reasons)
    out << count << (count == 1 ? " new plan: " : " new plans: ") << why << "\n";
  return out;
}

void Profile::save_trace(const std::string& path, Location location) const {
  const Call call("save_trace", location);
  nlohmann::json events = nlohmann::json::array();
  std::map<std::string, size_t> tracks;
  for (const KernelRecord& kernel : kernels) {
    const std::string name = kernel.device == Device::cpu()
                                 ? graph::Text("thread ", kernel.thread)
                                 : graph::Text(kernel.device, " stream ", kernel.stream);
    const auto [track, is_new] = tracks.try_emplace(name, tracks.size() + 1);
    if (is_new) {
      events.push_back({{"name", "thread_name"},
                        {"ph", "M"},
                        {"pid", 1},
                        {"tid", track->second},
                        {"args", {{"name", name}}}});
    }
    events.push_back({{"name", kernel.op + ": " + kernel.name},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", track->second},
                      {"ts", kernel.start_ms * 1e3},
                      {"dur", kernel.ms * 1e3},
                      {"args",
                       {{"scope", kernel.scope},
                        {"line", FormatLine(kernel.location)},
                        {"bytes", kernel.bytes},
                        {"flops", kernel.flops}}}});
  }
  io::OutputFile file(path);
  file.Write(nlohmann::json{{"traceEvents", events}}.dump(
      -1, ' ', false, nlohmann::json::error_handler_t::replace));
  file.Commit();
}

}  // namespace lull
