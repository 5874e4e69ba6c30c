// Files for tests, put together byte by byte from each format's description.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "gtest/gtest.h"

namespace lull::test {

// Gives each test an empty folder.
class FileTest : public testing::Test {
 protected:
  FileTest();
  ~FileTest() override;

  std::string PathOf(const std::string& name) const { return folder_ + name; }
  // In place, if it exists. Returns its path.
  std::string Put(const std::string& name, const std::string& bytes) const;
  std::string Get(const std::string& name) const;
  // In order.
  std::vector<std::string> Listing() const;

 private:
  std::string folder_;
};

// Little-endian.
template <class T>
std::string Bytes(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

std::string Safetensors(const std::string& header, const std::string& data);
// With a header of version 1.0, not padded.
std::string Npy(const std::string& header, const std::string& data);
std::string Npy(const std::string& descr, const std::string& shape, const std::string& data,
                bool fortran_order = false);
std::string Gzip(const std::string& bytes);

struct ZipEntry {
  std::string name, bytes;
  bool deflated = false;
  uint32_t claimed_size = 0;  // If it is to lie.
};
std::string Zip(const std::vector<ZipEntry>& entries);

}  // namespace lull::test
