// Shows the tests what the examples compute on the way to their output.
//
//   probe tokens MODEL TEXT_FILE...   prints each file's tokens on a line
//   probe logits MODEL OUT TOKEN...   writes GPT-2's logits at each position, twice: from one pass,
//                                     and then with the cache, in runs of 3, 2, 1, 1, ... tokens
//   probe resnet MODEL IMAGE...       writes IMAGE.input and IMAGE.logits
//
// Files hold bare f32.
#include <algorithm>
#include <cstddef>
#include <exception>
#include <filesystem>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "examples/common/files.h"
#include "examples/text/gpt2_files.h"
#include "examples/text/tokenizer.h"
#include "examples/vision/resnet_files.h"
#include "lull/lull.h"

namespace examples {
namespace {

using Arguments = std::span<const std::string>;
using lull::Tensor;

void WriteFloats(const std::string& path, const Tensor& x) {
  const auto bytes = lull::as_span<std::byte>(x);
  write_file(path, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

void PrintTokens(const std::string& folder, Arguments files) {
  const Tokenizer tokenizer = load_tokenizer(folder);
  for (const std::string& file : files) {
    const std::string text = read_file(file);
    std::string decoded;
    for (const int token : encode(tokenizer, text)) {
      std::cout << token << ' ';
      decoded += token_bytes(tokenizer, token);
    }
    std::cout << '\n';
    if (decoded != text) throw std::runtime_error(file + " decodes to another text");
  }
}

void WriteLogits(const std::string& folder, const std::string& out, Arguments numbers) {
  std::vector<int> ids;
  for (const std::string& number : numbers) ids.push_back(std::stoi(number));
  const Gpt2 model = load_gpt2(folder);
  const Tensor tokens = lull::from_data(ids, {1, ids.size()});
  lull::Tensors logits = {model.logits(model(tokens, false))};
  Gpt2Cache cache;
  for (int at = 0, run = 3; at < tokens.size(); at += run, run = std::max(run - 1, 1)) {
    const Tensor some = tokens[{lull::Slice{}, lull::Slice{at, at + run}}];
    logits.push_back(model.logits(model(some, false, &cache)));
    eval(logits.back());
  }
  WriteFloats(out, concat(logits, 1));
}

void Classify(const std::string& folder, Arguments images) {
  const PretrainedResNet resnet = load_resnet(folder);
  for (const std::string& image : images) {
    const Tensor input = preprocess(read_image(image), resnet.preprocessing);
    WriteFloats(image + ".input", input);
    WriteFloats(image + ".logits", resnet.model(expand_dims(input, 0), false));
  }
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  if (words.size() < 4) throw std::invalid_argument("too few arguments");
  const auto rest = examples::Arguments(words).subspan(3);
  const lull::NoGrad no_grad;
  if (words[1] == "tokens") {
    examples::PrintTokens(words[2], rest);
  } else if (words[1] == "logits") {
    examples::WriteLogits(words[2], rest[0], rest.subspan(1));
  } else if (words[1] == "resnet") {
    examples::Classify(words[2], rest);
  } else {
    throw std::invalid_argument("unknown command " + words[1]);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "probe: " << error.what() << "\n";
  return 1;
}
