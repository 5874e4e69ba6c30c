// Requests to a model hub, through libcurl. Each is tried again while that may help.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>

namespace lull::models::detail {

struct Server {
  std::string url;    // With no slash at its end.
  std::string token;  // It goes to no other host or port. It may be empty.
};

struct Reply {
  int64_t status = 0;
  std::map<std::string, std::string> headers;  // By their names in lower case.
};

// It follows only the redirects that stay on the server. Throws FileError if that cannot be
// reached.
Reply Head(const Server& server, const std::string& path);

// Brings a file up to that size, from wherever it ends. Throws FileError.
void Resume(const Server& server, const std::string& path, const std::filesystem::path& file,
            int64_t size, const std::function<void(int64_t bytes)>& report);

}  // namespace lull::models::detail
