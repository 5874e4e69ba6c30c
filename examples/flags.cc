#include "examples/flags.h"

#include <charconv>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <system_error>

namespace examples {
namespace {

template <class T>
T parse_number(const Flags& flags, const std::string& name, T fallback, T least,
               const std::string& wanted) {
  if (!flags.values.contains(name)) return fallback;
  const std::string& text = flags.values.at(name);
  const char* const end = text.data() + text.size();
  T value{};
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end || !std::isfinite(value) || value < least) {
    throw std::invalid_argument(name + " needs " + wanted + ", not '" + text + "'");
  }
  return value;
}

}  // namespace

Flags parse_flags(int argc, const char* const* argv, const std::set<std::string>& names,
                  size_t max_operands) {
  Flags flags;
  bool only_operands = false;
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i];
    if (only_operands || !argument.starts_with('-')) {
      if (flags.operands.size() == max_operands) {
        throw std::invalid_argument("one argument too many: '" + argument + "'; see --help");
      }
      flags.operands.push_back(argument);
    } else if (argument == "--") {
      only_operands = true;
    } else if (argument == "--help" || argument == "-h") {
      flags.help = true;
    } else {
      const size_t equals = argument.find('=');
      const std::string name = argument.substr(0, equals);
      if (!names.contains(name)) {
        throw std::invalid_argument("unknown flag '" + name + "'; see --help");
      }
      std::string value;
      if (equals != std::string::npos) {
        value = argument.substr(equals + 1);
      } else if (i + 1 < argc) {
        value = argv[++i];
      }
      if (value.empty()) throw std::invalid_argument(name + " needs a value; see --help");
      flags.values[name] = value;
    }
  }
  return flags;
}

std::string text_flag(const Flags& flags, const std::string& name, const std::string& fallback) {
  return flags.values.contains(name) ? flags.values.at(name) : fallback;
}

int integer_flag(const Flags& flags, const std::string& name, int fallback, int least) {
  return parse_number(
      flags, name, fallback, least,
      "a whole number from " + std::to_string(least) + " to " + std::to_string(INT_MAX));
}

double number_flag(const Flags& flags, const std::string& name, double fallback) {
  return parse_number(flags, name, fallback, 0.0, "a number that is not negative");
}

lull::Device device_flag(const Flags& flags) {
  const auto found = flags.values.find("--device");
  try {
    const lull::Device device = found == flags.values.end() ? lull::distributed::device()
                                                            : lull::Device::named(found->second);
    if (device.available()) return device;
    throw std::invalid_argument("the device is not available: " + device.why_unavailable());
  } catch (const lull::ValueError& error) {
    throw std::invalid_argument(error.what());
  }
}

std::filesystem::path users_path(const std::string& path) {
  const char* const folder = std::getenv("BUILD_WORKING_DIRECTORY");
  return std::filesystem::path(folder != nullptr ? folder : "") / path;
}

}  // namespace examples
