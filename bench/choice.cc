#include "bench/choice.h"

#include <cstdlib>
#include <map>
#include <stdexcept>

#include "bench/gpu_workloads.h"

namespace bench {

Choice choose(int argc, char** argv, const std::vector<std::string>& operands) {
  examples::Flags flags(argv[0], "Runs one workload.");
  std::string name, size = "full";
  std::vector<std::string> values(operands.size());
  flags.add("WORKLOAD", name, "its name");
  for (size_t i = 0; i < operands.size(); ++i) {
    flags.add(operands[i], values[i], "");
    flags.require(operands[i]);
  }
  flags.add("--size", size, "full or small");
  if (!flags.parse(argc, argv)) std::exit(0);
  const bool small = size == "small";
  if (!small && size != "full") throw std::invalid_argument("--size must be full or small");
  std::map<std::string, WorkloadSpec> all = gpu_workloads(small);
  all.insert(workloads().begin(), workloads().end());
  if (!all.contains(name)) {
    std::string names;
    for (const auto& [known, spec] : all) names += " " + known;
    throw std::invalid_argument("name a workload:" + names);
  }
  WorkloadSpec spec = all.at(name);
  if (small) spec.steps_per_round = 3;
  return {spec, chosen_device(flags), small, values};
}

lull::Device chosen_device(const examples::Flags& flags) {
  return flags.given("--device") ? flags.device() : lull::Device::cpu();
}

}  // namespace bench
