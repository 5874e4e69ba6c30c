// JPEG, as the examples read it.
#include <turbojpeg.h>

#include <cstdint>
#include <string>
#include <vector>

#include "examples/vision/image.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "lull/lull.h"
#include "tests/testing/files.h"

namespace examples {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

using JpegTest = lull::test::FileTest;

constexpr int kHeight = 48, kWidth = 70;

// Of one colour.
std::string Jpeg(const std::vector<uint8_t>& pixel, TJPF format, TJSAMP sampling) {
  std::vector<uint8_t> pixels;
  for (int i = 0; i < kHeight * kWidth; ++i)
    pixels.insert(pixels.end(), pixel.begin(), pixel.end());
  void* const encoder = tj3Init(TJINIT_COMPRESS);
  tj3Set(encoder, TJPARAM_QUALITY, 100);
  tj3Set(encoder, TJPARAM_SUBSAMP, sampling);
  uint8_t* data = nullptr;
  size_t size = 0;
  EXPECT_EQ(tj3Compress8(encoder, pixels.data(), kWidth, 0, kHeight, format, &data, &size), 0);
  const std::string bytes(data, data + size);
  tj3Free(data);
  tj3Destroy(encoder);
  return bytes;
}

void ExpectColor(const Image& image, const std::vector<int>& rgb) {
  EXPECT_EQ(image.height, kHeight);
  ASSERT_EQ(image.rgb.size(), kHeight * kWidth * 3);
  for (size_t i = 0; i < image.rgb.size(); ++i) ASSERT_NEAR(image.rgb[i], rgb[i % 3], 1) << i;
}

TEST_F(JpegTest, EachColorSpaceBecomesRgb) {
  ExpectColor(read_image(Put("a", Jpeg({200, 100, 30}, TJPF_RGB, TJSAMP_420))), {200, 100, 30});
  ExpectColor(read_image(Put("b", Jpeg({77}, TJPF_GRAY, TJSAMP_GRAY))), {77, 77, 77});
  ExpectColor(read_image(Put("c", Jpeg({250, 100, 30, 51}, TJPF_CMYK, TJSAMP_444))), {50, 20, 6});
}

TEST_F(JpegTest, StrayBytesBetweenSegmentsAreHarmless) {
  std::string bytes = Jpeg({200, 100, 30}, TJPF_RGB, TJSAMP_444);
  bytes.insert(bytes.find("\xFF\xDB"), "stray");
  ExpectColor(read_image(Put("a", bytes)), {200, 100, 30});
}

TEST_F(JpegTest, OneThatIsCutOffAnywhereIsAnError) {
  const std::string bytes = Jpeg({200, 100, 30}, TJPF_RGB, TJSAMP_444);
  for (size_t size = 0; size < bytes.size() - 2; ++size) {
    EXPECT_THROW(read_image(Put("a", bytes.substr(0, size))), lull::FileError) << size;
  }
}

TEST_F(JpegTest, AHugeClaimIsRefused) {
  std::string bytes = Jpeg({200, 100, 30}, TJPF_RGB, TJSAMP_444);
  bytes.replace(bytes.find("\xFF\xC0") + 5, 4, "\xF0\xF0\xF0\xF0");
  EXPECT_THAT([&] { read_image(Put("a", bytes)); },
              ThrowsMessage<lull::FileError>(HasSubstr("pixels")));
}

}  // namespace
}  // namespace examples
