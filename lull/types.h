// Element types, devices, shapes and axes.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <optional>
#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lull {

enum class DType : uint8_t { boolean, u8, i8, i32, i64, f16, bf16, f32, f64, c64, c128 };
using enum DType;

enum class Storage : uint8_t { dense, row_sparse, csr, quantized };

// The caller's file and line, for error messages. Leave such parameters at their default.
using Location = std::source_location;

template <class T>
concept Number = std::integral<T> || std::floating_point<T>;
// std::complex<float> and <double>, for which these headers need not include <complex>.
template <class T>
concept ComplexNumber = requires(const T& z) {
  { z.real() } -> std::floating_point;
  { z.imag() } -> std::floating_point;
  requires sizeof(T) == 2 * sizeof(z.real());
};
template <class T>
concept AnyNumber = Number<T> || ComplexNumber<T>;
// Not bool, so that sum(x, true) and max(x, 0.0) do not compile.
template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

// Where a tensor lives. Making one on a device that is not available throws DeviceError.
class Device {
 public:
  static Device cpu() { return Device(-1); }
  static Device cuda(int index = 0);
  // From "cpu", "cuda" or "cuda:N". Throws ValueError.
  static Device named(std::string_view name);
  // The fastest available device. LULL_DEVICE (cpu, cuda or cuda:N) overrides.
  static Device best();

  bool available() const;
  // What is missing, such as the driver; empty if it is available.
  std::string why_unavailable() const;
  // Of a GPU; -1 for the CPU.
  int index() const { return gpu_; }
  bool operator==(const Device&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Device& device);

 private:
  explicit Device(int gpu) : gpu_(gpu) {}
  int gpu_;
};

// A size of any integer type, so that {v.size(), 3} compiles.
struct Dim {
  template <Integer I>
  Dim(I size) : value(static_cast<int64_t>(size)) {}
  int64_t value;
};

// The sizes of a tensor's axes. Negative axes count from the end, here and everywhere.
class Shape {
 public:
  static constexpr int max_rank = 16;

  Shape() = default;
  Shape(std::initializer_list<Dim> sizes);
  Shape(const std::vector<int64_t>& sizes) : Shape(std::span<const int64_t>(sizes)) {}
  explicit Shape(std::span<const int64_t> sizes);
  Shape(const Shape& other) : sizes_(other.sizes_), rank_(other.rank_) {
    if (on_heap()) copy_to_heap(other.begin());
  }
  Shape(Shape&& other) noexcept : sizes_(other.sizes_), rank_(other.rank_) { other.rank_ = 0; }
  Shape& operator=(const Shape& other) {
    if (this == &other) return *this;
    if (on_heap() || other.on_heap()) return *this = Shape(other);
    rank_ = other.rank_;
    sizes_ = other.sizes_;
    return *this;
  }
  Shape& operator=(Shape&& other) noexcept {
    if (this == &other) return *this;
    if (on_heap()) delete[] sizes_.heap;
    rank_ = std::exchange(other.rank_, 0);
    sizes_ = other.sizes_;
    return *this;
  }
  ~Shape() {
    if (on_heap()) delete[] sizes_.heap;
  }

  int rank() const { return rank_; }
  // Throws ShapeError if there is no such axis.
  int64_t operator[](int axis) const {
    if (axis < -rank_ || axis >= rank_) throw_no_axis(axis);
    return begin()[axis < 0 ? axis + rank_ : axis];
  }
  const int64_t* begin() const { return on_heap() ? sizes_.heap : sizes_.local; }
  const int64_t* end() const { return begin() + rank_; }
  bool operator==(const Shape& other) const {
    if (rank_ != other.rank_) return false;
    for (int i = 0; i < rank_; ++i) {
      if (begin()[i] != other.begin()[i]) return false;
    }
    return true;
  }

 private:
  static constexpr int local_rank = 4;

  bool on_heap() const { return rank_ > local_rank; }
  void copy_to_heap(const int64_t* sizes);
  [[noreturn]] void throw_no_axis(int axis) const;

  union Sizes {
    int64_t local[local_rank];
    int64_t* heap;
  } sizes_ = {};
  int rank_ = 0;
};

// A list of axes. The default, also written {}, means all of them; an empty vector means none.
struct Axes {
  Axes() = default;
  template <Integer I>
  Axes(I axis) : list(std::in_place, 1, static_cast<int64_t>(axis)) {}
  Axes(std::initializer_list<int> axes) : list(std::in_place, axes.begin(), axes.end()) {}
  Axes(const std::vector<int64_t>& axes) : list(axes) {}
  Axes(const std::vector<int>& axes) : list(std::in_place, axes.begin(), axes.end()) {}

  std::optional<std::vector<int64_t>> list;
};

// A type and a device. What is left out comes from the innermost Defaults.
struct Options {
  Options() = default;
  Options(DType type) : dtype(type) {}
  Options(Device where) : device(where) {}
  Options(DType type, Device where) : dtype(type), device(where) {}

  std::optional<DType> dtype;
  std::optional<Device> device;
};

std::ostream& operator<<(std::ostream& out, DType dtype);
std::ostream& operator<<(std::ostream& out, Storage storage);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace lull
