// UTF-8 and JPEG, as the examples read them.
#include <turbojpeg.h>

#include <cstdint>
#include <string>
#include <vector>

#include "examples/text/utf8.h"
#include "examples/vision/image.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "lull/lull.h"
#include "tests/testing/files.h"

namespace examples {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Utf8Test, ACharacterWaitsUntilItIsWhole) {
  std::string pending = "a\xF0\x9F";
  EXPECT_EQ(take_text(pending, false), "a");
  pending += "\x98";
  EXPECT_EQ(take_text(pending, false), "");
  pending += "\x80\xC3";
  EXPECT_EQ(take_text(pending, false), "\U0001F600");
  EXPECT_EQ(take_text(pending, true), "\uFFFD");
  EXPECT_EQ(pending, "");
}

// The Unicode Standard's example of substituting maximal subparts.
TEST(Utf8Test, EachBrokenCharacterIsReplacedOnce) {
  std::string pending, text;
  for (const char byte : std::string("\x61\xF1\x80\x80\xE1\x80\xC2\x62\x80\x63\x80\xBF\x64")) {
    text += take_text(pending += byte, false);
  }
  EXPECT_EQ(text, "a\uFFFD\uFFFD\uFFFDb\uFFFDc\uFFFD\uFFFDd");
}

TEST(Utf8Test, FindsOverlongFormsSurrogatesAndCodesPastTheLast) {
  EXPECT_EQ(find_invalid_utf8("\u0080\u0800\uD7FF\uE000\U00010000\U0010FFFF"), std::string::npos);
  for (const std::string bad : {"\xC1\xBF", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF0\x8F\xBF\xBF",
                                "\xF4\x90\x80\x80", "\xF5\x80\x80\x80", "\xE2\x82"}) {
    EXPECT_EQ(find_invalid_utf8("ok" + bad), 2) << testing::PrintToString(bad);
  }
}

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
