// IDX files, whole and damaged.
#include <zlib.h>

#include <bit>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

std::string BigEndian(uint64_t bits, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(bits >> (8 * bytes));
  return text;
}

std::string Header(int code, const Dims& shape) {
  std::string header = BigEndian(code, 3) + BigEndian(shape.size(), 1);
  for (int64_t size : shape) header += BigEndian(size, 4);
  return header;
}

constexpr struct Format {
  int code, bytes;
  DType dtype;
  double low, high;
} kFormats[] = {{0x08, 1, u8, 0, 256},     {0x09, 1, i8, -128, 128}, {0x0B, 2, i32, -32768, 32768},
                {0x0C, 4, i32, -2e9, 2e9}, {0x0D, 4, f32, -1, 1},    {0x0E, 8, f64, -1, 1}};

std::string Encode(const Format& format, const Array& x) {
  std::string bytes = Header(format.code, x.shape);
  for (double e : x.data) {
    const uint64_t bits = format.dtype == f64   ? std::bit_cast<uint64_t>(e)
                          : format.dtype == f32 ? std::bit_cast<uint32_t>(static_cast<float>(e))
                                                : static_cast<uint64_t>(static_cast<int64_t>(e));
    bytes += BigEndian(bits, format.bytes);
  }
  return bytes;
}

class Idx : public testing::Test {
 protected:
  ~Idx() override { std::filesystem::remove(path); }

  Tensor Load(const std::string& bytes) const {
    std::ofstream(path, std::ios::binary) << bytes;
    return load_array(path);
  }
  std::string Gzip(const std::string& bytes) const {
    gzFile file = gzopen(path.c_str(), "wb");
    gzfwrite(bytes.data(), 1, bytes.size(), file);
    EXPECT_EQ(gzclose(file), Z_OK);
    std::ifstream in(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(in), {}};
  }

  const std::string path = testing::TempDir() + "images-idx";
  const std::string good = Encode(kFormats[0], Sample({3, 613}, u8, 0, 256));
};

TEST_F(Idx, EveryTypePlainAndGzipped) {
  for (const Format& format : kFormats) {
    for (const Dims& shape : {Dims{}, Dims{5}, Dims{0, 3}, Dims{300, 28, 28}}) {
      SCOPED_TRACE(Describe(format.code, ToString(shape)));
      const Array x = Sample(shape, format.dtype, format.low, format.high);
      EXPECT_TRUE(Matches(Load(Encode(format, x)), format.dtype, x));
      EXPECT_TRUE(Matches(Load(Gzip(Encode(format, x))), format.dtype, x));
    }
  }
}

TEST_F(Idx, ValueDoesNotDependOnTheFileAfterTheCall) {
  const Tensor x = Load(Header(0x08, {2}) + "ab");
  Load(Header(0x08, {2}) + "yz");
  EXPECT_TRUE(Is(x, {97, 98}));
}

TEST_F(Idx, MissingFileOrDirectory) {
  EXPECT_ERROR_HERE(load_array(path), FileError, "load_array", path);
  EXPECT_ERROR_HERE(load_array(testing::TempDir()), FileError, testing::TempDir());
}

TEST_F(Idx, CutOffAnywhere) {
  for (const std::string& whole : {good, Gzip(good)}) {
    const size_t size = whole.size();
    for (size_t kept : std::vector<size_t>{0, 1, 3, 4, 7, 11, 12, size / 2, size - 8, size - 1}) {
      EXPECT_ERROR(Load(whole.substr(0, kept)), FileError, path) << kept << " of " << size;
    }
    EXPECT_EQ(Load(whole).shape(), Shape({3, 613}));
  }
  // The shape, or the bytes that it needs.
  EXPECT_ERROR(Load(good.substr(0, 100)), FileError, "(3, 613)|1839|1851");
  EXPECT_ERROR(Load(Gzip(good.substr(0, 100))), FileError, "(3, 613)|1839|1851");
}

TEST_F(Idx, AnotherFormat) {
  EXPECT_ERROR(Load("<html>404 Not Found</html>"), FileError, path);
  EXPECT_ERROR(Load(Gzip("<html>404 Not Found</html>")), FileError, path);
  EXPECT_ERROR(Load(Header(0x0108, {1}) + "a"), FileError, path);
  EXPECT_ERROR(Load(Header(0x0A, {1}) + "a"), FileError, path);
  EXPECT_ERROR(Load(Header(0x08, Dims(Shape::max_rank + 1, 1)) + "a"), FileError, path);
}

TEST_F(Idx, DamagedGzipData) {
  std::string bytes = Gzip(good);
  bytes[bytes.size() / 2] ^= 1;
  EXPECT_ERROR(Load(bytes), FileError, path);
}

TEST_F(Idx, HeaderThatClaimsAHugeSizeAllocatesLittle) {
  reset_peak_memory();
  for (const Dims& shape : {Dims{UINT32_MAX}, Dims{1 << 20, 1 << 20}, Dims(4, UINT32_MAX),
                            Dims(4, 1 << 16)}) {  // The last product wraps around to 0.
    const std::string bytes = Header(0x0E, shape) + "a few bytes";
    EXPECT_ERROR(Load(bytes), FileError, path) << ToString(shape);
    EXPECT_ERROR(Load(Gzip(bytes)), FileError, path) << ToString(shape);
  }
  EXPECT_LT(memory().peak_bytes, 256 << 20);
}

}  // namespace
}  // namespace lull::test
