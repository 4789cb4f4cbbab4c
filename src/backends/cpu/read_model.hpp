#pragma once

#include <memory>
#include <string>

#include "backends/cpu/rewrite.hpp"

namespace ov {
class Core;
class Model;
class PartialShape;
namespace element {
class Type;
}
}  // namespace ov

namespace saccade::backends::cpu {

/// Teaches OpenVINO the nodes that ONNX lacks: ours, and UpsamplePlugin.
void add_own_nodes(ov::Core& core);

std::shared_ptr<ov::Model> read_model(const ov::Core& core, const RewrittenModel& model);

/// The tensors of integers that depend on the data and that the rewriting took for floats, by OpenVINO's own inference.
std::set<std::string> unforeseen_integers(const ov::Model& model, const graph::ModelFacts& facts);

ov::PartialShape partial_shape_of(const graph::TensorFacts& facts);

/// Throws, naming the tensor, for a type that we lack.
DType dtype_of(const ov::element::Type& type, const std::string& tensor);

}  // namespace saccade::backends::cpu
