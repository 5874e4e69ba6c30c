#include "examples/common/flags.h"

#include <charconv>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <span>
#include <stdexcept>

#include "CLI/CLI.hpp"

namespace examples {

Flags::Flags(const std::string& program, const std::string& summary)
    : app_(std::make_unique<CLI::App>(summary, program)) {
  app_->option_defaults()->take_last()->always_capture_default();
  app_->add_option("--device", device_, "cpu, cuda or cuda:N")->type_name("NAME");
}

Flags::~Flags() = default;

void Flags::add(const std::string& name, std::string& value, const std::string& help) {
  app_->add_option(name, value, help);
}

void Flags::add_integer(const std::string& name, const std::function<void(int)>& set,
                        int64_t fallback, int least, const std::string& help) {
  // CLI11 would read 010 as 8.
  const auto read = [=](const std::string& text) {
    int number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size() || number < least) {
      throw CLI::ValidationError(name, "needs a whole number from " + std::to_string(least) +
                                           " to " + std::to_string(INT_MAX) + ", not '" + text +
                                           "'");
    }
    set(number);
  };
  app_->add_option_function<std::string>(name, read, help)
      ->type_name("INT")
      ->default_str(std::to_string(fallback));
}

void Flags::add(const std::string& name, double& value, const std::string& help) {
  const auto check = [](const std::string& text) {
    const double number = text.empty() ? -1 : std::strtod(text.c_str(), nullptr);
    return std::isfinite(number) && number >= 0
               ? ""
               : "needs a number that is not negative, not '" + text + "'";
  };
  app_->add_option(name, value, help)->check(check);
}

void Flags::add(const std::string& name, std::filesystem::path& value, const std::string& help) {
  const auto set = [name, &value](const std::string& text) {
    if (text.empty()) throw CLI::ValidationError(name, "needs a path");
    value = users_path(text);
  };
  app_->add_option_function<std::string>(name, set, help)->type_name("PATH");
}

void Flags::add(const std::string& name, std::vector<std::filesystem::path>& values,
                const std::string& help) {
  const auto set = [&values](const std::vector<std::string>& texts) {
    std::ranges::transform(texts, std::back_inserter(values), users_path);
  };
  app_->add_option_function<std::vector<std::string>>(name, set, help)->type_name("PATH");
}

void Flags::require(const std::string& name) { app_->get_option(name)->required(); }

void Flags::require_with(const std::string& name, const std::string& other) {
  app_->get_option(name)->needs(other);
}

bool Flags::parse(int argc, const char* const* argv) try {
  // CLI11 would take the next word for the value of "--save=".
  for (const std::string word : std::span(argv + 1, argv + argc)) {
    if (word == "--") break;
    if (word.starts_with("--") && word.find('=') == word.size() - 1)
      throw CLI::ValidationError(word.substr(0, word.size() - 1), "needs a value");
  }
  app_->parse(argc, argv);
  return true;
} catch (const CLI::CallForHelp&) {
  std::cout << app_->help();
  return false;
} catch (const CLI::ExtrasError&) {
  throw std::invalid_argument("not expected: " + CLI::detail::join(app_->remaining(), " ") +
                              "; see --help");
} catch (const CLI::ParseError& error) {
  throw std::invalid_argument(error.what() + std::string("; see --help"));
}

bool Flags::given(const std::string& name) const { return app_->count(name) > 0; }

lull::Device Flags::device() const try {
  const lull::Device device =
      given("--device") ? lull::Device::named(device_) : lull::distributed::device();
  if (device.available()) return device;
  throw std::invalid_argument("the device is not available: " + device.why_unavailable());
} catch (const lull::ValueError& error) {
  throw std::invalid_argument(error.what());
}

std::filesystem::path users_path(const std::string& path) {
  const char* const folder = std::getenv("BUILD_WORKING_DIRECTORY");
  return std::filesystem::path(folder != nullptr ? folder : "") / path;
}

}  // namespace examples
