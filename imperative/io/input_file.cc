#include "imperative/io/input_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zlib.h>

#include <atomic>
#include <cerrno>
#include <ctime>
#include <system_error>
#include <utility>
#include <vector>

namespace lull::internal::io {
namespace {

constinit std::atomic<int64_t> open_files = 0;

[[noreturn]] void RejectForErrno(const std::string& path, const char* problem) {
  const std::string reason = std::generic_category().message(errno);
  Reject(NameFile(path), problem, ": ", reason);
}

// The kernel stamps files from a clock that ticks every 1 to 10 ms, so a write in the same tick as
// the last would go unnoticed.
void OutwaitTick(const timespec& stamp) {
  for (int milliseconds = 0; milliseconds < 20; ++milliseconds) {
    timespec now = {};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (std::pair(now.tv_sec, now.tv_nsec) != std::pair(stamp.tv_sec, stamp.tv_nsec)) return;
    usleep(1000);
  }
}

}  // namespace

std::string NameFile(const std::string& path) { return "'" + path + "'"; }

std::string NameEntry(const std::string& name, const std::string& path) {
  return "entry '" + name + "' of " + NameFile(path);
}

std::string ReadText(const Source& source, int64_t bytes) {
  std::string text(bytes, '\0');
  text.resize(source(text.data(), bytes));
  return text;
}

int64_t CountRest(const Source& source, int64_t limit) {
  std::vector<std::byte> chunk(1 << 16);
  int64_t count = 0;
  while (count <= limit) {
    const int64_t got = source(chunk.data(), std::ssize(chunk));
    if (got == 0) break;
    count += got;
  }
  return count;
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) RejectForErrno(path_, "cannot be opened");
  if (fstat(descriptor_, &status_) != 0 || !S_ISREG(status_.st_mode)) {
    close(descriptor_);
    Reject(NameFile(path_), S_ISDIR(status_.st_mode) ? "is a directory" : "is not a regular file");
  }
  ++open_files;
  OutwaitTick(status_.st_mtim);
}

InputFile::~InputFile() {
  close(descriptor_);
  --open_files;
}

Source InputFile::From(int64_t offset) const {
  return [this, offset](void* to, int64_t bytes) mutable {
    int64_t done = 0;
    while (done < bytes) {
      const int64_t got = TEMP_FAILURE_RETRY(
          pread(descriptor_, static_cast<char*>(to) + done, bytes - done, offset + done));
      if (got < 0) RejectForErrno(path_, "cannot be read");
      if (got == 0) break;
      done += got;
    }
    offset += done;
    return done;
  };
}

Source InputFile::Inflated() const {
  const int descriptor = Duplicate();
  lseek(descriptor, 0, SEEK_SET);
  const std::shared_ptr<gzFile_s> gzip(gzdopen(descriptor, "rb"), gzclose);
  if (gzip == nullptr) {
    close(descriptor);
    graph::Fail<MemoryError>("the system is out of memory");
  }
  gzbuffer(gzip.get(), 1 << 17);
  // zlib would pass the bytes on as they are.
  if (gzdirect(gzip.get()) != 0)
    Reject(NameFile(path_), "is cut off or damaged in its gzip header");
  return [this, gzip](void* to, int64_t bytes) {
    const auto got = static_cast<int64_t>(gzfread(to, 1, bytes, gzip.get()));
    int status = Z_OK;
    const std::string_view problem = gzerror(gzip.get(), &status);
    if (status == Z_ERRNO) RejectForErrno(path_, "cannot be read");
    if (status == Z_BUF_ERROR) Reject(NameFile(path_), "is cut off: its gzip stream breaks off");
    // zlib's message starts with the descriptor's number.
    if (status != Z_OK)
      Reject(NameFile(path_), "is damaged:", problem.substr(problem.find('>') + 2));
    return got;
  };
}

int InputFile::Duplicate() const {
  const int descriptor = fcntl(descriptor_, F_DUPFD_CLOEXEC, 0);
  if (descriptor < 0) RejectForErrno(path_, "cannot be opened");
  return descriptor;
}

// The time of the last change of status is no guide, since replacing the file changes that too.
void InputFile::RequireUnchanged(const std::string& what) const {
  struct stat now = {};
  if (fstat(descriptor_, &now) != 0) RejectForErrno(path_, "cannot be read");
  if (now.st_size != status_.st_size || now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec) {
    Reject(what, "cannot be read: the file has changed since it was opened; load it again");
  }
}

// An archive takes two descriptors, so at least half are left to the program.
bool InputFile::TooMany() {
  rlimit limit = {};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         std::cmp_greater(open_files.load(), limit.rlim_cur / 4);
}

}  // namespace lull::internal::io
