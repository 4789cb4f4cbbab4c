#pragma once

#include <saccade_onnx.pb.h>

#include <filesystem>
#include <optional>
#include <vector>

#include "graph/onnx/node.hpp"

namespace saccade::graph::onnx {

/// Empty for the element types that we lack: strings, complex numbers and those narrower than 16 bits but the bytes.
std::optional<DType> dtype_of(std::int64_t onnx_type);
int onnx_type_of(DType dtype);
std::string type_name(std::int64_t onnx_type);

/// A FLOAT8E4M3FN tensor, which has no dtype, as the Float16s that are equal to it.
Tensor read_float8(const proto::TensorProto& tensor);

/// Checks the tensors and takes their data out of them, or out of the files beside `model_path` that they name.
/// Those that have no dtype stay in their messages.
Weights extract_weights(const std::vector<proto::TensorProto*>& tensors,
                        const std::optional<std::filesystem::path>& model_path);

}  // namespace saccade::graph::onnx
