// A file that appears whole or not at all.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace lull::internal::io {

class OutputFile {
 public:
  // Follows a symbolic link, and keeps the permissions of a file that it will replace.
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  // Leaves nothing behind, unless it was committed.
  ~OutputFile();

  int64_t size() const { return size_; }
  void Write(std::string_view bytes);
  void Sync() const;
  // Syncs the data, gives it the name, and syncs that.
  void Commit();

 private:
  std::string path_;
  std::filesystem::path target_;
  std::filesystem::path draft_;  // Empty while the data has no name.
  int descriptor_ = -1;
  int permissions_ = -1;
  int64_t size_ = 0;
};

[[noreturn]] void RejectWrite(const std::string& path, int error);

// The low bytes of the value, least significant first.
std::string LittleEndian(uint64_t value, int bytes);

}  // namespace lull::internal::io
