#include <turbojpeg.h>

#include <algorithm>
#include <memory>

#include "absl/strings/match.h"
#include "media/errors.h"
#include "media/files/pixels.h"

namespace lull::media {
namespace {

using Codec = std::unique_ptr<void, decltype(&tj3Destroy)>;

TJPF FormatFor(int channels) {
  return channels == 1 ? TJPF_GRAY : channels == 3 ? TJPF_RGB : TJPF_RGBA;
}

// By Adobe's custom, 255 means no ink.
void FromInks(const Pixels& inks, Pixels& pixels) {
  for (int64_t i = 0; i < pixels.height * pixels.width; ++i) {
    const uint8_t* const ink = inks.at(0, i);
    uint8_t* const pixel = pixels.at(0, i);
    const auto light = [&](int color) { return (ink[color] * ink[3] + 127) / 255; };
    for (int color = 0; color < pixels.channels; ++color)
      pixel[color] = color < 3 ? light(color) : 255;
    if (pixels.channels == 1)
      *pixel = (299 * light(0) + 587 * light(1) + 114 * light(2) + 500) / 1000;
  }
}

// Bytes past the end count as zeros.
uint32_t NumberAt(std::string_view bytes, size_t at, size_t size, bool is_big_endian = true) {
  uint32_t number = 0;
  for (size_t i = 0; i < size && at + i < bytes.size(); ++i)
    number |= uint32_t{static_cast<uint8_t>(bytes[at + i])}
              << 8 * (is_big_endian ? size - 1 - i : i);
  return number;
}

// EXIF's data is a TIFF file, whose first directory has entries of 12 bytes.
int OrientationOfTiff(std::string_view tiff) {
  constexpr uint32_t kOrientationTag = 0x112;
  const auto number = [&](size_t at, size_t size) {
    return NumberAt(tiff, at, size, tiff.starts_with("MM"));
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) != kOrientationTag) continue;
    const uint32_t orientation = number(entry + 8, 2);
    return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
  }
  return 1;
}

}  // namespace

Pixels DecodeJpeg(std::string_view file, int channels) {
  constexpr int kMaxScans = 500;  // Each costs a pass over the image, however few its bytes.
  const Codec codec(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  void* const jpeg = codec.get();
  tj3Set(jpeg, TJPARAM_SCANLIMIT, kMaxScans);
  const auto check = [&](int status) {
    if (status == 0) return;
    // Stray bytes and odd markers give harmless warnings, but missing data gives one too.
    const std::string message = tj3GetErrorStr(jpeg);
    if (tj3GetErrorCode(jpeg) == TJERR_FATAL || absl::StrContains(message, "remature end"))
      Refuse(message);
  };
  const auto* const data = reinterpret_cast<const uint8_t*>(file.data());
  check(tj3DecompressHeader(jpeg, data, file.size()));
  if (tj3Get(jpeg, TJPARAM_JPEGWIDTH) < 1) Refuse("it holds no image");
  Pixels pixels =
      Blank(tj3Get(jpeg, TJPARAM_JPEGHEIGHT), tj3Get(jpeg, TJPARAM_JPEGWIDTH), channels);
  const int colors = tj3Get(jpeg, TJPARAM_COLORSPACE);
  if (colors != TJCS_CMYK && colors != TJCS_YCCK) {
    check(tj3Decompress8(jpeg, data, file.size(), pixels.bytes.data(), 0, FormatFor(channels)));
    return pixels;
  }
  Pixels inks = Blank(pixels.height, pixels.width, 4);
  check(tj3Decompress8(jpeg, data, file.size(), inks.bytes.data(), 0, TJPF_CMYK));
  FromInks(inks, pixels);
  return pixels;
}

std::string EncodeJpeg(const Pixels& pixels, int quality) {
  const Codec codec(tj3Init(TJINIT_COMPRESS), tj3Destroy);
  tj3Set(codec.get(), TJPARAM_QUALITY, quality);
  tj3Set(codec.get(), TJPARAM_SUBSAMP, pixels.channels == 1 ? TJSAMP_GRAY : TJSAMP_420);
  uint8_t* data = nullptr;
  size_t size = 0;
  const int status =
      tj3Compress8(codec.get(), pixels.bytes.data(), static_cast<int>(pixels.width), 0,
                   static_cast<int>(pixels.height), FormatFor(pixels.channels), &data, &size);
  const std::unique_ptr<uint8_t, decltype(&tj3Free)> owner(data, tj3Free);
  if (status != 0) Fail<ValueError>("the image cannot be a JPEG: ", tj3GetErrorStr(codec.get()));
  return {data, data + size};
}

int OrientationOfJpeg(std::string_view file) {
  constexpr uint32_t kExifMarker = 0xffe1, kScanMarker = 0xffda;
  constexpr std::string_view kExif("Exif\0\0", 6);
  for (size_t at = 2; at + 4 <= file.size() && NumberAt(file, at, 2) != kScanMarker;) {
    const size_t length = std::max(NumberAt(file, at + 2, 2), 2U);
    const std::string_view segment = file.substr(at + 4, length - 2);
    if (NumberAt(file, at, 2) == kExifMarker && segment.starts_with(kExif))
      return OrientationOfTiff(segment.substr(kExif.size()));
    at += 2 + length;
  }
  return 1;
}

}  // namespace lull::media
