// A convolution as matrix products. A patch is what the window covers at one place, laid out like a
// row of the weights; a few patches at a time are copied out, so that they stay in the cache.
#include <algorithm>
#include <functional>
#include <type_traits>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/products/convolution.h"
#include "kernels/cpu/products/gemm.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {
namespace {

using enum ConvolutionKernel::Part;

// Enough to pay for packing the weights.
constexpr int64_t kPatchesAtOnce = 192;

// T is unsigned for integers, whose sums wrap.
template <class T>
class Patches {
 public:
  Patches(const ConvolutionKernel& kernel, int workers)
      : kernel_(kernel),
        multiply_(HighwayGemm(kernel.dtype)),
        workers_(workers),
        per_image_(kernel.sweep.down.places * kernel.sweep.across.places),
        places_(kernel.batch * per_image_),
        depth_(kernel.in_channels * kernel.sweep.down.size * kernel.sweep.across.size),
        weight_count_(kernel.groups * kernel.out_channels * depth_),
        worker_bytes_(WholeLines(std::min(places_, kPatchesAtOnce) * depth_ * sizeof(T))),
        sums_(kernel.result == kWeights ? std::min<int64_t>(workers, Runs(places_)) : 1) {}

  int64_t scratch_bytes() const {
    return workers_ * worker_bytes_ + (sums_ - 1) * weight_count_ * sizeof(T);
  }

  void operator()(const Frame& frame, std::byte* scratch) const {
    const Arrays arrays{Elements<T>(kernel_.parts[kInput], frame),
                        Elements<T>(kernel_.parts[kWeights], frame),
                        Elements<T>(kernel_.parts[kOutput], frame),
                        kernel_.bias ? Elements<T>(*kernel_.bias, frame) : nullptr, scratch};
    switch (kernel_.result) {
      case kInput: return ComputeInput(arrays);
      case kWeights: return ComputeWeights(arrays);
      case kOutput: return ComputeOutput(arrays);
    }
  }

 private:
  struct Arrays {
    T *input, *weights, *output, *bias;
    std::byte* scratch;
  };
  // Consecutive places, which count through the whole batch, in one group.
  struct Run {
    int64_t group, first, count;
  };

  static int64_t Runs(int64_t places) { return DivideRoundingUp(places, kPatchesAtOnce); }
  static Run RunAt(int64_t group, int64_t first, int64_t end) {
    return {group, first, std::min(kPatchesAtOnce, end - first)};
  }
  static Matrix RowsAt(T* data, int64_t stride) {
    return {reinterpret_cast<std::byte*>(data), stride, 1};
  }
  Matrix WeightsOf(T* weights, const Run& run) const {
    return RowsAt(weights + run.group * kernel_.out_channels * depth_, depth_);
  }
  Matrix OutputOf(const Arrays& arrays, const Run& run) const {
    const int64_t channels = kernel_.groups * kernel_.out_channels;
    return RowsAt(arrays.output + run.first * channels + run.group * kernel_.out_channels,
                  channels);
  }

  // Calls body(index, the worker's memory for patches).
  template <class Body>
  void ForEach(int64_t count, const Arrays& arrays, const Body& body) const {
    const auto run = [&](int64_t index, int worker) {
      body(index, reinterpret_cast<T*>(arrays.scratch + worker * worker_bytes_));
    };
    scheduler::ParallelFor(count, workers_, std::cref(run));
  }

  // Calls visit(an element of a patch, the input's element there), except in the padding.
  template <class Visitor>
  void Pair(const Run& run, T* patches, T* input, const Visitor& visit) const {
    const auto& [down, across] = kernel_.sweep;
    const int64_t channels = kernel_.in_channels;
    const int64_t area = down.size * across.size;
    for (int64_t place = run.first; place < run.first + run.count; ++place, patches += depth_) {
      const int64_t top = place % per_image_ / across.places * down.stride - down.padding;
      const int64_t left = place % across.places * across.stride - across.padding;
      for (int64_t i = 0; i < down.size; ++i) {
        const int64_t row = top + i * down.dilation;
        if (row < 0 || row >= down.length) continue;
        for (int64_t j = 0; j < across.size; ++j) {
          const int64_t column = left + j * across.dilation;
          if (column < 0 || column >= across.length) continue;
          const int64_t pixel = (place / per_image_ * down.length + row) * across.length + column;
          T* in_image = input + (pixel * kernel_.groups + run.group) * channels;
          T* in_patch = patches + i * across.size + j;
          for (int64_t c = 0; c < channels; ++c) visit(in_patch[c * area], in_image[c]);
        }
      }
    }
  }

