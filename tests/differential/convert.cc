// Copies tensors from one file to another through lull, for files.py. A single array is named "x".
//
// Usage: convert FROM TO [f16 | bf16 | f32 | f64]
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "lull/lull.h"

int main(int argc, char** argv) try {
  using namespace lull;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string &from = arguments.at(0), &to = arguments.at(1);
  const bool single = from.ends_with(".npy") || from.ends_with(".gz");
  const NamedTensors tensors = single ? NamedTensors{{"x", load_array(from)}} : load(from);
  SaveOptions options{.metadata = single ? Metadata() : load_metadata(from)};
  const std::map<std::string, DType> types = {
      {"f16", f16}, {"bf16", bf16}, {"f32", f32}, {"f64", f64}};
  if (arguments.size() > 2) options.float_type = types.at(arguments[2]);
  to.ends_with(".npy") ? save_array(to, tensors.at("x")) : save(to, tensors, options);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
