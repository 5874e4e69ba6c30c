// What the stand-in for cuDNN remembers of a descriptor that it passed on.
#pragma once

#include <cudnn.h>

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "tests/cuda/simulator/rules.h"

namespace lull::simulator {

struct Descriptor {
  using Name = cudnnBackendAttributeName_t;
  struct Attribute {
    std::vector<int64_t> integers;  // Also enumerators, booleans and addresses.
    double real = 0;
    std::vector<std::shared_ptr<const Descriptor>> descriptors;
  };

  cudnnBackendDescriptorType_t type;
  std::map<Name, Attribute> attributes;
  bool finalized = false;
  // Of a plan.
  int device = -1;
  int64_t workspace_bytes = 0;
  bool uses_tensor_cores = false, is_lossy = false;

  bool Has(Name name) const { return attributes.contains(name); }
  const Attribute& At(Name name) const {
    Require(Has(name), "cuDNN: a descriptor lacks attribute ", name);
    return attributes.at(name);
  }
  const Descriptor& Child(Name name) const { return *At(name).descriptors.at(0); }
  int64_t Integer(Name name) const { return At(name).integers.at(0); }
  bool Flag(Name name) const { return Has(name) && Integer(name) != 0; }
  double Real(Name name, double otherwise) const { return Has(name) ? At(name).real : otherwise; }
};

}  // namespace lull::simulator
