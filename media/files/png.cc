#include <png.h>
#include <zlib.h>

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

struct PngWriter {
  ~PngWriter() { png_destroy_write_struct(&png, &info); }

  png_structp png = nullptr;
  png_infop info = nullptr;
  std::string error, file;
};

void OnPngError(png_structp png, const char* message) {
  *static_cast<std::string*>(png_get_error_ptr(png)) = message;
  png_longjmp(png, 1);
}

void OnPngWarning(png_structp /*png*/, const char* /*message*/) {}

// NOLINTNEXTLINE(readability-non-const-parameter): libpng gives the type.
void OnPngWrite(png_structp png, png_bytep bytes, size_t size) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(bytes), size);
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

void WritePng(PngWriter& writer, const Pixels& pixels) {
  png_structp png = writer.png;
  if (setjmp(png_jmpbuf(png)) != 0) Fail<ValueError>("the image cannot be a PNG: ", writer.error);
  png_set_write_fn(png, &writer.file, OnPngWrite, [](png_structp) {});
  png_set_IHDR(png, writer.info, pixels.width, pixels.height, 8,
               pixels.channels == 1   ? PNG_COLOR_TYPE_GRAY
               : pixels.channels == 3 ? PNG_COLOR_TYPE_RGB
                                      : PNG_COLOR_TYPE_RGBA,
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  // Filtered rows are mostly noise and runs. A search for longer matches takes many times as long,
  // and saves a sixth at most on photographs and plots.
  png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_PAETH);
  png_set_compression_strategy(png, Z_RLE);
  png_write_info(png, writer.info);
  for (int64_t y = 0; y < pixels.height; ++y) png_write_row(png, pixels.at(y, 0));
  png_write_end(png, nullptr);
}

}  // namespace

Pixels DecodePng(std::string_view file, int channels, bool keeps_depth) {
  PngReader reader = {.unread = file};
  reader.png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, &reader.error, OnPngError, OnPngWarning);
  reader.info = png_create_info_struct(reader.png);
  if (reader.info == nullptr) throw std::bad_alloc();
  ReadPng(reader, channels, keeps_depth);
  return std::move(reader.pixels);
}

std::string EncodePng(const Pixels& pixels) {
  PngWriter writer;
  writer.png =
      png_create_write_struct(PNG_LIBPNG_VER_STRING, &writer.error, OnPngError, OnPngWarning);
  writer.info = png_create_info_struct(writer.png);
  if (writer.info == nullptr) throw std::bad_alloc();
  WritePng(writer, pixels);
  return std::move(writer.file);
}

}  // namespace lull::media
