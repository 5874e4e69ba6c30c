// WAV: a RIFF file, whose chunks each have a name of four bytes, a size, and a pad to an even one.
#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lull/media.h"
#include "media/errors.h"

namespace lull {
namespace media {
namespace {

constexpr uint16_t kIntegers = 1, kFloats = 3, kExtensible = 0xfffe;
constexpr int64_t kMaxWavBytes = int64_t{4} << 30;

// The start of the chunk "fmt ".
struct WavFormat {
  uint16_t encoding, channels;
  uint32_t rate, bytes_per_second;
  uint16_t frame_bytes, bits;
};

template <class T>
T Stored(std::string_view bytes, size_t at) {
  if (bytes.size() < at + sizeof(T)) Refuse("it is cut off");
  T value;
  std::memcpy(&value, &bytes[at], sizeof(T));
  return value;
}

std::string BytesOf(const auto& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

WavFormat FormatIn(std::string_view chunk) {
  constexpr size_t kExtendedEncoding = 24;
  auto format = Stored<WavFormat>(chunk, 0);
  if (format.encoding == kExtensible) format.encoding = Stored<uint16_t>(chunk, kExtendedEncoding);
  if (format.encoding != kIntegers && format.encoding != kFloats)
    Refuse("it is compressed, in WAV's format ", format.encoding, "; save it as PCM");
  const int bytes = (format.bits + 7) / 8;
  if (format.encoding == kFloats ? bytes != 4 && bytes != 8 : bytes < 1 || bytes > 4)
    Refuse("its samples have ", format.bits, " bits");
  if (format.channels == 0 || format.rate == 0 || format.frame_bytes != format.channels * bytes)
    Refuse("its header is damaged");
  return format;
}

template <int kBytes, bool kIsFloat>
float SampleAt(const char* at) {
  std::conditional_t<kIsFloat, std::conditional_t<kBytes == 8, double, float>, int32_t> value = 0;
  // An integer goes to the top of 32 bits. One of a single byte has its zero at 128.
  std::memcpy(reinterpret_cast<char*>(&value) + sizeof(value) - kBytes, at, kBytes);
  if constexpr (kBytes == 1) value ^= INT32_MIN;
  return static_cast<float>(value) * (kIsFloat ? 1 : 0x1p-31F);
}

template <int kBytes, bool kIsFloat = false>
Tensor Samples(std::string_view data, int64_t channels) {
  const int64_t frames = std::ssize(data) / kBytes / channels;
  const std::shared_ptr<float[]> samples =
      std::make_unique_for_overwrite<float[]>(frames * channels);
  constexpr int64_t kCachedFrames = 1024;
  for (int64_t first = 0; first < frames; first += kCachedFrames) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t i = first; i < std::min(first + kCachedFrames, frames); ++i)
        samples[channel * frames + i] =
            SampleAt<kBytes, kIsFloat>(&data[(i * channels + channel) * kBytes]);
    }
  }
  return borrow(std::span(samples.get(), channels * frames), {channels, frames}, [samples] {})
      .to(zeros({}).device());
}

Tensor SamplesOf(std::string_view data, const WavFormat& format) {
  if (data.size() % format.frame_bytes != 0) Refuse("it ends inside a frame");
  const int bytes = format.frame_bytes / format.channels;
  const auto decode = format.encoding == kFloats
                          ? (bytes == 4 ? Samples<4, true> : Samples<8, true>)
                          : std::array{Samples<1>, Samples<2>, Samples<3>, Samples<4>}[bytes - 1];
  return decode(data, format.channels);
}

Audio DecodeWav(std::string_view file) {
  // A program that writes to a pipe cannot know the size, and gives about 2 or 4 GiB.
  const auto is_unknown = [](uint32_t size) {
    return (size & 0x7fff0000) == 0x7fff0000 || size == 0x80000000;
  };
  if (!file.starts_with("RIFF") || file.size() < 12 || file.substr(8, 4) != "WAVE")
    Refuse("it is not a WAV file");
  std::optional<WavFormat> format;
  for (size_t at = 12;;) {
    const auto size = Stored<uint32_t>(file, at + 4);
    const std::string_view name = file.substr(at, 4), chunk = file.substr(at + 8, size);
    if (name == "fmt ") format = FormatIn(chunk);
    if (name == "data") {
      if (!format) Refuse("its samples come before their format");
      if (chunk.size() < size && !is_unknown(size)) Refuse("it is cut off");
      if (size == 0 && Stored<uint32_t>(file, 4) + size_t{8} < file.size())
        Refuse("its header says that it is empty, as when a recording was not ended");
      return {SamplesOf(is_unknown(size) ? file.substr(at + 8) : chunk, *format), format->rate};
    }
    at += size_t{8} + size + size % 2;
  }
}

Tensor AsIntegers(const Tensor& frames) {
  if (!all_of(abs(frames) <= 1).item<bool>())
    Fail<ValueError>("save_audio: 16 bits go from -1 to 1, but the samples reach ",
                     max(abs(frames)), "; scale or clamp them");
  const Tensor levels = minimum(round(frames * 32'768), 32'767).to(i32);
  return stack({levels, right_shift(levels, 8)}, -1).to(u8);
}

}  // namespace
}  // namespace media

