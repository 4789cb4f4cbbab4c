// Quantised models. What has one fixed scale becomes a float of a quantised type, which tensor cores can take. The rest
// is formulas, and the integer operators then sum in integers, so that they are exact.
#include <saccade_onnx.pb.h>

#include <cmath>

#include "core/numeric.hpp"
#include "graph/onnx/forms.hpp"
#include "graph/onnx/operators.hpp"
#include "graph/onnx/sliding_window.hpp"

namespace saccade::graph::onnx {
namespace {

/// Reads a scale or a zero point for a position in a tensor. There is one for all of it, for each index along an axis,
/// or for each block along an axis. Without `axis`, it broadcasts. One that is left out is 0.
Body parameter_reader(Node& node, int index, const Operand& x, std::optional<std::int64_t> axis,
                      std::int64_t block = 0) {
  if (!node.has_input(index)) return [](const Indices&) { return Expr(0); };
  const Operand parameter = node.input(index);
  if (parameter.count() == 1) return [value = node.scalar_input(index)](const Indices&) { return value; };
  if (!axis || (block == 0 && parameter.rank() > 1)) {
    check_broadcasts(parameter, x.sizes());
    return [=](const Indices& at) { return parameter.broadcast(at); };
  }
  const int along = checked_axis(*axis, x.rank());
  const std::string role = fmt::format("input {}", index);
  if (block == 0) {
    check_shape(parameter, {x.shape[along]}, role);
    return [=](const Indices& at) { return parameter({at[along]}); };
  }
  check_shape(parameter, replaced(x.shape, along, ceil_div(x.shape[along], block)), role);
  return [=](const Indices& at) { return parameter(replaced(at, along, floor_div(at[along], block))); };
}

DType checked_integer_dtype(DType dtype) {
  if (scalar_of(dtype) != Scalar::Int) fail("it cannot quantise to {}", name_of(dtype));
  return dtype;
}

/// No dtype says Float8, so such codes are the Float16s that are equal to them.
constexpr DType kFloat8Codes = DType::Float16;

/// The type that codes of `dtype` stand for, if they have 8 bits and one fixed scale and zero point. Those are the
/// inputs from `index` on.
std::optional<Quantisation> fixed_quantisation(Node& node, int index, DType dtype) {
  const auto number = [&](int input) {
    return node.input(input).count() == 1 ? convert(node.scalar_input(input), Scalar::Float) : Expr();
  };
  const Expr scale = number(index);
  const Expr zero = node.has_input(index + 1) ? number(index + 1) : 0.0F;
  if (!scale || !zero || scale->op != Op::Literal || zero->op != Op::Literal) return std::nullopt;
  if (!std::isnormal(scale->real) || !std::isnormal(1 / scale->real) || scale->real < 0) return std::nullopt;
  if (dtype == kFloat8Codes && zero->real == 0) return Quantisation{Quantisation::Code::Float8, scale->real};
  const bool has_own_zero = !node.has_input(index + 1) || node.input(index + 1).dtype == dtype;
  if ((dtype != DType::Int8 && dtype != DType::UInt8) || !has_own_zero) return std::nullopt;
  return Quantisation::of_integers(dtype, scale->real, static_cast<int>(zero->real));
}

Expr code_of(const Expr& steps, DType dtype, const Expr& zero) {
  return dtype == kFloat8Codes ? quantised(steps, {Quantisation::Code::Float8, 1}) : round_into(steps, dtype, zero);
}

/// The codes of x, by the scale and the zero point that are the inputs from `index` on. With a fixed quantisation they
/// are those of a float of that type, which dequantised() finds again.
Operand codes_of(Node& node, Operand x, int index, DType dtype, std::int64_t axis, std::int64_t block = 0) {
  node.input(index);
  const Body scale = parameter_reader(node, index, x, axis, block);
  const Body zero = parameter_reader(node, index + 1, x, axis, block);
  if (const std::optional<Quantisation> type = fixed_quantisation(node, index, dtype); type && is_float(x.dtype)) {
    x = map_elements(x, x.dtype, [&](const Expr& y) { return quantised(y, *type); });
  }
  return node.builder().compute_sized(dtype, x.sizes(),
                                      [&](const Indices& at) { return code_of(x(at) / scale(at), dtype, zero(at)); });
}

/// The real numbers of the input `index`, whose scale and zero point follow it.
Operand dequantised(Node& node, int index, DType dtype, std::int64_t axis, std::int64_t block = 0) {
  Builder& builder = node.builder();
  const Operand x = node.input(index);
  node.input(index + 1);
  const Body scale = parameter_reader(node, index + 1, x, axis, block);
  const Body zero = parameter_reader(node, index + 2, x, axis, block);
  const std::optional<Quantisation> type = fixed_quantisation(node, index + 1, x.dtype);
  const Expr formula = builder.formula_of(x);
  const std::vector<Expr> loads = type && formula ? loads_in(formula) : std::vector<Expr>();
  if (loads.size() == 1) {
    const Operand source = builder.operand(loads[0]->value);
    const Expr rounding = builder.formula_of(source);
    const Indices at = axis_variables(x.shape);
    if (rounding && quantisation_of(rounding) == type && source.shape == x.shape &&
        formula == cast(code_of(source(at) / scale(at), x.dtype, zero(at)), x.dtype)) {
      return map_elements(source, dtype, std::identity());
    }
  }
  return builder.compute_sized(dtype, x.sizes(), [&](const Indices& at) {
    const Expr real = (x(at) - zero(at)) * scale(at);
    return type && !builder.ignores_data(x) ? quantised(real, *type) : real;
  });
}

std::int64_t block_size_of(Node& node) { return checked_size(node.integer("block_size", 0), "block_size", 0); }

DType code_dtype_of(Node& node) {
  const bool says_float8 = node.integer("output_dtype", 0) == proto::TensorProto::FLOAT8E4M3FN;
  const DType said =
      says_float8 ? kFloat8Codes : node.dtype("output_dtype", node.has_input(2) ? node.input(2).dtype : DType::UInt8);
  if (node.has_input(2) && node.input(2).dtype != said) fail("its output_dtype is not that of its zero point");
  const bool saturates = node.flag("saturate", true);
  if (said != kFloat8Codes) return checked_integer_dtype(said);
  if (!saturates) fail("it turns large numbers into NaN (saturate=0), which is not supported");
  return said;
}

Operand lower_quantize_linear(Node& node) {
  const Operand x = node.input(0);
  const DType dtype = code_dtype_of(node);
  const std::int64_t axis = node.integer("axis", 1);
  const DType precision = node.dtype("precision", DType::Float32);
  if (precision != DType::Float16 && precision != DType::BFloat16)
    return codes_of(node, x, 1, dtype, axis, block_size_of(node));

  const auto rounded = [&](const Expr& y) {
    return apply(precision == DType::Float16 ? Op::RoundToFloat16 : Op::RoundToBFloat16, {y});
  };
  node.input(1);
  const Body scale = parameter_reader(node, 1, x, axis, block_size_of(node));
  const Body zero = parameter_reader(node, 2, x, axis, block_size_of(node));
  return node.builder().compute_sized(dtype, x.sizes(), [&](const Indices& at) {
    return code_of(rounded(rounded(x(at)) / rounded(scale(at))), dtype, zero(at));
  });
}

Operand lower_dequantize_linear(Node& node) {
  return dequantised(node, 0, node.dtype("output_dtype", node.input(1).dtype), node.integer("axis", 1),
                     block_size_of(node));
}

Operand lower_dynamic_quantize_linear(Node& node) {
  Builder& builder = node.builder();
  const Operand x = node.input(0);
  // Columns first, which are many reductions side by side in place of one long one.
  const auto extreme = [&](Op op) {
    const Operand columns = reduce_axes(op, DType::Float32, x, axis_range(0, std::max(x.rank() - 1, 0)), false, x);
    return reduce_axes(op, DType::Float32, columns, axis_range(0, columns.rank()), false, columns)({});
  };
  const Expr low = minimum(extreme(Op::ReduceMin), 0);
  const Expr high = maximum(extreme(Op::ReduceMax), 0);
  const Operand scale = builder.compute(
      DType::Float32, {}, [&](const Indices&) { return select(equal(high, low), 1, (high - low) / 255); });
  const Operand zero =
      builder.compute(DType::UInt8, {}, [&](const Indices&) { return round_into(-low / scale({}), DType::UInt8); });
  node.set_output(1, scale);
  node.set_output(2, zero);
  return map_elements(x, DType::UInt8,
                      [&](const Expr& y) { return round_into(y / scale({}), DType::UInt8, zero({})); });
}

/// An input less its zero point.
Operand centred_input(Node& node, int index, int zero_index, std::optional<std::int64_t> axis) {
  const Operand x = node.input(index);
  const Body zero = parameter_reader(node, zero_index, x, axis);
  return node.builder().compute_sized(DType::Int32, x.sizes(), [&](const Indices& at) { return x(at) - zero(at); });
}

/// Takes the sums of a QLinear operator to its output's scale. The axes are those that its two factors' scales run
/// along.
Operand requantize(Node& node, const Operand& sums, std::int64_t first_axis, std::int64_t second_axis) {
  const DType dtype = checked_integer_dtype(node.input(7).dtype);
  for (const int required : {1, 4}) node.input(required);
  const Body first = parameter_reader(node, 1, sums, first_axis);
  const Body second = parameter_reader(node, 4, sums, second_axis);
  return node.builder().compute_sized(dtype, sums.sizes(), [&](const Indices& at) {
    return round_into(sums(at) * (first(at) * second(at) / node.scalar_input(6)), dtype, node.scalar_input(7));
  });
}

Operand lower_conv_integer(Node& node) {
  return convolve(node, centred_input(node, 0, 2, std::nullopt), centred_input(node, 1, 3, 0));
}

/// Whether a QLinear operator's input has a fixed quantisation, and its weights are fixed too.
bool suits_tensor_cores(Node& node) {
  return fixed_quantisation(node, 1, node.input(0).dtype) && std::ranges::all_of(std::array{3, 4, 5}, [&](int index) {
           return node.builder().ignores_data(node.input(index));
         });
}

/// Adds the input `index` along `axis`. It counts in the product of two scales.
Operand with_integer_bias(Node& node, const Operand& sums, int index, int axis, int first_scale, int second_scale) {
  if (!node.has_input(index)) return sums;
  const Body bias = parameter_reader(node, index, sums, axis);
  const Body scale = parameter_reader(node, second_scale, sums, axis);
  return node.builder().compute_sized(sums.dtype, sums.sizes(), [&](const Indices& at) {
    return sums(at) + bias(at) * (scale(at) * node.scalar_input(first_scale));
  });
}

Operand lower_qlinear_conv(Node& node) {
  if (suits_tensor_cores(node)) {
    const Operand sums =
        convolve(node, dequantised(node, 0, DType::Float32, 1), dequantised(node, 3, DType::Float32, 0));
    return codes_of(node, with_integer_bias(node, sums, 8, 1, 1, 4), 6, checked_integer_dtype(node.input(7).dtype), 1);
  }
  const Operand sums = convolve(node, centred_input(node, 0, 2, std::nullopt), centred_input(node, 3, 5, 0));
  return requantize(node, add_channel_bias(node, 8, sums), 0, 1);
}

Operand lower_matmul_integer(Node& node) {
  return multiply_matrices(centred_input(node, 0, 2, -2), centred_input(node, 1, 3, -1));
}

Operand lower_qlinear_matmul(Node& node) {
  if (suits_tensor_cores(node)) {
    const Operand sums =
        multiply_matrices(dequantised(node, 0, DType::Float32, -1), dequantised(node, 3, DType::Float32, -1));
    return codes_of(node, sums, 6, checked_integer_dtype(node.input(7).dtype), -1);
  }
  return requantize(node, multiply_matrices(centred_input(node, 0, 2, -2), centred_input(node, 3, 5, -1)), -2, -1);
}

// ONNX Runtime's own operators, which its tools put between QLinearConvs. Each is a float operator between roundings.

/// The codes of a result, whose scale is the input `index`. Without a zero point they have the type of the input
/// `like`.
Operand result_codes(Node& node, const Operand& real, int index, int like = 0) {
  return codes_of(node, real, index,
                  checked_integer_dtype(node.input(node.has_input(index + 1) ? index + 1 : like).dtype), 1);
}

/// Each operand has its scale and zero point after it, and then come the result's.
Operand lower_between_roundings(Node& node, const std::string& type, int operands) {
  if (node.flag("channels_last")) fail("channels_last is not supported");
  std::vector<Operand> inputs;
  for (int i = 0; i < operands; ++i) inputs.push_back(dequantised(node, 3 * i, DType::Float32, 1));
  return result_codes(node, node.lower_as(type, inputs), 3 * operands);
}

Operand lower_qlinear_concat(Node& node) {
  std::vector<Operand> parts;
  for (int index = 2; index < node.input_count(); index += 3)
    parts.push_back(dequantised(node, index, DType::Float32, 1));
  return result_codes(node, node.lower_as("Concat", parts), 0, 2);
}

Operand lower_qlinear_softmax(Node& node) {
  if ((node.integer("opset") < 13) != (node.opset() < 13)) fail("its opset is not that of the model");
  return lower_between_roundings(node, "Softmax", 1);
}

Operand lower_qgemm(Node& node) {
  Operand a = dequantised(node, 0, DType::Float32, 1);
  Operand b = dequantised(node, 3, DType::Float32, node.flag("transB") ? 0 : 1);
  if (a.rank() != 2 || b.rank() != 2) fail("its inputs must be matrices");
  if (node.flag("transA")) a = swap_axes(a, 0, 1);
  if (node.flag("transB")) b = swap_axes(b, 0, 1);
  const Operand sums = with_integer_bias(node, multiply_matrices(a, b), 6, 1, 1, 4);
  const Operand real = map_elements(sums, DType::Float32, [&](const Expr& x) { return x * node.real("alpha", 1); });
  return node.has_input(7) ? result_codes(node, real, 7) : real;
}

}  // namespace

OperatorTable quantization_operators() {
  return {
      {"ConvInteger", lower_conv_integer},
      {"DequantizeLinear", lower_dequantize_linear},
      {"DynamicQuantizeLinear", lower_dynamic_quantize_linear},
      {"MatMulInteger", lower_matmul_integer},
      {"QLinearConv", lower_qlinear_conv},
      {"QLinearMatMul", lower_qlinear_matmul},
      {"QuantizeLinear", lower_quantize_linear},
      {"com.microsoft.QGemm", lower_qgemm},
      {"com.microsoft.QLinearAdd", [](Node& node) { return lower_between_roundings(node, "Add", 2); }},
      {"com.microsoft.QLinearAveragePool", [](Node& node) { return lower_between_roundings(node, "AveragePool", 1); }},
      {"com.microsoft.QLinearConcat", lower_qlinear_concat},
      {"com.microsoft.QLinearGlobalAveragePool",
       [](Node& node) { return lower_between_roundings(node, "GlobalAveragePool", 1); }},
      {"com.microsoft.QLinearLeakyRelu", [](Node& node) { return lower_between_roundings(node, "LeakyRelu", 1); }},
      {"com.microsoft.QLinearMul", [](Node& node) { return lower_between_roundings(node, "Mul", 2); }},
      {"com.microsoft.QLinearSigmoid", [](Node& node) { return lower_between_roundings(node, "Sigmoid", 1); }},
      {"com.microsoft.QLinearSoftmax", lower_qlinear_softmax},
  };
}

}  // namespace saccade::graph::onnx
