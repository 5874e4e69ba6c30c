#include "bench/scheduler/host.h"

#include <chrono>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <thread>

namespace lull::bench {
namespace {

double ReadNs(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

// The caller is one of them.
int RunnableThreads() {
  int count = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string line;
    std::getline(std::ifstream(thread.path() / "stat"), line);
    count += line.find(") R ") != std::string::npos;
  }
  return count;
}

}  // namespace

double NowNs() { return ReadNs(CLOCK_MONOTONIC); }

double OtherThreadsCpuNs() {
  return ReadNs(CLOCK_PROCESS_CPUTIME_ID) - ReadNs(CLOCK_THREAD_CPUTIME_ID);
}

void Settle() {
  const double deadline = NowNs() + 5e7;
  do {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  } while (RunnableThreads() > 1 && NowNs() < deadline);
}

std::string ProcessorName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(": ") + 2);
  }
  return "unknown";
}

}  // namespace lull::bench
