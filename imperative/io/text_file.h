// A file of text, perhaps gzipped, which is read whole or some lines at a time.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "imperative/io/input_file.h"
#include "kernels/memory/buffer.h"

namespace lull::internal::io {

class TextFile {
 public:
  explicit TextFile(const std::string& path);

  // As errors give it.
  const std::string& name() const { return name_; }
  int64_t size() const { return size_; }
  // Then each read inflates the file from its start, so only the whole of it can be read.
  bool is_gzip() const { return is_gzip_; }

  // It refuses zero bytes, which no text has.
  kernels::Buffer Read(int64_t first, int64_t end) const;
  // Just past the first line feed from there on, or the file's end.
  int64_t LineEnd(int64_t from) const;
  void RequireUnchanged() const { file_.RequireUnchanged(name_); }

 private:
  InputFile file_;
  std::string name_;
  bool is_gzip_;
  int64_t size_;
};

inline std::string_view TextIn(const kernels::Buffer& buffer) {
  return {reinterpret_cast<const char*>(buffer.data()), static_cast<size_t>(buffer.bytes())};
}

}  // namespace lull::internal::io
