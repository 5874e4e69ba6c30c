// A file that is kept open, so that it can be read after it has been replaced or removed.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "graph/base/call.h"
#include "lull/nn.h"
#include "lull/runtime.h"

namespace lull::internal::io {

// `what` names a file or one of its entries, and the parts go on from there: "is cut off".
template <class... Parts>
[[noreturn]] void Reject(const std::string& what, const Parts&... parts) {
  graph::Fail<FileError>(what, " ", parts...);
}
// "'path'"
std::string NameFile(const std::string& path);
// "entry 'name' of 'path'"
std::string NameEntry(const std::string& name, const std::string& path);

// The system would take the part before a zero byte for the whole.
inline void CheckPath(const std::string& path) {
  if (path.find('\0') != std::string::npos) graph::Fail<ValueError>("the path holds a zero byte");
}

// Gives the next bytes of something, and their number, which is lower only at its end.
using Source = std::function<int64_t(void* to, int64_t bytes)>;
// Up to that many bytes.
std::string ReadText(const Source& source, int64_t bytes);
// Reads to the end, or to just past the limit.
int64_t CountRest(const Source& source, int64_t limit);

// Thread-safe. It is never mapped, since a mapped file that shrinks kills the process.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::string& path() const { return path_; }
  int64_t size() const { return status_.st_size; }

  // These must not outlive the file, and only one that inflates may be in use at a time.
  Source From(int64_t offset) const;
  Source Inflated() const;
  // A descriptor for a library to read through and close.
  int Duplicate() const;

  // Throws if it has been written since it was opened.
  void RequireUnchanged(const std::string& what) const;

  // Whether open files take so many of the process's descriptors that no more should be kept.
  static bool TooMany();

 private:
  bool ExplainsChangeOfStatus(const struct stat& now) const;
  size_t HashOfSample() const;

  std::string path_;
  std::string full_path_;  // Which no change of folder or of a link affects.
  int descriptor_;
  struct stat status_ = {};
  size_t sample_hash_ = 0;
};
using SharedFile = std::shared_ptr<const InputFile>;

}  // namespace lull::internal::io
