// Compiles the images in a file with the real NVRTC, for an A100 and an H100, and fails if it
// refuses one. Each image there ends with a zero byte. Those that have passed before are left out.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tests/cuda/simulator/cache.h"
#include "tests/cuda/simulator/image.h"
#include "tests/cuda/simulator/real_nvrtc.h"
#include "tests/cuda/simulator/toolkit.h"

namespace lull::simulator {
namespace {

// A compile's start takes as long as several kernels.
constexpr size_t kBatch = 48;

std::filesystem::path StampOf(const Image& image, const std::string& text) {
  return CachePath(HashOf(InToolkit("") + Serialize({0, image.options, text})) + ".passed");
}

void Stamp(const Image& image, const std::string& text) { std::ofstream{StampOf(image, text)}; }

// The log if it fails.
std::optional<std::string> Problem(const std::string& source, const Image& like) {
  for (const int architecture : {80, 90}) {
    const Compilation compilation = CompileForGpu(source, like.options, architecture);
    if (!compilation.succeeded) return compilation.log;
  }
  return std::nullopt;
}

bool CheckAlone(const Image& image) {
  if (const auto problem = Problem(image.source, image)) {
    std::cerr << image.source << "\n" << *problem << "\n";
    return false;
  }
  Stamp(image, image.source);
  Stamp(image, KernelName(image.source));
  return true;
}

bool CheckTogether(std::span<const Image> images) {
  std::string source;
  for (const Image& image : images) source += InNamespace(HashOf(image.source), image.source);
  if (Problem(source, images[0])) return std::ranges::all_of(images, CheckAlone);
  for (const Image& image : images) Stamp(image, image.source);
  return true;
}

bool Check(std::istream& file) {
  std::map<std::vector<std::string>, std::vector<Image>> by_options;
  for (std::string text; std::getline(file, text, '\0');) {
    const Image image = ParseImage(text).value();
    if (std::filesystem::exists(StampOf(image, image.source))) continue;
    // A namespace would hide a clash with one of CUDA's own names, so the first of a kind has none.
    if (std::filesystem::exists(StampOf(image, KernelName(image.source)))) {
      by_options[image.options].push_back(image);
    } else if (!CheckAlone(image)) {
      return false;
    }
  }
  for (const auto& [options, images] : by_options) {
    for (size_t first = 0; first < images.size(); first += kBatch) {
      const size_t count = std::min(kBatch, images.size() - first);
      if (!CheckTogether(std::span(images).subspan(first, count))) return false;
    }
  }
  return true;
}

}  // namespace
}  // namespace lull::simulator

int main(int argc, char** argv) {
  std::ifstream file(argc == 2 ? argv[1] : "");
  return file.is_open() && lull::simulator::Check(file) ? 0 : 1;
}
