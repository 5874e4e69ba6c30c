// The examples' command lines. Whatever is wrong with one is a std::invalid_argument.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "lull/lull.h"

namespace examples {

struct Flags {
  std::map<std::string, std::string> values;  // By name, with its dashes.
  std::vector<std::string> operands;
  bool help = false;
};

// Takes "--name value" and "--name=value" for the given names. After "--", all are operands.
Flags parse_flags(int argc, const char* const* argv, const std::set<std::string>& names,
                  size_t max_operands = 0);

// Each gives the fallback if the flag is absent.
std::string text_flag(const Flags& flags, const std::string& name, const std::string& fallback);
int integer_flag(const Flags& flags, const std::string& name, int fallback, int least);
// A finite number that is not negative.
double number_flag(const Flags& flags, const std::string& name, double fallback);
// That of --device, or else the best for this rank.
lull::Device device_flag(const Flags& flags);

// The path as the user meant it, though "bazel run" starts a program in another folder.
std::filesystem::path users_path(const std::string& path);

}  // namespace examples
