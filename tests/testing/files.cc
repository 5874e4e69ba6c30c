#include "tests/testing/files.h"

#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

namespace lull::test {
namespace {

std::string U16(uint16_t value) { return Bytes({value}); }
std::string U32(uint32_t value) { return Bytes({value}); }

// zlib takes the kind of wrapper from the window's size.
std::string Deflate(std::string bytes, int window_bits) {
  z_stream stream = {};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace

FileTest::FileTest() : folder_(testing::TempDir() + "filesXXXXXX") {
  EXPECT_NE(mkdtemp(folder_.data()), nullptr);
  folder_ += "/";
}

FileTest::~FileTest() { std::filesystem::remove_all(folder_); }

std::string FileTest::Put(const std::string& name, const std::string& bytes) const {
  std::ofstream(PathOf(name), std::ios::binary) << bytes;
  return PathOf(name);
}

std::string FileTest::Get(const std::string& name) const {
  std::ifstream in(PathOf(name), std::ios::binary);
  return {std::istreambuf_iterator<char>(in), {}};
}

std::vector<std::string> FileTest::Listing() const {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::string Safetensors(const std::string& header, const std::string& data) {
  return Bytes<uint64_t>({header.size()}) + header + data;
}

std::string Npy(const std::string& header, const std::string& data) {
  return "\x93NUMPY" + U16(1) + U16(header.size() + 1) + header + "\n" + data;
}

std::string Npy(const std::string& descr, const std::string& shape, const std::string& data,
                bool fortran_order) {
  return Npy("{'descr': '" + descr + "', 'fortran_order': " + (fortran_order ? "True" : "False") +
                 ", 'shape': " + shape + ", }",
             data);
}

std::string Gzip(const std::string& bytes) { return Deflate(bytes, 15 + 16); }

std::string Zip(const std::vector<ZipEntry>& entries) {
  std::string body, directory;
  for (const auto& [name, bytes, deflated, claimed_size] : entries) {
    const std::string packed = deflated ? Deflate(bytes, -15) : bytes;
    const std::string fields =
        U16(20) + U16(0) + U16(deflated ? 8 : 0) + U16(0) + U16(0x21) +
        U32(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size())) +
        U32(packed.size()) + U32(claimed_size != 0 ? claimed_size : bytes.size()) +
        U16(name.size()) + U16(0);
    directory += "PK\1\2" + U16(20) + fields + std::string(10, '\0') + U32(body.size()) + name;
    body += "PK\3\4" + fields + name + packed;
  }
  return body + directory + "PK\5\6" + U32(0) + U16(entries.size()) + U16(entries.size()) +
         U32(directory.size()) + U32(body.size()) + U16(0);
}

}  // namespace lull::test
