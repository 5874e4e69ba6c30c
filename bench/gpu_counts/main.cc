// Prints one workload's counts as JSON, and what NVRTC makes of each of its kernels for an H100.
#include <algorithm>
#include <exception>
#include <iostream>
#include <regex>
#include <stdexcept>
#include <string>

#include "bench/gpu_counts/counts.h"
#include "bench/report.h"
#include "tests/cuda/simulator/image.h"
#include "tests/cuda/simulator/real_nvrtc.h"
#include "tests/cuda/simulator/simulator.h"

namespace {

namespace simulator = lull::simulator;

double number_before(const std::string& words, const std::string& log) {
  std::smatch found;
  if (!std::regex_search(log, found, std::regex("(\\d+) " + words)))
    throw std::runtime_error("ptxas says nothing of " + words + " in: " + log);
  return std::stod(found[1]);
}

// In bytes, from the likes of ld.global.v4.u32. 0 if it loads only single elements.
double widest_load(const std::string& ptx) {
  static const std::regex load(R"(\sld\.(?:global\.)?(?:nc\.)?v(\d)\.[bfsu](\d+)\s)");
  double widest = 0;
  for (std::sregex_iterator at(ptx.begin(), ptx.end(), load), end; at != end; ++at)
    widest = std::max(widest, std::stod((*at)[1]) * std::stod((*at)[2]) / 8);
  return widest;
}

void describe_kernels(bench::Report& report) {
  for (int number = 0; const std::string& text : simulator::LoadedImages()) {
    simulator::Image image = simulator::ParseImage(text).value();
    image.options.emplace_back("--ptxas-options=--verbose");
    const auto [succeeded, log, ptx] = simulator::CompileForGpu(image.source, image.options, 90);
    report["kernel " + simulator::KernelName(image.source) + " " + std::to_string(++number)] = {
        number_before("registers", log), number_before("bytes spill stores", log),
        widest_load(ptx)};
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: gpu_counts WORKLOAD");
  const bench::GpuCounts counts = bench::count_on_gpu(argv[1]);
  bench::Report report = {{"launches", {static_cast<double>(counts.launches)}},
                          {"graph launches", {static_cast<double>(counts.graph_launches)}},
                          {"new plans", {static_cast<double>(counts.plans)}},
                          {"GB moved", {counts.bytes / 1e9}},
                          {"GB besides matmuls", {(counts.bytes - counts.product_bytes) / 1e9}},
                          {"GB at the least", {counts.floor_bytes / 1e9}},
                          {"peak GB", {counts.peak_bytes / 1e9}},
                          {"host ms", {counts.host_ms}}};
  describe_kernels(report);
  bench::print_report(report);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "gpu_counts: " << error.what() << '\n';
  return 1;
}
