// The JSON files that describe a pretrained model.
#pragma once

#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>

#include "examples/common/files.h"
#include "nlohmann/json.hpp"

namespace examples {

using Json = nlohmann::json;

// Returns interpret(the file's contents), and adds the file's name to whatever that throws.
auto read_json(const std::filesystem::path& path, const auto& interpret) {
  const std::string text = read_file(path);
  try {
    return interpret(Json::parse(text));
  } catch (const std::exception& error) {
    throw_file_error("cannot use ", path, ": ", error.what());
  }
}

// For a setting of which one value is implemented. Ignoring it would give wrong numbers silently.
inline void require_if_present(const Json& object, const std::string& key, const Json& supported) {
  if (object.contains(key) && object.at(key) != supported) {
    throw std::invalid_argument(key + " is " + object.at(key).dump() + ", but only " +
                                supported.dump() + " is supported");
  }
}

inline int positive_size(const Json& object, const std::string& key) {
  const Json& value = object.at(key);
  if (!value.is_number_integer() || value < 1 || value > INT32_MAX) {
    throw std::invalid_argument(key + " is " + value.dump() + ", which is not a size");
  }
  return value;
}

}  // namespace examples
