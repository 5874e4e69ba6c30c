// A file is the key, the image, and the CRC-32 of both. It appears by a rename, so it is whole.
#include "kernels/cuda/codegen/disk_cache.h"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <sstream>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace lull::kernels::cuda {
namespace {

namespace fs = std::filesystem;

// About 200 MB.
constexpr size_t kMaxFiles = 8192;

// Empty if there is nowhere to put it.
fs::path Folder() {
  for (const auto& [variable, below] : {std::pair("LULL_CACHE", "kernels"),
                                        {"XDG_CACHE_HOME", "lull/kernels"},
                                        {"HOME", ".cache/lull/kernels"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return fs::path(value) / below;
  }
  return {};
}

std::string NameFor(std::string_view key) {
  return absl::StrCat(absl::Hex(std::hash<std::string_view>()(key), absl::kZeroPad16));
}

std::string ChecksumOf(std::string_view bytes) {
  const uint32_t sum = crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return absl::StrCat(absl::Hex(sum, absl::kZeroPad8));
}

// Removes the older half, if there are too many.
void Trim(const fs::path& folder) {
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (fs::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    std::error_code gone;
    files.emplace_back(file->last_write_time(gone), file->path());
  }
  if (files.size() <= kMaxFiles) return;
  std::ranges::sort(files);
  files.resize(files.size() - kMaxFiles / 2);
  for (const auto& [time, path] : files) fs::remove(path, error);
}

}  // namespace

std::optional<std::string> FindOnDisk(std::string_view key) {
  const fs::path folder = Folder();
  if (folder.empty()) return std::nullopt;
  std::ostringstream stream;
  stream << std::ifstream(folder / NameFor(key), std::ios::binary).rdbuf();
  const std::string_view file = stream.view();
  const size_t tail = ChecksumOf("").size();
  if (file.size() <= key.size() + tail || !file.starts_with(key)) return std::nullopt;
  const std::string_view content = file.substr(0, file.size() - tail);
  if (!file.ends_with(ChecksumOf(content))) return std::nullopt;
  return std::string(content.substr(key.size()));
}

void SaveOnDisk(std::string_view key, std::string_view image) {
  const fs::path folder = Folder();
  if (folder.empty()) return;
  std::error_code error;
  fs::create_directories(folder, error);
  // std::call_once uses libstdc++'s thread-locals, with which dlopen may refuse this library.
  [[maybe_unused]] static const bool kTrimmed = (Trim(folder), true);

  std::string draft = folder / "draft-XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) return;
  std::string file = absl::StrCat(key, image);
  file += ChecksumOf(file);
  const bool written = write(descriptor, file.data(), file.size()) == std::ssize(file);
  if (close(descriptor) == 0 && written) fs::rename(draft, folder / NameFor(key), error);
  fs::remove(draft, error);
}

}  // namespace lull::kernels::cuda
