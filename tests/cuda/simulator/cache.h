// A folder that outlives a test, and that many share. A file's name is a hash of what decides its
// content, and it appears there whole or not at all.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace lull::simulator {

// The pinned environment, which has the host's compiler.
std::filesystem::path BuildPrefix();

// A file of the folder that the calling stand-in is in.
std::filesystem::path BesideThis(const char* name);

// An identifier.
std::string HashOf(std::string_view text);
std::filesystem::path CachePath(const std::string& name);
// A name in that folder that no other thread or process has.
std::filesystem::path DraftPath();

// Whether it succeeds. It shares this process's output.
bool RunProgram(const std::vector<std::string>& command);

}  // namespace lull::simulator
