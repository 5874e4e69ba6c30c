// Finds data and models, which the fetch_*.sh scripts download into the user's cache once.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace examples {

// Each returns a folder, or throws lull::FileError.

std::filesystem::path fetch_fashion_mnist();

// One that holds these files of a Hugging Face repository, OWNER/NAME.
std::filesystem::path fetch_from_hub(const std::string& repository,
                                     const std::vector<std::string>& files);

// The user's folder of that name if there is one, and else the repository's.
std::filesystem::path find_model(const std::string& name, const std::vector<std::string>& files);

}  // namespace examples
