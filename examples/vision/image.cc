#include "examples/vision/image.h"

#include <png.h>
#include <turbojpeg.h>

#include <csetjmp>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "examples/common/files.h"

namespace examples {
namespace {

// A header may claim any size.
constexpr int64_t max_pixels = 200'000'000;

Image blank_image(int64_t height, int64_t width) {
  if (height * width > max_pixels) {
    throw std::runtime_error("it has more than " + std::to_string(max_pixels) + " pixels");
  }
  return {height, width, std::vector<uint8_t>(height * width * 3)};
}

Image decode_jpeg(std::string_view bytes) {
  const std::unique_ptr<void, decltype(&tj3Destroy)> owner(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  void* const jpeg = owner.get();
  const auto check = [&](int status) {
    if (status == 0) return;
    // Stray bytes and odd markers give harmless warnings, but missing data gives one too.
    const std::string message = tj3GetErrorStr(jpeg);
    if (tj3GetErrorCode(jpeg) == TJERR_FATAL || message.find("remature end") != std::string::npos) {
      throw std::runtime_error(message);
    }
  };
  const auto* const data = reinterpret_cast<const uint8_t*>(bytes.data());
  check(tj3DecompressHeader(jpeg, data, bytes.size()));
  if (tj3Get(jpeg, TJPARAM_JPEGWIDTH) < 1) throw std::runtime_error("it holds no image");
  Image image = blank_image(tj3Get(jpeg, TJPARAM_JPEGHEIGHT), tj3Get(jpeg, TJPARAM_JPEGWIDTH));
  const int colors = tj3Get(jpeg, TJPARAM_COLORSPACE);
  if (colors != TJCS_CMYK && colors != TJCS_YCCK) {
    check(tj3Decompress8(jpeg, data, bytes.size(), image.rgb.data(), 0, TJPF_RGB));
    return image;
  }
  std::vector<uint8_t> cmyk(image.height * image.width * 4);
  check(tj3Decompress8(jpeg, data, bytes.size(), cmyk.data(), 0, TJPF_CMYK));
  // By Adobe's custom, 255 means no ink.
  for (size_t i = 0; i < image.rgb.size(); ++i) {
    const uint8_t* const pixel = &cmyk[i / 3 * 4];
    image.rgb[i] = (pixel[i % 3] * pixel[3] + 127) / 255;
  }
  return image;
}

// libpng reports an error by longjmp, so all that has a destructor lives here, outside the jump.
struct PngReader {
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  std::string_view unread;
  png_structp png = nullptr;
  png_infop info = nullptr;
  std::string error;
  Image image;
};

void on_png_error(png_structp png, const char* message) {
  static_cast<PngReader*>(png_get_error_ptr(png))->error = message;
  png_longjmp(png, 1);
}

void on_png_read(png_structp png, png_bytep out, size_t size) {
  std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread;
  if (size > unread.size()) png_error(png, "it is cut off");
  std::memcpy(out, unread.data(), size);
  unread.remove_prefix(size);
}

void read_png(PngReader& reader) {
  reader.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &reader, on_png_error,
                                      [](png_structp, const char* /*warning*/) {});
  reader.info = png_create_info_struct(reader.png);
  if (reader.info == nullptr) throw std::runtime_error("libpng could not start");
  if (setjmp(png_jmpbuf(reader.png)) != 0) throw std::runtime_error(reader.error);
  png_set_read_fn(reader.png, &reader, on_png_read);
  png_read_info(reader.png, reader.info);
  png_set_expand(reader.png);
  png_set_strip_16(reader.png);
  png_set_strip_alpha(reader.png);
  png_set_gray_to_rgb(reader.png);
  const int passes = png_set_interlace_handling(reader.png);
  png_read_update_info(reader.png, reader.info);
  Image& image = reader.image;
  image = blank_image(png_get_image_height(reader.png, reader.info),
                      png_get_image_width(reader.png, reader.info));
  for (int pass = 0; pass < passes; ++pass) {
    for (int64_t y = 0; y < image.height; ++y) {
      png_read_row(reader.png, &image.rgb[y * image.width * 3], nullptr);
    }
  }
}

Image decode_png(std::string_view bytes) {
  PngReader reader = {.unread = bytes};
  read_png(reader);
  return std::move(reader.image);
}

}  // namespace

Image read_image(const std::filesystem::path& path) {
  const std::string bytes = read_file(path);
  try {
    if (bytes.starts_with("\xFF\xD8\xFF")) return decode_jpeg(bytes);
    if (bytes.starts_with("\x89PNG")) return decode_png(bytes);
  } catch (const std::runtime_error& error) {
    throw_file_error("cannot decode ", path, ": ", error.what());
  }
  throw_file_error(path, " is neither a JPEG nor a PNG");
}

}  // namespace examples