Audio load_audio(const std::string& path, Location location) {
  const std::string file = internal::read_file("load_audio", path, media::kMaxWavBytes, location);
  return media::Decoding("load_audio", path, [&] { return media::DecodeWav(file); });
}

void save_audio(const std::string& path, const Audio& audio, SaveAudioOptions options,
                Location location) {
  using namespace media;  // NOLINT(google-build-using-namespace)
  constexpr int64_t kMaxChannels = 256, kMaxRate = 4'000'000;
  if (!absl::EndsWithIgnoreCase(path, ".wav"))
    Fail<FileError>("save_audio: '", path, "' must end in .wav");
  if (options.bits != 16 && options.bits != 32)
    Fail<ValueError>("save_audio: bits must be 16 or 32, but is ", options.bits);
  if (audio.rate < 1 || audio.rate > kMaxRate)
    Fail<ValueError>("save_audio: the rate must be from 1 to ", kMaxRate, ", but is ", audio.rate);
  const Shape& shape = audio.samples.shape(location);
  if (audio.samples.dtype() < f16 || audio.samples.dtype() > f64)
    Fail<ValueError>("save_audio: the samples are floats with a full scale of 1, but these are ",
                     audio.samples.dtype(), "; divide 16-bit integers by 32768.0");
  const int64_t channels = shape.rank() == 1 ? 1 : shape.rank() == 2 ? shape[0] : 0;
  if (channels < 1 || channels > kMaxChannels)
    Fail<ShapeError>("save_audio: the samples are [channels, frames], with up to ", kMaxChannels,
                     " channels, but these are ", shape);
  if (audio.samples.size() * options.bits / 8 > kMaxWavBytes - 64)
    Fail<ValueError>("save_audio: a WAV file holds under 4 GiB");

  const NoGrad no_grad;
  const Tensor frames = transpose(audio.samples.to(f32));
  const Span<std::byte> data = as_span<std::byte>(options.bits == 16 ? AsIntegers(frames) : frames);
  const auto frame_bytes = static_cast<uint16_t>(channels * options.bits / 8);
  const auto rate = static_cast<uint32_t>(audio.rate), size = static_cast<uint32_t>(data.size());
  std::string format = BytesOf(WavFormat{options.bits == 16 ? kIntegers : kFloats,
                                         static_cast<uint16_t>(channels), rate, rate * frame_bytes,
                                         frame_bytes, static_cast<uint16_t>(options.bits)});
  if (options.bits == 32)
    format.append(2, '\0');  // The size of an extension, which floats must state.
  const std::string body = absl::StrCat("WAVEfmt ", BytesOf(static_cast<uint32_t>(format.size())),
                                        format, "data", BytesOf(size));
  const std::string head = "RIFF" + BytesOf(static_cast<uint32_t>(body.size() + size)) + body;
  internal::write_files(
      "save_audio", {{path, {head, {reinterpret_cast<const char*>(data.data()), size}}}}, location);
}

}  // namespace lull
