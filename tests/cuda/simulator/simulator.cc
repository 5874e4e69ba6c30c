#include "tests/cuda/simulator/simulator.h"

#include <dlfcn.h>

#include <cstdlib>
#include <sstream>

#include "tests/cuda/simulator/rules.h"
#include "tests/cuda/simulator/services.h"

namespace lull::simulator {
namespace {

constexpr char kServicesName[] = "kSimulatorServices";

void* OpenDriver() {
  const char* path = std::getenv("LULL_CUDA_PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    void* const driver = dlopen((folder + "/libcuda.so.1").c_str(), RTLD_NOW | RTLD_LOCAL);
    if (driver != nullptr && dlsym(driver, kServicesName) != nullptr) return driver;
  }
  Fail("no folder of LULL_CUDA_PATH has the simulated driver");
}

}  // namespace

void* GetDriver() {
  static void* const kDriver = OpenDriver();
  return kDriver;
}

const Services& GetServices() {
  static const auto& services = *static_cast<const Services*>(dlsym(GetDriver(), kServicesName));
  return services;
}

Settings& GetSettings() { return GetServices().settings(); }
Counters GetCounters() { return GetServices().counters(); }
std::vector<std::string> LoadedImages() { return GetServices().images(); }

}  // namespace lull::simulator
