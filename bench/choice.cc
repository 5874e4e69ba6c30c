#include "bench/choice.h"

#include <map>
#include <stdexcept>

#include "bench/gpu_workloads.h"

namespace bench {

Choice choose(int argc, char** argv, const std::vector<std::string>& operands) {
  const examples::Flags flags =
      examples::parse_flags(argc, argv, {"--device", "--size"}, 1 + operands.size());
  const std::string size = text_flag(flags, "--size", "full");
  const bool small = size == "small";
  std::map<std::string, WorkloadSpec> all = gpu_workloads(small);
  all.insert(workloads().begin(), workloads().end());

  if (flags.help || flags.operands.size() != 1 + operands.size() ||
      !all.contains(flags.operands[0]) || (!small && size != "full")) {
    std::string usage = "give WORKLOAD";
    for (const std::string& operand : operands) usage += " " + operand;
    usage += " [--device cpu|cuda|cuda:N] [--size full|small]. The workloads are:";
    for (const auto& [name, spec] : all) usage += " " + name;
    throw std::invalid_argument(usage);
  }
  WorkloadSpec spec = all.at(flags.operands[0]);
  if (small) spec.steps_per_round = 3;
  return {spec, chosen_device(flags), small, {flags.operands.begin() + 1, flags.operands.end()}};
}

lull::Device chosen_device(const examples::Flags& flags) {
  return flags.values.contains("--device") ? device_flag(flags) : lull::Device::cpu();
}

}  // namespace bench
