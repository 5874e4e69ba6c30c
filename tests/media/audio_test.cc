// WAV files, put together from the format's description.
#include <string>

#include "lull/media.h"
#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using AudioTest = FileTest;

std::string Chunk(const std::string& name, const std::string& bytes) {
  return name + Bytes({static_cast<uint32_t>(bytes.size())}) + bytes +
         std::string(bytes.size() % 2, '\0');
}

std::string Format(uint16_t encoding, uint16_t channels, uint16_t bits) {
  const auto frame = static_cast<uint16_t>(channels * bits / 8);
  return Bytes({encoding, channels}) + Bytes({8000, 8000 * frame}) + Bytes({frame, bits});
}

std::string Wav(const std::string& format, const std::string& data,
                const std::string& before = "") {
  return Chunk("RIFF", "WAVE" + before + Chunk("fmt ", format) + Chunk("data", data));
}

TEST_F(AudioTest, EachEncodingHasAFullScaleOfOne) {
  const std::string extension = Bytes<uint16_t>({22, 16, 3, 0, 1}) + std::string(14, 'x');
  for (const std::string& file :
       {Wav(Format(1, 2, 8), Bytes<uint8_t>({0, 192, 128, 96})),
        Wav(Format(1, 2, 16), Bytes<int16_t>({-32768, 16384, 0, -8192}), Chunk("LIST", "odd")),
        Wav(Format(0xfffe, 2, 16) + extension, Bytes<int16_t>({-32768, 16384, 0, -8192})),
        Wav(Format(1, 2, 24), Bytes<uint8_t>({0, 0, 0x80, 0, 0, 0x40, 0, 0, 0, 0, 0, 0xe0})),
        Wav(Format(1, 2, 32), Bytes({INT32_MIN, 1 << 30, 0, -(1 << 29)})),
        Wav(Format(3, 2, 32), Bytes({-1.0F, 0.5F, 0.0F, -0.25F})),
        Wav(Format(3, 2, 64), Bytes({-1.0, 0.5, 0.0, -0.25}))}) {
    const auto [samples, rate] = load_audio(Put("a", file));
    EXPECT_EQ(rate, 8000);
    EXPECT_TRUE(Is(samples, {{-1, 0}, {0.5, -0.25}}, kExact));
  }
}

TEST_F(AudioTest, OneWrittenToAPipeHasNoSize) {
  std::string file = Wav(Format(1, 1, 16), Bytes<int16_t>({16384}));
  file.replace(file.find("data") + 4, 4, Bytes({UINT32_MAX}));
  EXPECT_TRUE(Is(load_audio(Put("a", file)).samples, {{0.5}}));
}

TEST_F(AudioTest, SavesFloatsExactlyAndIntegersRounded) {
  const Tensor samples = tensor({{-1.0, 1e-9}, {1.0, -0.25}});
  save_audio(PathOf("a.wav"), {samples, 8000}, {.bits = 16});
  EXPECT_EQ(Get("a.wav"), Wav(Format(1, 2, 16), Bytes<int16_t>({-32768, 32767, 0, -8192})));
  save_audio(PathOf("a.wav"), {samples * 3, 8000});
  EXPECT_TRUE(Identical(load_audio(PathOf("a.wav")).samples, Read(samples * 3)));
  save_audio(PathOf("a.wav"), {zeros({0}), 8000});
  EXPECT_EQ(load_audio(PathOf("a.wav")).samples.shape(), (Shape{1, 0}));
}

TEST_F(AudioTest, BadInput) {
  const std::string file = Wav(Format(1, 2, 16), Bytes<int16_t>({1, 2, 3, 4}));
  for (size_t size = 0; size < file.size(); ++size)
    EXPECT_THROW(load_audio(Put("a", file.substr(0, size))), FileError) << size;
  EXPECT_ERROR(load_audio(Put("a", Wav(Format(7, 1, 8), "ab"))), FileError, "compressed");
  EXPECT_ERROR(load_audio(Put("a", Wav(Format(1, 0, 8), "ab"))), FileError, "damaged");
  EXPECT_ERROR(load_audio(Put("a", Wav(Format(1, 1, 8), "") + "more")), FileError, "not ended");
  const std::string path = PathOf("a.wav");
  EXPECT_ERROR(save_audio(path, {full({2}, 1.5), 8000}, {.bits = 16}), ValueError, "1.5");
  EXPECT_ERROR(save_audio(path, {zeros({1000, 2}), 8000}), ShapeError, "[channels, frames]");
  EXPECT_ERROR(save_audio(path, {tensor({1000, -20000}), 8000}), ValueError, "i32");
  EXPECT_ERROR(save_audio(path, {zeros({2}), 0}), ValueError, "rate");
}

}  // namespace
}  // namespace lull::test
