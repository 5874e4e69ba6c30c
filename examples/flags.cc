#include "examples/flags.h"

#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <system_error>

namespace examples {
namespace {

int parse_epochs(const std::string& text) {
  int epochs = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, epochs);
  if (error != std::errc() || stop != end || epochs < 1) {
    throw std::invalid_argument("--epochs needs a positive whole number, not '" + text + "'");
  }
  return epochs;
}

// "bazel run" starts a program in a folder of its own, and names the user's in this variable.
std::filesystem::path from_users_folder(const std::string& path) {
  const char* const folder = std::getenv("BUILD_WORKING_DIRECTORY");
  return std::filesystem::path(folder != nullptr ? folder : "") / path;
}

}  // namespace

Flags parse_flags(int argc, const char* const* argv) {
  Flags flags;
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i];
    const size_t equals = argument.find('=');
    const std::string name = argument.substr(0, equals);
    const auto take_value = [&] {
      std::string value;
      if (equals != std::string::npos) {
        value = argument.substr(equals + 1);
      } else if (i + 1 < argc) {
        value = argv[++i];
      }
      if (value.empty()) throw std::invalid_argument(name + " needs a value; see --help");
      return value;
    };

    if (argument == "--help" || argument == "-h") {
      flags.help = true;
    } else if (name == "--data") {
      flags.data = from_users_folder(take_value());
    } else if (name == "--epochs") {
      flags.epochs = parse_epochs(take_value());
    } else {
      throw std::invalid_argument("unknown argument '" + argument + "'; see --help");
    }
  }
  return flags;
}

}  // namespace examples
