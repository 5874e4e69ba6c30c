// What the simulated NVRTC gives in place of machine code: the source, and how to compile it.
#pragma once

#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace lull::simulator {

struct Image {
  int architecture = 0;
  std::vector<std::string> options;  // The others.
  std::string source;
};

inline constexpr std::string_view kImageStart = "simulated cubin ", kImageEnd = "\n// The end.";

inline std::string Serialize(const Image& image) {
  std::string text = std::string(kImageStart) + std::to_string(image.architecture);
  for (const std::string& option : image.options) text += " " + option;
  return text + "\n" + image.source + std::string(kImageEnd);
}

inline std::optional<Image> ParseImage(std::string_view text) {
  if (!text.starts_with(kImageStart) || !text.ends_with(kImageEnd)) return std::nullopt;
  text.remove_prefix(kImageStart.size());
  const size_t line = text.find('\n');
  Image image;
  image.source = text.substr(line + 1, text.size() - line - 1 - kImageEnd.size());
  std::istringstream words{std::string(text.substr(0, line))};
  words >> image.architecture;
  for (std::string option; words >> option;) image.options.push_back(option);
  return image;
}

inline constexpr std::string_view kKernelStart = "extern \"C\" __global__";

// Of the source's one kernel, which has one parameter. Empty if there is none.
inline std::string KernelName(std::string_view source) {
  const size_t start = source.find(kKernelStart);
  if (start == source.npos) return "";
  const size_t end = source.rfind('(', source.find('{', start));
  const size_t first = source.find_last_of(" \n", end) + 1;
  return std::string(source.substr(first, end - first));
}

// Keeps a source apart from others in one compile.
inline std::string InNamespace(const std::string& name, std::string source) {
  source.replace(source.find(kKernelStart), kKernelStart.size(), "__global__");
  return "namespace " + name + " {\n" + source + "\n}\n";
}

}  // namespace lull::simulator
