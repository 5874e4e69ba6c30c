// The numbers of the fields in onnx.proto that lull reads or writes.
#pragma once

namespace lull::onnx::detail::field {

namespace model {
inline constexpr int kIrVersion = 1, kProducer = 2, kGraph = 7, kOpset = 8, kFunction = 25;
}
namespace opset {
inline constexpr int kDomain = 1, kVersion = 2;
}
namespace function {
inline constexpr int kName = 1, kInput = 4, kOutput = 5, kNode = 7, kOpset = 9, kDomain = 10,
                     kDefault = 11, kOverload = 13;
}
namespace graph {
inline constexpr int kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12,
                     kSparseInitializer = 15;
}
namespace node {
inline constexpr int kInput = 1, kOutput = 2, kName = 3, kOp = 4, kAttribute = 5, kDomain = 7,
                     kOverload = 8;
}
namespace attribute {
inline constexpr int kName = 1, kFloat = 2, kInteger = 3, kText = 4, kTensor = 5, kGraph = 6,
                     kFloats = 7, kIntegers = 8, kTexts = 9, kKind = 20, kReference = 21;
}
namespace tensor {
inline constexpr int kDims = 1, kType = 2, kFloats = 4, kInt32s = 5, kInt64s = 7, kName = 8,
                     kRaw = 9, kDoubles = 10, kExternal = 13, kLocation = 14;
}
namespace entry {
inline constexpr int kKey = 1, kValue = 2;
}
// ValueInfoProto, and the messages within it.
namespace port {
inline constexpr int kName = 1, kType = 2, kTensorType = 1, kElementType = 1, kShape = 2, kDim = 1,
                     kDimValue = 1, kDimName = 2;
}

// The values of an attribute's kKind.
enum Kind : int {  // NOLINT(performance-enum-size)
  kUnstated = 0,
  kFloat,
  kInteger,
  kText,
  kTensor,
  kGraph,
  kFloats,
  kIntegers,
  kTexts
};

}  // namespace lull::onnx::detail::field
