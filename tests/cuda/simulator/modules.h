// The simulated driver's modules and launches.
#pragma once

#include <string>
#include <vector>

namespace lull::simulator {

// Each distinct image that has been loaded.
std::vector<std::string> AllImages();

}  // namespace lull::simulator
