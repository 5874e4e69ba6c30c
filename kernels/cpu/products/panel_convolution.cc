// The gradient for a convolution's weights: the output's transpose times the input's patches. With
// channels innermost, each panel of those is copied straight from the image.
#include <algorithm>
#include <cstring>
#include <functional>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/isa.h"
#include "kernels/cpu/products/convolution.h"
#include "kernels/cpu/products/gemm.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {
namespace {

constexpr int64_t kPanelColumns = 16;  // Of AVX2.
constexpr int64_t kPlacesAtOnce = 192;
// So that those patches stay in the L2 cache.
constexpr int64_t kMaxPatchSize = 320;

class WeightsByPanels {
 public:
  WeightsByPanels(const ConvolutionKernel& kernel, int workers)
      : kernel_(kernel),
        workers_(workers),
        area_(kernel.sweep.down.size * kernel.sweep.across.size),
        patch_size_(area_ * kernel.in_channels),
        places_(kernel.batch * kernel.sweep.down.places * kernel.sweep.across.places),
        sums_at_(kPlacesAtOnce * patch_size_ * SizeOf(f32)),
        worker_bytes_(sums_at_ + kernel.out_channels * patch_size_ * SizeOf(f32)) {}

  int64_t scratch_bytes() const { return workers_ * worker_bytes_; }

  void operator()(const Frame& frame, std::byte* scratch) const {
    const auto sum_share = [&](int64_t share, int) {
      Sum(frame, share, scratch + share * worker_bytes_);
    };
    scheduler::ParallelFor(workers_, workers_, std::cref(sum_share));
    float* out = Elements<float>(kernel_.parts[ConvolutionKernel::kWeights], frame);
    const int64_t channels = kernel_.in_channels;
    for (int64_t row = 0; row < kernel_.out_channels; ++row) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t tap = 0; tap < area_; ++tap) {
          float total = 0;
          for (int share = 0; share < workers_; ++share) {
            const auto* sums = reinterpret_cast<float*>(scratch + share * worker_bytes_ + sums_at_);
            total += sums[(row * area_ + tap) * channels + channel];
          }
          *out++ = total;
        }
      }
    }
  }

 private:
  void Sum(const Frame& frame, int64_t share, std::byte* scratch) const {
    std::byte* const panels = scratch;
    std::byte* const output = kernel_.parts[ConvolutionKernel::kOutput].In(frame);
    const int64_t channels = kernel_.out_channels;
    const int64_t begin = places_ * share / workers_;
    const int64_t end = places_ * (share + 1) / workers_;
    for (int64_t first = begin; first < end; first += kPlacesAtOnce) {
      const int64_t count = std::min(kPlacesAtOnce, end - first);
      PackPatches(Elements<float>(kernel_.parts[ConvolutionKernel::kInput], frame), first, count,
                  reinterpret_cast<float*>(panels));
      BlockedGemm()({.m = channels,
                     .n = patch_size_,
                     .k = count,
                     .a = {output + first * channels * SizeOf(f32), 1, channels},
                     .c = {scratch + sums_at_, patch_size_, 1},
                     .add = first > begin,
                     .panels = panels},
                    nullptr, nullptr);
    }
  }

  void PackPatches(const float* input, int64_t first, int64_t count, float* panels) const {
    const auto& [down, across] = kernel_.sweep;
    const int64_t channels = kernel_.in_channels;
    const int64_t panel_size = RoundUp(count, kPanelColumns) * kPanelColumns;
    for (int64_t place = first; place < first + count; ++place, panels += kPanelColumns) {
      const int64_t line = place / across.places;
      const int64_t top = line % down.places * down.stride - down.padding;
      const int64_t left = (place - line * across.places) * across.stride - across.padding;
      const float* image = input + line / down.places * down.length * across.length * channels;
      float* to = panels;
      for (int64_t i = 0, row = top; i < down.size; ++i, row += down.dilation) {
        for (int64_t j = 0, column = left; j < across.size; ++j, column += across.dilation) {
          const bool inside =
              row >= 0 && row < down.length && column >= 0 && column < across.length;
          for (int64_t channel = 0; channel < channels;
               channel += kPanelColumns, to += panel_size) {
            constexpr size_t kBytes = kPanelColumns * sizeof(float);
            inside ? std::memcpy(to, image + (row * across.length + column) * channels + channel,
                                 kBytes)
                   : std::memset(to, 0, kBytes);
          }
        }
      }
    }
  }

  ConvolutionKernel kernel_;
  int workers_;
  int64_t area_, patch_size_, places_, sums_at_, worker_bytes_;
};

}  // namespace

std::optional<Executable> PanelConvolution(const ConvolutionKernel& kernel, int workers) {
  const auto& [down, across] = kernel.sweep;
  if (ActiveIsa() != Isa::kAvx2 || kernel.result != ConvolutionKernel::kWeights ||
      kernel.groups != 1 || kernel.in_channels % kPanelColumns != 0 ||
      kernel.out_channels < kPanelColumns ||
      kernel.in_channels * down.size * across.size > kMaxPatchSize ||
      kernel.batch * down.places * across.places < workers * kPlacesAtOnce) {
    return std::nullopt;
  }
  const WeightsByPanels weights(kernel, workers);
  return Executable{.run = weights, .scratch_bytes = weights.scratch_bytes()};
}

}  // namespace lull::kernels::cpu
