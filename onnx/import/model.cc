#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "lull/onnx.h"
#include "onnx/import/program.h"

namespace lull::onnx {

using detail::Fail;
using detail::Port;
using detail::Quoted;

struct Model::State {
  detail::Program program;
  std::vector<Port> input_ports, output_ports;
  detail::Names inputs, outputs;
};

namespace {

std::string ListOf(const auto& texts) {
  constexpr size_t kMaxListed = 100;
  detail::Names first;
  for (auto text = texts.begin(); text != texts.end() && first.size() < kMaxListed; ++text)
    first.push_back(*text);
  if (texts.size() > kMaxListed) first.push_back(detail::Text(texts.size() - kMaxListed, " more"));
  return absl::StrJoin(first, "; ");
}

std::string NamesOf(detail::Names names) {
  for (std::string& name : names) name = Quoted(name);
  return ListOf(names);
}

void CheckInput(const Port& port, const Tensor& x) {
  if (!x.defined()) Fail<ValueError>("onnx::Model: the input ", Quoted(port.name), " is undefined");
  const Spec given = spec_of(x);
  const auto& [shape, dtype, storage] = port.spec;
  const auto fits = [](int64_t declared, int64_t size) {
    return declared == unknown || declared == size;
  };
  if ((dtype && dtype != given.dtype && !(detail::IsFloat(*dtype) && detail::IsFloat(x.dtype()))) ||
      (shape && !std::ranges::equal(*shape, *given.shape, fits))) {
    Fail<ShapeError>("onnx::Model: the input ", Quoted(port.name), " must be ",
                     Spec{shape, dtype, given.storage}, ", but is ", given);
  }
}

}  // namespace

Model::Model(const std::string& path) try {
  if (path.find('\0') != std::string::npos) Fail<FileError>("the path holds a zero byte");
  auto state = std::make_shared<State>();
  detail::Problems problems;
  detail::ModelFile file = detail::ReadModel(path, problems);
  detail::Flatten(file);
  detail::RecognizePatterns(file.graph);
  state->program = detail::Compile(file.graph, problems);

  std::set<std::string_view> has_default;
  for (const detail::Initializer& initializer : file.graph.initializers)
    has_default.insert(initializer.name);
  for (const auto* ports : {&file.graph.inputs, &file.graph.outputs}) {
    for (const Port& port : *ports) {
      if (!port.is_tensor)
        problems.insert("an input or output that is no tensor, " + Quoted(port.name));
      if (ports == &file.graph.outputs) state->outputs.push_back(port.name);
      if (ports == &file.graph.inputs && !has_default.contains(port.name))
        state->inputs.push_back(port.name);
    }
  }
  if (!problems.empty()) Fail<FileError>("lull lacks what it needs: ", ListOf(problems));
  state->input_ports = std::move(file.graph.inputs);
  state->output_ports = std::move(file.graph.outputs);
  state_ = std::move(state);
} catch (const FileError& error) {
  Fail<FileError>("onnx::Model: '", path, "': ", error.what());
} catch (const ShapeError& error) {
  Fail<FileError>("onnx::Model: '", path, "': it is damaged: ", error.what());
} catch (const ValueError& error) {
  Fail<FileError>("onnx::Model: '", path, "': it is damaged: ", error.what());
}

NamedTensors Model::operator()(const NamedTensors& inputs) const {
  const auto& [program, ports, output_ports, required, outputs] = *state_;
  detail::Values given(ports.size());
  for (const auto& [name, x] : inputs) {
    const auto port = std::ranges::find(ports, name, &Port::name);
    if (port == ports.end())
      Fail<ValueError>("onnx::Model: it has no input ", Quoted(name), ", only ", NamesOf(required));
    CheckInput(*port, x);
    given[port - ports.begin()] = x;
  }
  for (const std::string& name : required) {
    if (!inputs.contains(name))
      Fail<ValueError>("onnx::Model: the input ", Quoted(name), " is missing; it is ", spec(name));
  }
  const Device device = (inputs.empty() ? zeros({}) : inputs.begin()->second).device();
  const Defaults on(device);
  detail::Values frame = program.NewFrame(device);
  const detail::Values results = program.body.Run(frame, given);
  NamedTensors named;
  for (size_t i = 0; i < results.size(); ++i) named[outputs[i]] = results[i].tensor();
  return named;
}

const std::vector<std::string>& Model::inputs() const { return state_->inputs; }
const std::vector<std::string>& Model::outputs() const { return state_->outputs; }

Spec Model::spec(const std::string& name) const {
  for (const auto* ports : {&state_->input_ports, &state_->output_ports}) {
    const auto port = std::ranges::find(*ports, name, &Port::name);
    if (port != ports->end()) return {port->spec.shape, port->spec.dtype, Storage::dense};
  }
  Fail<ValueError>("onnx::Model::spec: ", Quoted(name), " is no input or output");
}

Parameters Model::parameters() const { return state_->program.parameters; }

}  // namespace lull::onnx
