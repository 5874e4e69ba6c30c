#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <utility>

// clang-format off: each of these needs what comes before it.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "media/errors.h"
#include "media/files/pixels.h"

namespace lull::media {
namespace {

// libjpeg reports an error by longjmp, so all that has a destructor lives outside the jump.
struct JpegErrors : jpeg_error_mgr {
  JpegErrors() {
    jpeg_std_error(this);
    error_exit = Stop;
    // After any other warning, libjpeg would go on with pixels that it has made up.
    emit_message = [](j_common_ptr jpeg, int level) {
      constexpr std::array kHarmless = {JWRN_EXTRANEOUS_DATA, JWRN_ADOBE_XFORM, JWRN_JFIF_MAJOR,
                                        JWRN_NOT_SEQUENTIAL};
      if (level < 0 && std::ranges::count(kHarmless, jpeg->err->msg_code) == 0) Stop(jpeg);
    };
  }

  static void Stop(j_common_ptr jpeg) {
    auto* const errors = static_cast<JpegErrors*>(jpeg->err);
    errors->format_message(jpeg, errors->message.data());
    std::longjmp(errors->start, 1);
  }

  std::jmp_buf start{};
  std::array<char, JMSG_LENGTH_MAX> message{};
};

struct JpegReader {
  ~JpegReader() { jpeg_destroy_decompress(&jpeg); }

  JpegErrors errors;
  jpeg_decompress_struct jpeg{.err = &errors};
  Pixels pixels;
};

struct JpegWriter {
  ~JpegWriter() {
    jpeg_destroy_compress(&jpeg);
    std::free(data);
  }

  JpegErrors errors;
  jpeg_compress_struct jpeg{.err = &errors};
  uint8_t* data = nullptr;
  size_t size = 0;
};

J_COLOR_SPACE SpaceFor(int channels) {
  return channels == 1 ? JCS_GRAYSCALE : channels == 3 ? JCS_RGB : JCS_EXT_RGBA;
}

void ReadJpeg(JpegReader& reader, std::string_view file, int channels) {
  constexpr int kMaxScans = 500;  // Each costs a pass over the image, however few its bytes.
  jpeg_decompress_struct* const jpeg = &reader.jpeg;
  if (setjmp(reader.errors.start) != 0) Refuse(reader.errors.message.data());
  jpeg_create_decompress(jpeg);
  jpeg_mem_src(jpeg, reinterpret_cast<const uint8_t*>(file.data()), file.size());
  jpeg_read_header(jpeg, /*require_image=*/TRUE);
  const bool has_inks = jpeg->num_components == 4;
  reader.pixels = Blank(jpeg->image_height, jpeg->image_width, has_inks ? 4 : channels);
  jpeg->out_color_space = has_inks ? JCS_CMYK : SpaceFor(channels);
  jpeg->buffered_image = jpeg_has_multiple_scans(jpeg);
  jpeg_start_decompress(jpeg);
  if (jpeg->buffered_image != 0) {
    while (jpeg_consume_input(jpeg) != JPEG_REACHED_EOI) {
      if (jpeg->input_scan_number > kMaxScans) Refuse("it has over ", kMaxScans, " scans");
    }
    jpeg_start_output(jpeg, jpeg->input_scan_number);
  }
  while (jpeg->output_scanline < jpeg->output_height) {
    uint8_t* row = reader.pixels.at(jpeg->output_scanline, 0);
    jpeg_read_scanlines(jpeg, &row, 1);
  }
}

void WriteJpeg(JpegWriter& writer, const Pixels& pixels, int quality) {
  jpeg_compress_struct* const jpeg = &writer.jpeg;
  if (setjmp(writer.errors.start) != 0)
    Fail<ValueError>("the image cannot be a JPEG: ", writer.errors.message.data());
  jpeg_create_compress(jpeg);
  jpeg_mem_dest(jpeg, &writer.data, &writer.size);
  jpeg->image_height = pixels.height;
  jpeg->image_width = pixels.width;
  jpeg->input_components = pixels.channels;
  jpeg->in_color_space = SpaceFor(pixels.channels);
  jpeg_set_defaults(jpeg);
  jpeg_set_quality(jpeg, quality, /*force_baseline=*/TRUE);
  jpeg_start_compress(jpeg, /*write_all_tables=*/TRUE);
  while (jpeg->next_scanline < jpeg->image_height) {
    auto* row = const_cast<uint8_t*>(pixels.at(jpeg->next_scanline, 0));
    jpeg_write_scanlines(jpeg, &row, 1);
  }
  jpeg_finish_compress(jpeg);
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
  JpegReader reader;
  ReadJpeg(reader, file, channels);
  if (reader.jpeg.out_color_space != JCS_CMYK) return std::move(reader.pixels);
  Pixels pixels = Blank(reader.pixels.height, reader.pixels.width, channels);
  FromInks(reader.pixels, pixels);
  return pixels;
}

std::string EncodeJpeg(const Pixels& pixels, int quality) {
  JpegWriter writer;
  WriteJpeg(writer, pixels, quality);
  return {writer.data, writer.data + writer.size};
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
