#include "tests/cuda/simulator/cudnn_operations.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "tests/cuda/simulator/numbers.h"

namespace lull::simulator {
namespace {

using Name = Descriptor::Name;
// A tensor of four axes has a fifth of size 1.
using Point = std::array<int64_t, 5>;

struct Tensor {
  int64_t id;
  Type type;
  Point dims, strides;
  int64_t alignment;
  bool is_virtual, by_value;

  // An axis that is shorter than the point's own space serves a run of its places.
  int64_t Offset(const Point& at, const Point& space) const {
    int64_t offset = 0;
    for (int i = 0; i < 5; ++i) {
      offset += (dims[i] == space[i] ? at[i] : at[i] / (space[i] / dims[i])) * strides[i];
    }
    return offset;
  }
  int64_t Offset(const Point& at) const {
    return std::inner_product(at.begin(), at.end(), strides.begin(), int64_t{0});
  }
  int64_t span() const {
    return Offset({dims[0] - 1, dims[1] - 1, dims[2] - 1, dims[3] - 1, dims[4] - 1}) + 1;
  }
};

// Each tensor's elements, at the places that its strides give.
using Values = std::map<int64_t, std::vector<double>>;

struct Operation {
  std::vector<Tensor> inputs;
  Tensor output;
  std::function<void(const Values&, std::vector<double>& out)> compute;  // It starts from zeros.
};

template <class Visit>
void ForEach(const Point& dims, const Visit& visit) {
  Point at;
  for (at[0] = 0; at[0] < dims[0]; ++at[0]) {
    for (at[1] = 0; at[1] < dims[1]; ++at[1]) {
      for (at[2] = 0; at[2] < dims[2]; ++at[2]) {
        for (at[3] = 0; at[3] < dims[3]; ++at[3]) {
          for (at[4] = 0; at[4] < dims[4]; ++at[4]) visit(at);
        }
      }
    }
  }
}

Type TypeOf(int64_t type) {
  switch (type) {
    case CUDNN_DATA_BOOLEAN: return Type::kBool;
    case CUDNN_DATA_INT32: return Type::kI32;
    case CUDNN_DATA_INT64: return Type::kI64;
    case CUDNN_DATA_HALF: return Type::kF16;
    case CUDNN_DATA_BFLOAT16: return Type::kBf16;
    case CUDNN_DATA_FLOAT: return Type::kF32;
    case CUDNN_DATA_DOUBLE: return Type::kF64;
    default: Fail("cuDNN: type ", type, " is not simulated");
  }
}

template <size_t kCount>
std::array<int64_t, kCount> Numbers(const Descriptor& descriptor, Name name, int64_t last) {
  const std::vector<int64_t>& numbers = descriptor.At(name).integers;
  Require(numbers.size() == kCount || numbers.size() + 1 == kCount, "cuDNN: a rank of ",
          numbers.size(), " is not simulated");
  std::array<int64_t, kCount> result;
  result.back() = last;
  std::ranges::copy(numbers, result.begin());
  return result;
}

Tensor TensorAt(const Descriptor& operation, Name name) {
  const Descriptor& tensor = operation.Child(name);
  return {tensor.Integer(CUDNN_ATTR_TENSOR_UNIQUE_ID),
          TypeOf(tensor.Integer(CUDNN_ATTR_TENSOR_DATA_TYPE)),
          Numbers<5>(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, 1),
          Numbers<5>(tensor, CUDNN_ATTR_TENSOR_STRIDES, 1),
          tensor.Integer(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
          tensor.Flag(CUDNN_ATTR_TENSOR_IS_VIRTUAL),
          tensor.Flag(CUDNN_ATTR_TENSOR_IS_BY_VALUE)};
}

void RequireDivides(const Point& dims, const Point& space) {
  for (int i = 0; i < 5; ++i) Require(space[i] % dims[i] == 0, "cuDNN: the shapes do not match");
}

struct ConvolutionNames {
  Name settings, alpha, beta;
  std::array<Name, 3> parts;  // x, w and y.
  int result;
};

// Calls visit(the offsets in x, w and y) for each product of the forward convolution.
template <class Visit>
void ForEachTerm(const Descriptor& settings, const std::array<Tensor, 3>& parts,
                 const Visit& visit) {
  const auto padding = Numbers<3>(settings, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0);
  const auto stride = Numbers<3>(settings, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 1);
  const auto dilation = Numbers<3>(settings, CUDNN_ATTR_CONVOLUTION_DILATIONS, 1);
  const Tensor &x = parts[0], &w = parts[1], &y = parts[2];
  const int64_t outs_per_group = w.dims[0] / (x.dims[1] / w.dims[1]);
  ForEach(y.dims, [&](const Point& out) {
    ForEach({1, w.dims[1], w.dims[2], w.dims[3], w.dims[4]}, [&](Point tap) {
      Point pixel = {out[0], out[1] / outs_per_group * w.dims[1] + tap[1]};
      for (int i = 2; i < 5; ++i) {
        pixel[i] = out[i] * stride[i - 2] - padding[i - 2] + tap[i] * dilation[i - 2];
        if (pixel[i] < 0 || pixel[i] >= x.dims[i]) return;
      }
      tap[0] = out[1];
      visit(Point{x.Offset(pixel), w.Offset(tap), y.Offset(out)});
    });
  });
}

Operation Convolution(const Descriptor& operation, const ConvolutionNames& names, bool tf32) {
  const Descriptor& settings = operation.Child(names.settings);
  Require(settings.Integer(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
              operation.Real(names.alpha, 1) == 1 && operation.Real(names.beta, 0) == 0,
          "cuDNN: only an unscaled cross-correlation is simulated");
  const std::array parts = {TensorAt(operation, names.parts[0]),
                            TensorAt(operation, names.parts[1]),
                            TensorAt(operation, names.parts[2])};
  const int result = names.result, first = (result + 1) % 3, second = (result + 2) % 3;
  const auto compute = [=](const Values& values, std::vector<double>& out) {
    std::vector<double> a = values.at(parts[first].id), b = values.at(parts[second].id);
    if (tf32 && parts[first].type == Type::kF32) {
      std::ranges::transform(a, a.begin(), AsTf32);
      std::ranges::transform(b, b.begin(), AsTf32);
    }
    ForEachTerm(settings, parts,
                [&](const Point& at) { out[at[result]] += a[at[first]] * b[at[second]]; });
  };
  return {{parts[first], parts[second]}, parts[result], compute};
}

Operation Matmul(const Descriptor& operation) {
  const Tensor a = TensorAt(operation, CUDNN_ATTR_OPERATION_MATMUL_ADESC);
  const Tensor b = TensorAt(operation, CUDNN_ATTR_OPERATION_MATMUL_BDESC);
  const Tensor c = TensorAt(operation, CUDNN_ATTR_OPERATION_MATMUL_CDESC);
  Require(a.dims[2] == c.dims[2] && a.dims[3] == b.dims[2] && b.dims[3] == c.dims[3],
          "cuDNN: a matmul's shapes do not match");
  for (const Tensor& operand : {a, b})
    RequireDivides({operand.dims[0], operand.dims[1], 1, 1, 1}, c.dims);
  const auto compute = [=](const Values& values, std::vector<double>& out) {
    const std::vector<double>&left = values.at(a.id), &right = values.at(b.id);
    ForEach(c.dims, [&](const Point& at) {
      const int64_t row =
          a.Offset({at[0], at[1], at[2], 0}, {c.dims[0], c.dims[1], a.dims[2], a.dims[3], 1});
      const int64_t column =
          b.Offset({at[0], at[1], 0, at[3]}, {c.dims[0], c.dims[1], b.dims[2], b.dims[3], 1});
      double sum = 0;
      for (int64_t k = 0; k < a.dims[3]; ++k) {
        sum += left[row + k * a.strides[3]] * right[column + k * b.strides[2]];
      }
      out[c.Offset(at)] = sum;
    });
  };
  return {{a, b}, c, compute};
}

double Apply(int64_t mode, double x, double b, double t) {
  switch (mode) {
    case CUDNN_POINTWISE_IDENTITY: return x;
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_EXP: return std::exp(x);
    case CUDNN_POINTWISE_LOG: return std::log(x);
    case CUDNN_POINTWISE_CMP_GE: return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    default: Fail("cuDNN: pointwise mode ", mode, " is not simulated");
  }
}

Operation Pointwise(const Descriptor& operation) {
  const Descriptor& settings = operation.Child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  const int64_t mode = settings.Integer(CUDNN_ATTR_POINTWISE_MODE);
  const int64_t axis =
      mode == CUDNN_POINTWISE_GEN_INDEX ? settings.Integer(CUDNN_ATTR_POINTWISE_AXIS) : -1;
  Require(operation.Real(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1) == 1 &&
              operation.Real(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1) == 1,
          "cuDNN: scaled pointwise operands are not simulated");
  const Tensor y = TensorAt(operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  std::vector<Tensor> inputs;
  for (const Name name :
       {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
        CUDNN_ATTR_OPERATION_POINTWISE_TDESC}) {
    if (operation.Has(name))
      RequireDivides(inputs.emplace_back(TensorAt(operation, name)).dims, y.dims);
  }
  const auto compute = [=](const Values& values, std::vector<double>& out) {
    ForEach(y.dims, [&](const Point& at) {
      std::array<double, 3> x{};
      for (size_t i = 0; i < inputs.size(); ++i) {
        x[i] = values.at(inputs[i].id)[inputs[i].Offset(at, y.dims)];
      }
      out[y.Offset(at)] =
          axis >= 0 ? static_cast<double>(at.at(axis)) : Apply(mode, x[0], x[1], x[2]);
    });
  };
  return {inputs, y, compute};
}

Operation Reduction(const Descriptor& operation) {
  const int64_t mode =
      operation.Child(CUDNN_ATTR_OPERATION_REDUCTION_DESC).Integer(CUDNN_ATTR_REDUCTION_OPERATOR);
  const bool adds = mode == CUDNN_REDUCE_TENSOR_ADD;
  Require(adds || mode == CUDNN_REDUCE_TENSOR_MAX, "cuDNN: reduction ", mode, " is not simulated");
  const Tensor x = TensorAt(operation, CUDNN_ATTR_OPERATION_REDUCTION_XDESC);
  const Tensor y = TensorAt(operation, CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
  RequireDivides(y.dims, x.dims);
  const auto compute = [=](const Values& values, std::vector<double>& out) {
    if (!adds) std::ranges::fill(out, -INFINITY);
    const std::vector<double>& in = values.at(x.id);
    ForEach(x.dims, [&](const Point& at) {
      double& total = out[y.Offset(at, x.dims)];
      total = adds ? total + in[x.Offset(at)] : std::fmax(total, in[x.Offset(at)]);
    });
  };
  return {{x}, y, compute};
}

// A view: the same memory under other sizes and strides.
Operation Reshape(const Descriptor& operation) {
  const Tensor x = TensorAt(operation, CUDNN_ATTR_OPERATION_RESHAPE_XDESC);
  const Tensor y = TensorAt(operation, CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
  Require(x.span() == y.span(), "cuDNN: a reshape changes the extent");
  return {{x}, y, [=](const Values& values, std::vector<double>& out) { out = values.at(x.id); }};
}

Operation OperationOf(const Descriptor& operation, bool tf32) {
#define NAMES(kind, x, w, y, result)                     \
  ConvolutionNames {                                     \
    CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_CONV_DESC, \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_ALPHA, \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_BETA,  \
        {CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##x,  \
         CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##w,  \
         CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##y}, \
        result                                           \
  }
  switch (operation.type) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return Convolution(operation, NAMES(FORWARD, X, W, Y, 2), tf32);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return Convolution(operation, NAMES(BWD_DATA, DX, W, DY, 0), tf32);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      return Convolution(operation, NAMES(BWD_FILTER, X, DW, DY, 1), tf32);
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: return Matmul(operation);
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: return Pointwise(operation);
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: return Reduction(operation);
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: return Reshape(operation);
    default: Fail("cuDNN: operation ", operation.type, " is not simulated");
  }
#undef NAMES
}

struct Program {
  std::vector<Operation> operations;
  std::vector<std::pair<Tensor, void*>> inputs, outputs;  // In device memory.
  Values constants;
};

void Interpret(const Program& program) {
  Values values = program.constants;
  for (const auto& input : program.inputs) {
    const Tensor& tensor = input.first;
    std::vector<double>& own = values[tensor.id];
    own.assign(tensor.span(), NAN);
    ForEach(tensor.dims, [&](const Point& at) {
      own[tensor.Offset(at)] = Load(tensor.type, input.second, tensor.Offset(at));
    });
  }
  // A graph may list its operations in any order.
  const auto is_known = [&](const Tensor& tensor) { return values.contains(tensor.id); };
  for (size_t done = 0; done < program.operations.size(); ++done) {
    const auto next = std::ranges::find_if(program.operations, [&](const Operation& operation) {
      return !is_known(operation.output) && std::ranges::all_of(operation.inputs, is_known);
    });
    Require(next != program.operations.end(), "cuDNN: a tensor has no producer, or two");
    std::vector<double> out(next->output.span());
    next->compute(values, out);
    for (double& x : out) x = RoundTo(next->output.type, x);
    values[next->output.id] = std::move(out);
  }
  for (const auto& output : program.outputs) {
    const Tensor& tensor = output.first;
    const std::vector<double>& own = values.at(tensor.id);
    ForEach(tensor.dims, [&](const Point& at) {
      Store(tensor.type, output.second, tensor.Offset(at), own[tensor.Offset(at)]);
    });
  }
}

}  // namespace

LibraryWork WorkOf(const Descriptor& graph, const std::map<int64_t, void*>& addresses, bool tf32) {
  Program program;
  std::map<int64_t, Tensor> tensors;
  std::set<int64_t> written;
  for (const auto& descriptor : graph.At(CUDNN_ATTR_OPERATIONGRAPH_OPS).descriptors) {
    const Operation& operation = program.operations.emplace_back(OperationOf(*descriptor, tf32));
    for (const Tensor& input : operation.inputs) tensors.emplace(input.id, input);
    tensors.emplace(operation.output.id, operation.output);
    written.insert(operation.output.id);
  }
  std::erase_if(tensors, [](const auto& entry) { return entry.second.is_virtual; });
  LibraryWork work = {"cudnnBackendExecute", &Counters::cudnn_calls};
  Require(addresses.size() == tensors.size(), work.call, ": ", addresses.size(), " addresses for ",
          tensors.size(), " tensors");
  for (const auto& [id, tensor] : tensors) {
    Require(addresses.contains(id), work.call, ": tensor ", id, " has no address");
    void* const address = addresses.at(id);
    Require(reinterpret_cast<int64_t>(address) % tensor.alignment == 0, work.call, ": tensor ", id,
            " is less aligned than its descriptor says");
    if (tensor.by_value) {
      program.constants[id] = {Load(tensor.type, address, 0)};
      continue;
    }
    (written.contains(id) ? program.outputs : program.inputs).emplace_back(tensor, address);
    // A strided result may lie between the elements of another tensor.
    const Point& dims = tensor.dims;
    const bool dense = tensor.span() == dims[0] * dims[1] * dims[2] * dims[3];
    work.ranges.push_back(
        {"a tensor", address, tensor.span() * SizeOf(tensor.type), written.contains(id) && dense});
  }
  work.run = [program = std::move(program)] { Interpret(program); };
  return work;
}

}  // namespace lull::simulator
