#pragma once

#include <vector>

#include "backends/cuda/codegen/recipes.hpp"

// Steps speak of real numbers, and kernels load and store the codes of quantised tensors. These put the conversions
// into the formulas. A code that is about to be stored need not be rounded: the store does that.
namespace saccade::backends::cuda {

/// The step with codes for what it reads and writes.
graph::MapStep in_codes(const CodegenContext& context, graph::MapStep step);

/// A graph::Formula of codes. Its loads from kFirstNumber on read `numbers`.
struct CodedFormula {
  static constexpr graph::ValueId kFirstNumber = 64;

  graph::Expr body;
  /// For each destination, what it gets of the body's result, which is load 0.
  std::vector<graph::Expr> stored;
  std::vector<float> numbers;
  /// What the body expects its element to have been multiplied by.
  float element_factor = 1;
};

CodedFormula coded_epilogue(const graph::GemmStep& step);
/// For a formula whose result is neither stored nor quantised.
CodedFormula coded_prologue(const graph::Formula& formula);

/// The body of a formula whose element counts in steps of `element`, as a code of `result`, with its numbers in place.
graph::Expr in_codes(const graph::Expr& body, const std::optional<graph::Quantisation>& element,
                     const std::optional<graph::Quantisation>& result);

/// A rounding from graph::quantised(), in plain arithmetic but for a rounding to Float8 with a scale of 1.
graph::Expr spelled_out(const graph::Expr& rounding);

}  // namespace saccade::backends::cuda
