#include <png.h>

#include <csetjmp>
#include <cstring>
#include <new>
#include <utility>

#include "media/errors.h"
#include "media/files/pixels.h"

namespace lull::media {
namespace {

// Pillow's, in 100,000ths.
constexpr int kRedInGrey = 29'900, kGreenInGrey = 58'700;

// libpng reports an error by longjmp, so all that has a destructor lives here, outside the jump.
struct PngReader {
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  std::string_view unread;
  png_structp png = nullptr;
  png_infop info = nullptr;
  std::string error;
  Pixels pixels;
};

void OnPngError(png_structp png, const char* message) {
  static_cast<PngReader*>(png_get_error_ptr(png))->error = message;
  png_longjmp(png, 1);
}

void OnPngRead(png_structp png, png_bytep out, size_t size) {
  std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread;
  if (size > unread.size()) png_error(png, "it is cut off");
  std::memcpy(out, unread.data(), size);
  unread.remove_prefix(size);
}

void ReadPng(PngReader& reader, int channels, bool keeps_depth) {
  png_structp png = reader.png;
  if (setjmp(png_jmpbuf(png)) != 0) Refuse(reader.error);
  png_set_read_fn(png, &reader, OnPngRead);
  png_read_info(png, reader.info);
  png_set_expand(png);
  if (!keeps_depth) png_set_strip_16(png);
  channels == 4 ? png_set_add_alpha(png, 0xffff, PNG_FILLER_AFTER) : png_set_strip_alpha(png);
  if (channels == 1) {
    png_set_gamma_fixed(png, PNG_FP_1, PNG_FP_1);  // Or the file's gamma would change the greys.
    png_set_rgb_to_gray_fixed(png, PNG_ERROR_ACTION_NONE, kRedInGrey, kGreenInGrey);
  } else {
    png_set_gray_to_rgb(png);
  }
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);
  Pixels& pixels = reader.pixels;
  pixels = Blank(png_get_image_height(png, reader.info), png_get_image_width(png, reader.info),
                 png_get_channels(png, reader.info), png_get_bit_depth(png, reader.info) / 8);
  for (int pass = 0; pass < passes; ++pass) {
    for (int64_t y = 0; y < pixels.height; ++y) png_read_row(png, pixels.at(y, 0), nullptr);
  }
}

}  // namespace

Pixels DecodePng(std::string_view file, int channels, bool keeps_depth) {
  PngReader reader = {.unread = file};
  reader.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &reader, OnPngError,
                                      [](png_structp, const char* /*warning*/) {});
  reader.info = png_create_info_struct(reader.png);
  if (reader.info == nullptr) throw std::bad_alloc();
  ReadPng(reader, channels, keeps_depth);
  return std::move(reader.pixels);
}

std::string EncodePng(const Pixels& pixels) {
  png_image image = {.version = PNG_IMAGE_VERSION,
                     .width = static_cast<uint32_t>(pixels.width),
                     .height = static_cast<uint32_t>(pixels.height),
                     .format = pixels.channels == 1   ? PNG_FORMAT_GRAY
                               : pixels.channels == 3 ? PNG_FORMAT_RGB
                                                      : PNG_FORMAT_RGBA};
  size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0, pixels.bytes.data(), 0, nullptr) ==
      0)
    Fail<ValueError>("the image cannot be a PNG: ", image.message);
  file.resize(size);
  return file;
}

}  // namespace lull::media
