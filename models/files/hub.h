// Hugging Face's repositories, and their cache as huggingface_hub lays it out.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace lull::models::detail {

struct Repository {
  std::string name;      // OWNER/NAME
  std::string revision;  // If empty, the main branch as it was when it was first fetched.
};

// Whether it is a relative path of plain words, which cannot lead out of a folder or of a URL.
bool IsPlainPath(std::string_view path);

// What to do offline about a file of which the cache knows nothing.
enum class Offline : uint8_t { kFail, kAssumeAbsent };

// Empty if the repository has no such file. A process takes all files from one commit.
std::optional<std::filesystem::path> Fetch(const Repository& repository, const std::string& file,
                                           Offline offline);

}  // namespace lull::models::detail
