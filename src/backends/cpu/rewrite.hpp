#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "backends/cpu/node_formulas.hpp"
#include "backends/cpu/quantised.hpp"

namespace saccade::backends::cpu {

/// A node of this type stands for the FormulaNode whose number is in its attribute of this name.
constexpr const char* kFormulaType = "SaccadeFormula";
constexpr const char* kFormulaNumber = "number";

/// OpenVINO holds all integers in 32 bits with a sign.
constexpr bool exceeds_int32(DType dtype) {
  return dtype == DType::Int64 || dtype == DType::UInt64 || dtype == DType::UInt32;
}

/// It would cut wider ones short. So between the model's inputs, FormulaNodes and the model's outputs
/// they go "in words": their bytes as int32, with one more axis for the words of each.
constexpr std::int64_t words_in(DType dtype) { return dtype == DType::UInt32 ? 1 : 2; }

struct FormulaNode {
  std::shared_ptr<const NodeFormulas> formulas;
  /// For each variable that comes in words, its true type.
  std::vector<std::optional<DType>> input_words;
  /// Empty where they are not known. Those that exceed int32 leave in words.
  std::vector<graph::TensorFacts> outputs;
};

/// An input or output of the rewritten model.
struct RewrittenPort {
  std::string name;
  bool in_words = false;
  /// Float64 is computed in float32, and passes as that, since OpenVINO's conversion makes infinities finite.
  bool is_narrowed = false;
  bool is_interleaved = false;  ///< See picture_inputs.hpp.
};

struct RewrittenModel {
  std::string bytes;  ///< An ONNX file.
  std::vector<FormulaNode> formula_nodes;
  std::vector<RewrittenPort> inputs;
  std::vector<RewrittenPort> outputs;
  QuantisedLayers quantised = QuantisedLayers::None;
};

/// Leaves OpenVINO only the forms that it computes rightly. The facts must hold for all inputs of these shapes, in
/// which a size that varies is -1. Tensors that the facts lack are taken for floats, unless they are among `integers`.
RewrittenModel rewrite_for_openvino(const graph::Model& model, const std::vector<Shape>& input_shapes,
                                    const graph::ModelFacts& facts, const std::set<std::string>& integers = {});

}  // namespace saccade::backends::cpu
