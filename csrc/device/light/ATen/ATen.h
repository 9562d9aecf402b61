// Stands in for PyTorch's header of this name, which declares every operator and would double the
// compile time. The c10d and autograd headers include it, but need only tensors.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
