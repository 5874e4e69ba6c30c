#include <memory>
#include <utility>

#include "absl/strings/match.h"
#include "lull/media.h"
#include "media/errors.h"
#include "media/files/pixels.h"

namespace lull {
namespace media {
namespace {

constexpr int64_t kMaxPixels = 200'000'000, kMaxImageBytes = int64_t{2} << 30;

Tensor TensorOf(Pixels pixels, DType dtype) {
  const Shape shape{pixels.height, pixels.width, pixels.channels, pixels.depth};
  const auto bytes = std::make_shared<std::vector<uint8_t>>(std::move(pixels.bytes));
  const Tensor samples = borrow(*bytes, shape, [bytes] {}).to(zeros({}).device());
  if (dtype == u8) return squeeze(samples, -1);
  const DType wide = dtype == f64 ? f64 : f32;
  const Tensor high = samples[{ellipsis, 0}].to(wide);
  return (shape[3] == 1 ? high / 255 : (high * 256 + samples[{ellipsis, 1}]) / 65'535).to(dtype);
}

Tensor Upright(Tensor image, int orientation) {
  if (orientation >= 5) image = transpose(image, {1, 0, 2});
  if (orientation % 4 >= 2) image = flip(image, 1);
  if (orientation % 4 == 3 || orientation % 4 == 0) image = flip(image, 0);
  return image;
}

}  // namespace

Pixels Blank(int64_t height, int64_t width, int channels, int depth) {
  if (height * width > kMaxPixels) Refuse("it has more than ", kMaxPixels, " pixels");
  return {height, width, channels, depth, std::vector<uint8_t>(height * width * channels * depth)};
}

Pixels PixelsOf(const char* caller, const Tensor& image) {
  const Shape& shape = image.shape();
  const int64_t channels = shape.rank() == 2 ? 1 : shape.rank() == 3 ? shape[2] : 0;
  if ((channels != 1 && channels != 3 && channels != 4) || image.size() == 0) {
    Fail<ShapeError>(
        caller, ": an image is [height, width], or has a last axis of 1, 3 or 4, but this is ",
        shape, shape.rank() == 3 && shape[0] <= 4 ? "; try transpose(image, {1, 2, 0})" : "");
  }
  const NoGrad no_grad;
  Tensor bytes = image;
  if (image.dtype() != u8) {
    const bool is_integer = image.dtype() == i8 || image.dtype() == i32 || image.dtype() == i64;
    const Tensor levels = round(image.to(f32) * (is_integer ? 1 : 255));
    if (!all_of((levels >= 0) & (levels <= 255)).item<bool>()) {
      Fail<ValueError>(caller, ": an image of ", image.dtype(), " goes from 0 to ",
                       is_integer ? 255 : 1, ", but this from ", min(image), " to ", max(image),
                       "; scale or clamp it");
    }
    bytes = levels.to(u8);
  }
  const Span<uint8_t> elements = as_span<uint8_t>(bytes);
  return {shape[0], shape[1], static_cast<int>(channels), 1, {elements.begin(), elements.end()}};
}

}  // namespace media

using media::Fail;

Tensor load_image(const std::string& path, LoadImageOptions options, Location location) {
  const int channels = options.channels;
  const DType dtype = options.dtype;
  if (channels != 1 && channels != 3 && channels != 4)
    Fail<ValueError>("load_image: channels must be 1, 3 or 4, but is ", channels);
  if (dtype != u8 && dtype != f16 && dtype != bf16 && dtype != f32 && dtype != f64)
    Fail<ValueError>("load_image: the type must be u8 or a float, but is ", dtype);
  const std::string file = internal::read_file("load_image", path, media::kMaxImageBytes, location);
  return media::Decoding("load_image", path, [&] {
    if (file.starts_with("\x89PNG"))
      return media::TensorOf(media::DecodePng(file, channels, dtype != u8), dtype);
    if (!file.starts_with("\xff\xd8\xff")) media::Refuse("it is neither a JPEG nor a PNG");
    return media::Upright(media::TensorOf(media::DecodeJpeg(file, channels), dtype),
                          options.upright ? media::OrientationOfJpeg(file) : 1);
  });
}

void save_image(const std::string& path, Input image, SaveImageOptions options) {
  const bool is_png = absl::EndsWithIgnoreCase(path, ".png");
  if (!is_png && !absl::EndsWithIgnoreCase(path, ".jpg") &&
      !absl::EndsWithIgnoreCase(path, ".jpeg"))
    Fail<FileError>("save_image: '", path, "' must end in .png, .jpg or .jpeg");
  if (options.quality < 1 || options.quality > 100)
    Fail<ValueError>("save_image: quality must be from 1 to 100, but is ", options.quality);
  const media::Pixels pixels = media::PixelsOf("save_image", image.tensor());
  if (!is_png && pixels.channels == 4)
    Fail<ShapeError>("save_image: a JPEG has no alpha; save a PNG, or three channels");
  const std::string file = is_png ? EncodePng(pixels) : EncodeJpeg(pixels, options.quality);
  internal::write_files("save_image", {{path, {file}}}, image.location());
}

}  // namespace lull
