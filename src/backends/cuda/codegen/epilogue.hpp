#pragma once

#include <algorithm>

#include "backends/cuda/codegen/code_writer.hpp"
#include "backends/cuda/codegen/codes.hpp"
#include "backends/cuda/codegen/gemm_weights.hpp"

// The element-wise formulas that hand-written kernels apply. See TileEpilogue in kernels/gemm.cuh.
namespace saccade::backends::cuda {

/// Writes a graph::Formula. `operand` is a pattern for the text of operand number {}.
class FormulaWriter final : public CodeWriter {
 public:
  FormulaWriter(bool is_coarse, std::string element, std::string operand)
      : CodeWriter(is_coarse), element_(std::move(element)), operand_(std::move(operand)) {}

 private:
  std::string print_special(const graph::Expr& x) override;

  std::string element_;
  std::string operand_;
};

/// A struct `name` that maps `width` channels at a time, and stores them.
std::string epilogue_source(const CodegenContext& context, std::string_view name, const graph::GemmStep& step,
                            int width);
/// One that maps octets, which the kernel keeps as `kept`.
std::string prologue_source(const CodegenContext& context, std::string_view name, const graph::Formula& formula,
                            DType kept);

/// The registers that one octet of each of the operands takes.
int octet_registers(const std::vector<graph::View>& operands);

/// Fills in what prologues and epilogues both have of a field of a call's arguments.
template <typename Arguments>
void describe_formula(CallMaker<Arguments>& maker, kernels::EpilogueArguments& field, const CodegenContext& context,
                      std::int64_t columns, const std::vector<graph::View>& operands, const CodedFormula& coded) {
  field.columns = static_cast<int>(columns);
  std::ranges::copy(coded.numbers, field.numbers);
  maker.point(&field.overflow, {Address::Space::Overflow});
  for (std::size_t i = 0; i < operands.size(); ++i) set_strided(maker, field.operands[i], context, operands[i]);
}

template <typename Arguments>
void describe_epilogue(CallMaker<Arguments>& maker, kernels::EpilogueArguments& field, const CodegenContext& context,
                       const graph::GemmStep& step, int width) {
  const CodedFormula coded = coded_epilogue(step);
  describe_formula(maker, field, context, step.shape[3], step.epilogue.operands, coded);
  for (std::size_t i = 0; i < step.destinations.size(); ++i) {
    set_strided(maker, field.destinations[i], context, step.destinations[i]);
  }
  maker.point(&field.bias, add_bias(context, step, width, coded.element_factor));
  if (!needs_start_table(step)) return;
  const auto [table, rows] = add_start_table(context, step);
  field.starts = table;
  maker.point(&field.starts.rows, rows);
}

}  // namespace saccade::backends::cuda
