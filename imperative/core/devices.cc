// Which devices there are.
#include <charconv>
#include <cstdlib>
#include <limits>
#include <optional>
#include <string_view>

#include "imperative/core/record.h"
#include "kernels/backends.h"

namespace lull {
namespace {

std::optional<Device> Parsed(std::string_view name) {
  if (name == "cpu") return Device::cpu();
  if (name == "cuda") return Device::cuda();
  if (constexpr std::string_view kPrefix = "cuda:"; name.starts_with(kPrefix)) {
    int index = 0;
    const auto [end, error] = std::from_chars(name.begin() + kPrefix.size(), name.end(), index);
    if (error == std::errc() && end == name.end()) return Device::cuda(index);
  }
  return std::nullopt;
}

Device Named(std::string_view name, const char* what) {
  if (const std::optional<Device> device = Parsed(name)) return *device;
  throw ValueError(graph::Text(what, " must be cpu, cuda or cuda:N, but is '", name, "'"));
}

}  // namespace

Device Device::named(std::string_view name) { return Named(name, "a device"); }

Device Device::best() {
  const char* setting = std::getenv("LULL_DEVICE");
  if (setting != nullptr && *setting != '\0') return Named(setting, "LULL_DEVICE");
  return cuda().available() ? cuda() : cpu();
}

bool Device::available() const { return why_unavailable().empty(); }

std::string Device::why_unavailable() const {
  if (*this == cpu()) return "";
  if (gpu_ > std::numeric_limits<kernels::DeviceIndex>::max()) return "no machine has so many GPUs";
  return kernels::WhyUnavailable(gpu_);
}

}  // namespace lull
