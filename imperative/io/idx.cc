// IDX: two zero bytes, a type code, the rank, a 32-bit size for each axis, and the elements, all
// big-endian.
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <memory>
#include <system_error>
#include <utility>

#include "absl/strings/str_format.h"
#include "imperative/record.h"

namespace lull {

using namespace internal;

namespace {

// A file that is read through gzip if it is gzipped.
class Reader {
 public:
  explicit Reader(const std::string& path)
      : path_(path), file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (file_ == nullptr) Reject("cannot be opened: ", std::generic_category().message(errno));
    gzbuffer(file_.get(), 1 << 17);
  }

  template <class... Parts>
  [[noreturn]] void Reject(const Parts&... parts) const {
    Fail<FileError>("'", path_, "' ", parts...);
  }

  // Fewer only at the end of the file.
  int64_t Read(void* to, int64_t bytes) {
    const auto got = static_cast<int64_t>(gzfread(to, 1, bytes, file_.get()));
    int status = Z_OK;
    const char* problem = gzerror(file_.get(), &status);
    if (status == Z_ERRNO) Reject("cannot be read: ", std::generic_category().message(errno));
    if (status != Z_OK && status != Z_BUF_ERROR) Reject("is damaged: ", problem);
    breaks_off_ |= status == Z_BUF_ERROR;
    return got;
  }

  // Counts the remaining bytes, and goes back. Inflating twice is the price of never allocating
  // what a header merely claims.
  int64_t Remaining() {
    const int64_t at = gztell(file_.get());
    if (std::error_code error; gzdirect(file_.get()) != 0) {
      const auto size = static_cast<int64_t>(std::filesystem::file_size(path_, error));
      if (error) Reject("is not a regular file");
      return size - at;
    }
    std::vector<std::byte> chunk(1 << 18);
    while (Read(chunk.data(), std::ssize(chunk)) > 0) {
    }
    const int64_t end = gztell(file_.get());
    if (breaks_off_) Reject("is cut off: its gzip stream breaks off after ", end, " bytes");
    if (gzseek(file_.get(), at, SEEK_SET) != at) Reject("is not a regular file");
    return end - at;
  }

 private:
  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  bool breaks_off_ = false;
};

struct ElementFormat {
  uint8_t code;
  DType dtype;
  int bytes;
};
constexpr auto kFormats = std::to_array<ElementFormat>(
    {{0x08, u8, 1}, {0x09, i8, 1}, {0x0b, i32, 2}, {0x0c, i32, 4}, {0x0d, f32, 4}, {0x0e, f64, 8}});

std::pair<ElementFormat, Shape> ReadHeader(Reader& reader) {
  const auto next_word = [&reader] {
    uint32_t word = 0;
    if (reader.Read(&word, sizeof word) != sizeof word) reader.Reject("is cut off in its header");
    return __builtin_bswap32(word);
  };
  const uint32_t magic = next_word();
  const auto* format = std::ranges::find(kFormats, magic >> 8, &ElementFormat::code);
  if (format == kFormats.end()) {
    reader.Reject("is not an IDX file: it starts with ", absl::StrFormat("0x%08x", magic));
  }
  std::vector<int64_t> sizes(magic & 255);
  std::ranges::generate(sizes, next_word);
  try {
    graph::CheckShape(sizes);
  } catch (const ShapeError&) {
    reader.Reject("is damaged: its header gives the impossible shape ", Shape(sizes));
  }
  return {*format, sizes};
}

// In place. It goes backwards, so that 16-bit integers can widen.
void ToNative(std::byte* data, int64_t count, int bytes) {
  for (int64_t i = count - 1; bytes > 1 && i >= 0; --i) {
    std::byte* element = data + i * bytes;
    std::reverse(element, element + bytes);
    if (bytes != 2) continue;
    int16_t narrow = 0;
    std::memcpy(&narrow, element, sizeof narrow);
    const int32_t wide = narrow;
    std::memcpy(data + i * sizeof wide, &wide, sizeof wide);
  }
}

}  // namespace

Tensor load_array(const std::string& path, Location location) {
  const Call call("load_array", location);
  Reader reader(path);
  const auto [format, shape] = ReadHeader(reader);
  Type type{shape, format.dtype};
  const int64_t bytes = type.size() * format.bytes;
  if (const int64_t found = reader.Remaining(); found != bytes) {
    reader.Reject(found < bytes ? "is cut off" : "is too long", ": shape ", shape, " needs ", bytes,
                  " bytes of data, but it has ", found);
  }
  kernels::Buffer buffer = graph::Allocate(type);
  if (reader.Read(buffer.data(), bytes) != bytes) reader.Reject("changed while it was read");
  ToNative(buffer.data(), type.size(), format.bytes);
  return Wrap(graph::RecordStored(type, std::move(buffer)));
}

}  // namespace lull