  Matrix CopyOut(const Run& run, T* patches, T* input) const {
    std::fill_n(patches, run.count * depth_, 0);
    Pair(run, patches, input, [](T& in_patch, T in_image) { in_patch = in_image; });
    return RowsAt(patches, depth_);
  }

  void ComputeOutput(const Arrays& arrays) const {
    const int64_t groups = kernel_.groups;
    ForEach(Runs(places_) * groups, arrays, [&](int64_t index, T* patches) {
      const Run run = RunAt(index % groups, index / groups * kPatchesAtOnce, places_);
      const int64_t channels = kernel_.out_channels;
      const Matrix out = OutputOf(arrays, run);
      if (arrays.bias != nullptr) {
        Spread(kernel_.dtype, RowsAt(arrays.bias + run.group * channels, 0), run.count, channels,
               out);
      }
      multiply_({run.count, channels, depth_, CopyOut(run, patches, arrays.input),
                 Transposed(WeightsOf(arrays.weights, run)), out, /*add=*/arrays.bias != nullptr});
    });
  }

  // Windows overlap, so an image is one task.
  void ComputeInput(const Arrays& arrays) const {
    const int64_t image_size = kernel_.sweep.down.length * kernel_.sweep.across.length *
                               kernel_.groups * kernel_.in_channels;
    ForEach(kernel_.batch, arrays, [&](int64_t image, T* patches) {
      std::fill_n(arrays.input + image * image_size, image_size, 0);
      const int64_t end = (image + 1) * per_image_;
      for (int64_t first = end - per_image_; first < end; first += kPatchesAtOnce) {
        for (int64_t group = 0; group < kernel_.groups; ++group) {
          const Run run = RunAt(group, first, end);
          multiply_({run.count, depth_, kernel_.out_channels, OutputOf(arrays, run),
                     WeightsOf(arrays.weights, run), RowsAt(patches, depth_)});
          Pair(run, patches, arrays.input, [](T in_patch, T& in_image) { in_image += in_patch; });
        }
      }
    });
  }

  // Each share of the places has a sum of its own, and the first is the result itself.
  void ComputeWeights(const Arrays& arrays) const {
    T* const others = reinterpret_cast<T*>(arrays.scratch + workers_ * worker_bytes_);
    ForEach(sums_, arrays, [&](int64_t share, T* patches) {
      T* sum = share == 0 ? arrays.weights : others + (share - 1) * weight_count_;
      const int64_t begin = places_ * share / sums_;
      const int64_t end = places_ * (share + 1) / sums_;
      for (int64_t first = begin; first < end; first += kPatchesAtOnce) {
        for (int64_t group = 0; group < kernel_.groups; ++group) {
          const Run run = RunAt(group, first, end);
          multiply_({kernel_.out_channels, depth_, run.count, Transposed(OutputOf(arrays, run)),
                     CopyOut(run, patches, arrays.input), WeightsOf(sum, run),
                     /*add=*/first > begin});
        }
      }
    });
    for (int64_t share = 1; share < sums_; ++share) {
      std::transform(arrays.weights, arrays.weights + weight_count_,
                     others + (share - 1) * weight_count_, arrays.weights, std::plus());
    }
  }

  ConvolutionKernel kernel_;
  GemmFunction multiply_;
  int workers_;
  int64_t per_image_, places_, depth_, weight_count_, worker_bytes_, sums_;
};

template <class T>
Executable Bound(const ConvolutionKernel& kernel, int workers) {
  const Patches<T> patches(kernel, workers);
  return {.run = patches, .scratch_bytes = patches.scratch_bytes()};
}

}  // namespace

Executable PatchConvolution(const ConvolutionKernel& kernel, int workers) {
  return VisitLane(kernel.dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      return Bound<std::make_unsigned_t<T>>(kernel, workers);
    } else {
      return Bound<T>(kernel, workers);
    }
  });
}

}  // namespace lull::kernels::cpu
