#include "backends/cuda/codegen/epilogue.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "graph/analysis/values.hpp"

namespace saccade::backends::cuda {
namespace {

static_assert(kernels::kMostOperands == graph::kMostEpilogueOperands &&
              kernels::kMostDestinations == graph::kMostDestinations);

constexpr std::string_view kRowParameters = "const EpilogueArguments& arguments, const Row& row";

bool has_dense_octets(const graph::View& view) { return view.has_aligned_runs(3) && view.strides[3] == 1; }

const char* access_to(const graph::View& view) {
  if (!has_dense_octets(view)) return "Access::Scatter";
  return view.shape[3] % graph::kOctet == 0 || view.padded_axis == 3 ? "Access::Whole" : "Access::Ragged";
}

/// Whether write_planes() is worth its shuffles: a small layer waits for them, and not for its stores.
bool stores_planes(const graph::GemmStep& step, const gpu::DeviceFacts& facts) {
  constexpr std::int64_t kLeastResultsForEach = 128 * 64;
  if (step.destinations.size() != 1 || element_count(step.shape) < kLeastResultsForEach * facts.multiprocessors)
    return false;
  const graph::View& view = step.destinations[0];
  return view.dtype == step.dtype && size_of(view.dtype) == 2 && view.strides[2] == 1 && !has_dense_octets(view);
}

/// Statements that set each of `result` to `body`.
std::string loop_source(const graph::Expr& body, std::string_view result, bool is_coarse) {
  FormulaWriter writer(is_coarse, "values[i]", "operand{}.get(i)");
  writer.line(fmt::format("{}[i] = {};", result, writer.name_of(body)));
  return fmt::format("#pragma unroll\n    for (int i = 0; i < kWidth; ++i) {{\n{}    }}\n", writer.text());
}

/// The members that read a formula's operands.
std::string operands_source(const std::vector<graph::View>& operands) {
  std::string members;
  std::string reads;
  std::string prefetches;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const graph::View& view = operands[i];
    members += fmt::format("  Pack<{}, kWidth> operand{};\n", type_name(view), i);
    reads += fmt::format(
        "    operand{0} = read_channels<{1}, kWidth, {2}>(arguments.operands[{0}], row.offsets[{0}], ahead, "
        "row.channels_left);\n",
        i, type_name(view), access_to(view));
    if (!has_dense_octets(view) || view.strides[2] == 0) continue;
    prefetches += fmt::format(
        "    prefetch_row<{1}, kWidth, Columns>(arguments.operands[{0}], row.offsets[{0}], row.channels_left);\n", i,
        type_name(view));
  }
  return fmt::format(
      "{1}  template <int Columns>\n  SACCADE_DEVICE static void prefetch({0}) {{\n{2}  }}\n"
      "  SACCADE_DEVICE void fetch({0}, int ahead) {{\n{3}  }}\n",
      kRowParameters, members, prefetches, reads);
}

/// `facts` are further members, with kWidth among them.
std::string formula_source(const CodegenContext& context, std::string_view name, const graph::Formula& formula,
                           const CodedFormula& coded, const std::vector<graph::View>& destinations, DType result,
                           std::string_view facts) {
  std::string writes;
  bool is_coarse = jumps_in(formula.body).empty();
  bool stores_fp16 = result == DType::Float16;
  for (std::size_t i = 0; i < destinations.size(); ++i) {
    const graph::View& view = destinations[i];
    std::string values = "values";
    if (coded.stored[i]->op != graph::Op::Load) {
      values = fmt::format("converted{}", i);
      writes += fmt::format("    float {}[kWidth];\n{}", values, loop_source(coded.stored[i], values, false));
    }
    writes += fmt::format(
        "    write_channels<{}, {}>(arguments.destinations[{}], row.offsets[{}], ahead, row.channels_left, {});\n",
        type_name(view), access_to(view), i, formula.operands.size() + i, values);
    is_coarse = is_coarse && context.is_coarse(view);
    stores_fp16 = stores_fp16 || view.dtype == DType::Float16;
  }
  return fmt::format(
      "struct {0} {{\n  using Row = RowOf<{2}, {3}, {4}>;\n  static constexpr bool kStoresFp16 = {5};\n{6}{7}"
      "  SACCADE_DEVICE void apply(const EpilogueArguments& arguments, float (&values)[kWidth]) const {{\n{8}  }}\n"
      "  SACCADE_DEVICE static void store({1}, int ahead, const float (&values)[kWidth]) {{\n{9}  }}\n"
      "  SACCADE_DEVICE void finish({1}, int ahead, float (&values)[kWidth]) const {{\n"
      "    apply(arguments, values);\n    store(arguments, row, ahead, values);\n  }}\n}};\n",
      name, kRowParameters, formula.operands.size(), destinations.size(), formula.enlarged, stores_fp16, facts,
      operands_source(formula.operands), loop_source(coded.body, "values", is_coarse), writes);
}

}  // namespace

std::string FormulaWriter::print_special(const graph::Expr& x) {
  if (x->value >= CodedFormula::kFirstNumber)
    return fmt::format("arguments.numbers[{}]", x->value - CodedFormula::kFirstNumber);
  return x->value == 0 ? element_ : fmt::format(fmt::runtime(operand_), x->value - 1);
}

std::string prologue_source(const CodegenContext& context, std::string_view name, const graph::Formula& formula,
                            DType kept) {
  return formula_source(context, name, formula, coded_prologue(formula), {}, kept,
                        "  static constexpr int kWidth = 8;\n");
}

std::string epilogue_source(const CodegenContext& context, std::string_view name, const graph::GemmStep& step,
                            int width) {
  const std::string facts = fmt::format(
      "  using Result = {};\n  static constexpr int kWidth = {};\n"
      "  static constexpr bool kScalesSums = {}, kStartsFromTable = {}, kStoresPlanes = {};\n",
      type_name(step.dtype, step.quantisation), width, step.input.quantisation.has_value(), needs_start_table(step),
      stores_planes(step, context.target.facts));
  return formula_source(context, name, step.epilogue, coded_epilogue(step), step.destinations, step.dtype, facts);
}

int octet_registers(const std::vector<graph::View>& operands) {
  int registers = 0;
  for (const graph::View& view : operands) registers += static_cast<int>(graph::kOctet * size_of(view.dtype) / 4);
  return registers;
}

}  // namespace saccade::backends::cuda
