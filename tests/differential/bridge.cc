// The C functions through which Python runs a case. Tensors cross as DLPack.
#include <string>

#include "tests/differential/cases.h"

using namespace lull;

extern "C" const char* case_name(int index) {
  const auto& cases = test::Cases();
  return index < std::ssize(cases) ? std::next(cases.begin(), index)->first.c_str() : nullptr;
}

// The outputs are the result, each input's value afterwards, and with a seed each float's gradient.
// Returns an error's message, or null.
extern "C" const char* run_case(const char* name, int count, const char* const* names,
                                DLManagedTensorVersioned** inputs, DLManagedTensorVersioned* seed,
                                DLManagedTensorVersioned** outputs) {
  static std::string message;
  try {
    const Step step;
    const Parameters parameters;
    Variables variables;
    for (int i = 0; i < count; ++i) {
      const Tensor given = from_dlpack(inputs[i]);
      variables.push_back(parameters.get(names[i], given.shape(), [&](auto&) { return given; }));
    }
    const Tensor y = test::Cases().at(name)({variables.begin(), variables.end()}, parameters);
    if (std::ssize(parameters.state()) != count) return "it has a variable that PyTorch lacks";
    Tensors results = {y};
    results.insert(results.end(), variables.begin(), variables.end());
    if (seed != nullptr) {
      const GradientOptions options{.seed = from_dlpack(seed), .unconnected = Unconnected::zeros};
      for (const Tensor& slope : gradients(y, parameters.trainable(), options)) {
        results.push_back(slope);
      }
    }
    for (const Tensor& result : results) *outputs++ = to_dlpack(result);
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}
