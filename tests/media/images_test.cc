// PNG and JPEG. tests/notebook compares them with Pillow, and tests/examples has each kind of PNG.
#include <turbojpeg.h>

#include <cstdint>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "lull/media.h"
#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

using JpegTest = FileTest;
using ImageTest = FileTest;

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

void ExpectColor(const Tensor& image, const std::vector<int>& color) {
  ASSERT_EQ(image.shape(), (Shape{kHeight, kWidth, color.size()}));
  const std::vector<int> samples = image.to_vector<int>();
  for (size_t i = 0; i < samples.size(); ++i)
    ASSERT_NEAR(samples[i], color[i % color.size()], 1) << i;
}

TEST_F(JpegTest, EachColorSpaceBecomesRgb) {
  ExpectColor(load_image(Put("a", Jpeg({200, 100, 30}, TJPF_RGB, TJSAMP_420))), {200, 100, 30});
  ExpectColor(load_image(Put("b", Jpeg({77}, TJPF_GRAY, TJSAMP_GRAY))), {77, 77, 77});
  ExpectColor(load_image(Put("c", Jpeg({250, 100, 30, 51}, TJPF_CMYK, TJSAMP_444))), {50, 20, 6});
}

TEST_F(JpegTest, StrayBytesBetweenSegmentsAreHarmless) {
  std::string bytes = Jpeg({200, 100, 30}, TJPF_RGB, TJSAMP_444);
  bytes.insert(bytes.find("\xFF\xDB"), "stray");
  ExpectColor(load_image(Put("a", bytes)), {200, 100, 30});
}

TEST_F(JpegTest, OneThatIsCutOffAnywhereIsAnError) {
  const std::string bytes = Jpeg({200, 100, 30}, TJPF_RGB, TJSAMP_444);
  for (size_t size = 0; size < bytes.size() - 2; ++size) {
    EXPECT_THROW(load_image(Put("a", bytes.substr(0, size))), FileError) << size;
  }
}

TEST_F(JpegTest, StrayBytesDoNotHideThatOneIsCutOff) {
  save_image(PathOf("a.jpg"), random::uniform({64, 64}));
  std::string bytes = Get("a.jpg");
  bytes.insert(bytes.find("\xFF\xDB"), "stray");
  EXPECT_THROW(load_image(Put("a", bytes.substr(0, bytes.size() / 2))), FileError);
  EXPECT_THROW(load_image(Put("a", bytes.substr(0, bytes.size() / 2) + "\xFF\xD9")), FileError);
}

TEST_F(JpegTest, AHugeClaimIsRefused) {
  std::string bytes = Jpeg({200, 100, 30}, TJPF_RGB, TJSAMP_444);
  bytes.replace(bytes.find("\xFF\xC0") + 5, 4, "\xF0\xF0\xF0\xF0");
  EXPECT_THAT([&] { load_image(Put("a", bytes)); }, ThrowsMessage<FileError>(HasSubstr("pixels")));
}

TEST_F(JpegTest, GreyAndAlphaOnRequest) {
  const std::string path = Put("a", Jpeg({200, 100, 30}, TJPF_RGB, TJSAMP_444));
  ExpectColor(load_image(path, {.channels = 1}), {122});  // 0.299 R + 0.587 G + 0.114 B
  ExpectColor(load_image(path, {.channels = 4}), {200, 100, 30, 255});
}

TEST_F(JpegTest, APhotoIsTurnedUpright) {
  // Only the top left corner is bright. Orientation 6 asks for a quarter turn, clockwise.
  save_image(PathOf("a.jpg"), pad(ones({8, 8}), {{0, 8}, {0, 16}}));
  const std::string exif(
      "\xff\xe1\0\x22"
      "Exif\0\0"
      "MM\0\x2a\0\0\0\x08"
      "\0\1"
      "\x01\x12\0\3\0\0\0\1\0\6\0\0"
      "\0\0\0\0",
      36);
  const std::string path = Put("b.jpg", Get("a.jpg").insert(2, exif));
  const Tensor image = load_image(path, {.channels = 1})[{Slice{4, {}, 8}, Slice{4, {}, 8}, 0}];
  EXPECT_TRUE(Is(image, {{0, 255}, {0, 0}, {0, 0}}, {2, 0}));
  EXPECT_EQ(load_image(path, {.upright = false}).shape(), (Shape{16, 24, 3}));
}

TEST_F(ImageTest, APngKeepsEveryByteInEachLayout) {
  for (const int channels : {1, 3, 4}) {
    for (const Layout layout : kLayouts) {
      const Array bytes = Sample({5, 7, channels}, u8, 0, 255);
      save_image(PathOf("a.PNG"), ToTensor(bytes, u8, layout));
      EXPECT_TRUE(Matches(load_image(PathOf("a.PNG"), {.channels = channels}), u8, bytes));
    }
  }
}

TEST_F(ImageTest, FloatsGoFromZeroToOne) {
  save_image(PathOf("a.png"), tensor({{0.0, 0.2, 1.0}}));
  EXPECT_TRUE(Is(load_image(PathOf("a.png"), {.channels = 1}), {{{0}, {51}, {255}}}));
  EXPECT_TRUE(Is(load_image(PathOf("a.png"), {.channels = 1, .dtype = f32}), {{{0}, {0.2}, {1}}}));
}

TEST_F(ImageTest, BadInputLeavesTheOldFile) {
  const std::string path = Put("a.png", "old");
  EXPECT_ERROR(save_image(path, full({2, 2}, 200.0)), ValueError, "0 to 1", "200");
  EXPECT_ERROR(save_image(path, full({2, 2}, kNan)), ValueError, "nan");
  EXPECT_ERROR(save_image(path, full({2, 2}, 256, i32)), ValueError, "0 to 255");
  EXPECT_ERROR(save_image(path, zeros({3, 8, 8})), ShapeError, "transpose");
  EXPECT_ERROR(save_image(path, zeros({0, 8})), ShapeError, "(0, 8)");
  EXPECT_ERROR(save_image(PathOf("a.gif"), zeros({2, 2})), FileError, ".png");
  EXPECT_ERROR(save_image(PathOf("a.jpg"), zeros({2, 2, 4})), ShapeError, "alpha");
  EXPECT_ERROR(load_image(path), FileError, "neither a JPEG nor a PNG");
  EXPECT_ERROR_HERE(load_image(PathOf("none.png")), FileError, "none.png");
  EXPECT_EQ(Listing(), std::vector<std::string>{"a.png"});
  EXPECT_EQ(Get("a.png"), "old");
}

}  // namespace
}  // namespace lull::test
