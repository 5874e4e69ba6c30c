#include "imperative/io/input_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zlib.h>

#include <atomic>
#include <cerrno>
#include <ctime>
#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "kernels/host_copy.h"
#include "lull/io.h"
#include "lull/nn.h"
#include "lull/runtime.h"

namespace lull::internal::io {
namespace {

constexpr int64_t kSamplePieces = 32, kPieceBytes = 512;

constinit std::atomic<int64_t> open_files = 0;

[[noreturn]] void RejectForErrno(const std::string& path, const char* problem) {
  const std::string reason = std::generic_category().message(errno);
  Reject(NameFile(path), problem, ": ", reason);
}

bool IsSameTime(const timespec& a, const timespec& b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

// The kernel stamps files from a clock that ticks every 1 to 10 ms, so a write in the same tick as
// the last would go unnoticed.
void OutwaitTick(const timespec& stamp) {
  for (int milliseconds = 0; milliseconds < 20; ++milliseconds) {
    timespec now = {};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (!IsSameTime(now, stamp)) return;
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
  OutwaitTick(status_.st_ctim);
  absl::Cleanup give_up = [this] { close(descriptor_); };
  std::error_code unnamed;
  full_path_ = std::filesystem::canonical(path_, unnamed);
  sample_hash_ = HashOfSample();
  std::move(give_up).Cancel();
  ++open_files;
}

InputFile::~InputFile() {
  close(descriptor_);
  --open_files;
}

Source InputFile::From(int64_t offset) const {
  return [this, offset](void* to, int64_t bytes) mutable {
    // Only the file's end cuts a part short.
    std::atomic<int64_t> done = 0;
    kernels::ForEachPart(bytes, [&](int64_t at, int64_t count) {
      for (const int64_t end = at + count; at < end;) {
        const int64_t got = TEMP_FAILURE_RETRY(
            pread(descriptor_, static_cast<char*>(to) + at, end - at, offset + at));
        if (got < 0) RejectForErrno(path_, "cannot be read");
        if (got == 0) break;
        at += got;
        done += got;
      }
    });
    offset += done;
    return done.load();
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

// Removing, replacing, renaming or linking the file is harmless. A new mode or owner may come with
// a copy, so it is believed only where the sample is the whole file.
bool InputFile::ExplainsChangeOfStatus(const struct stat& now) const {
  struct stat named = {};
  return size() <= kSamplePieces * kPieceBytes || now.st_nlink != status_.st_nlink ||
         stat(full_path_.c_str(), &named) != 0 || named.st_ino != now.st_ino;
}

size_t InputFile::HashOfSample() const {
  const int64_t step = std::max(kPieceBytes, (size() - kPieceBytes) / kSamplePieces);
  std::string sample;
  for (int64_t at = 0; at < size(); at += step) sample += ReadText(From(at), kPieceBytes);
  return std::hash<std::string>()(sample);
}

// A writer can set the time of modification back, as cp -p does, but not that of the last change of
// status. A harmless change would hide such a write, so a sample of the bytes is then compared.
void InputFile::RequireUnchanged(const std::string& what) const {
  struct stat now = {};
  if (fstat(descriptor_, &now) != 0) RejectForErrno(path_, "cannot be read");
  if (now.st_size != status_.st_size || !IsSameTime(now.st_mtim, status_.st_mtim) ||
      (!IsSameTime(now.st_ctim, status_.st_ctim) &&
       (!ExplainsChangeOfStatus(now) || HashOfSample() != sample_hash_))) {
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
