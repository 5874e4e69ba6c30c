#include "onnx/import/program.h"

#include <utility>

namespace lull::onnx::detail {
namespace {

Values Perform(const Step& step, Values& frame) {
  try {
    Values results = step.action({frame, step.inputs}).all;
    if (results.size() < step.outputs.size())
      Fail<ShapeError>("it gives ", results.size(), " outputs, but has ", step.outputs.size());
    return results;
  } catch (const ShapeError& error) {
    Fail<ShapeError>(step.label, ": ", error.what());
  } catch (const ValueError& error) {
    Fail<ValueError>(step.label, ": ", error.what());
  }
}

}  // namespace

const Value& Inputs::operator[](size_t i) const {
  static const Value kLeftOut;
  return i < slots.size() && slots[i] != kNoSlot ? frame[slots[i]] : kLeftOut;
}

Values Inputs::From(size_t first) const {
  Values rest;
  for (; first < size(); ++first) rest.push_back((*this)[first]);
  return rest;
}

Values Body::Run(Values& frame, const Values& given) const {
  if (given.size() != inputs.size())
    Fail<ShapeError>("its graph has ", inputs.size(), " inputs, but gets ", given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].defined()) frame[inputs[i]] = given[i];
  }
  for (const Step& step : steps) {
    Values results = Perform(step, frame);
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      if (step.outputs[i] != kNoSlot) frame[step.outputs[i]] = std::move(results[i]);
    }
    for (const int slot : step.last_uses) frame[slot] = {};
  }
  Values results(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) results[i] = frame[outputs[i]];
  return results;
}

Values Program::NewFrame(Device device) const {
  Values frame(slots);
  for (const auto& [slot, value, weight] : constants) {
    frame[slot] = weight.defined()           ? value.With(weight)
                  : value.known() != nullptr ? value
                                             : value.tensor().to(device);
  }
  return frame;
}

}  // namespace lull::onnx::detail
