// Finds data and models.
#pragma once

#include <filesystem>
#include <string>

namespace examples {

// The folder of the user's cache that a script downloads it into, once. Throws lull::FileError.
std::filesystem::path fetch_fashion_mnist();

// The user's folder or file of that name if there is one, and else the name, for a repository.
std::string model_name(const std::string& name);

}  // namespace examples
