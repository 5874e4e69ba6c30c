// The examples' command lines, on CLI11. Only flags.cc includes that, since it is slow to compile.
#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lull/lull.h"

namespace CLI {  // NOLINT(readability-identifier-naming): the library's own name.
class App;
}

namespace examples {

// Each flag writes to a variable, whose first value is its default. Every program has --help and
// --device.
class Flags {
 public:
  Flags(const std::string& program, const std::string& summary);
  Flags(const Flags&) = delete;
  Flags& operator=(const Flags&) = delete;
  ~Flags();

  // A name without dashes is that of an operand.
  void add(const std::string& name, std::string& value, const std::string& help);
  // A whole number from `least` to INT_MAX.
  void add(const std::string& name, std::integral auto& value, int least, const std::string& help) {
    add_integer(name, [&value](int number) { value = number; }, value, least, help);
  }
  // A finite number that is not negative.
  void add(const std::string& name, double& value, const std::string& help);
  // Relative to the user's folder, though "bazel run" starts a program in another.
  void add(const std::string& name, std::filesystem::path& value, const std::string& help);
  void add(const std::string& name, std::vector<std::filesystem::path>& values,
           const std::string& help);

  void require(const std::string& name);
  // The first may be given only with the second.
  void require_with(const std::string& name, const std::string& other);

  // Returns false if it has printed the help. Throws std::invalid_argument.
  bool parse(int argc, const char* const* argv);
  bool given(const std::string& name) const;
  // The one that --device names, or else the best for this rank.
  lull::Device device() const;

 private:
  void add_integer(const std::string& name, const std::function<void(int)>& set, int64_t fallback,
                   int least, const std::string& help);

  std::unique_ptr<CLI::App> app_;
  std::string device_;
};

// The path as the user meant it, though "bazel run" starts a program in another folder.
std::filesystem::path users_path(const std::string& path);

}  // namespace examples
