#include "imperative/io/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <functional>
#include <system_error>
#include <utility>

#include "imperative/io/input_file.h"

namespace lull::internal::io {
namespace {

namespace fs = std::filesystem;

// A link's target need not exist yet. A loop is left for stat to report.
fs::path FollowLinks(fs::path path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  for (int i = 0; i < kMaxLinks; ++i) {
    const fs::path target = fs::read_symlink(path, error);
    if (error) break;
    path = path.parent_path() / target;
  }
  return path;
}

// A free name beside the target, under which `create` has made a file. Empty if that fails.
fs::path CreateDraft(const fs::path& target, const std::function<bool(const char*)>& create) {
  static constinit std::atomic<int64_t> count = 0;
  for (;;) {
    fs::path draft = target.parent_path() / graph::Text(".lull-", getpid(), "-", ++count, ".tmp");
    if (create(draft.c_str())) return draft;
    if (errno != EEXIST) return {};
  }
}

}  // namespace

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)), target_(FollowLinks(fs::path(".") / path_)) {
  if (struct stat old = {}; stat(target_.c_str(), &old) == 0) {
    if (!S_ISREG(old.st_mode)) Reject(NameFile(path_), "exists, and is not a regular file");
    if (access(target_.c_str(), W_OK) != 0) RejectWrite(path_, errno);
    permissions_ = static_cast<int>(old.st_mode & 0777);
  } else if (errno != ENOENT) {
    RejectWrite(path_, errno);
  }
  const int mode = permissions_ >= 0 ? permissions_ : 0666;
  // A file without a name vanishes if the process dies. Not every file system has them.
  if (access("/proc/self/fd", X_OK) == 0) {
    descriptor_ = open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  }
  if (descriptor_ >= 0) return;
  draft_ = CreateDraft(target_, [&](const char* name) {
    descriptor_ = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    return descriptor_ >= 0;
  });
  if (draft_.empty()) RejectWrite(path_, errno);
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void OutputFile::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const int64_t written = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
    if (written < 0) RejectWrite(path_, errno);
    bytes.remove_prefix(written);
    size_ += written;
  }
}

void OutputFile::Sync() const {
  if (fsync(descriptor_) != 0) RejectWrite(path_, errno);
}

void OutputFile::Commit() {
  // Undoes the umask. A file system without permissions refuses, which does no harm.
  if (permissions_ >= 0) fchmod(descriptor_, permissions_);
  Sync();
  if (draft_.empty()) {
    const std::string self = graph::Text("/proc/self/fd/", descriptor_);
    draft_ = CreateDraft(target_, [&](const char* name) {
      return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  }
  if (draft_.empty() || rename(draft_.c_str(), target_.c_str()) != 0) RejectWrite(path_, errno);
  draft_.clear();
  // A folder that may not be read, or one on some file systems, cannot be synced.
  close(descriptor_);
  descriptor_ = open(target_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ >= 0 && fsync(descriptor_) != 0 && errno != EINVAL) RejectWrite(path_, errno);
}

void RejectWrite(const std::string& path, int error) {
  Reject(NameFile(path), "cannot be written: ", std::generic_category().message(error));
}

std::string LittleEndian(uint64_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

}  // namespace lull::internal::io
