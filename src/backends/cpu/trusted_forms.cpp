#include "backends/cpu/trusted_forms.hpp"

#include <functional>
#include <map>

#include "backends/cpu/rewrite.hpp"
#include "core/error.hpp"
#include "core/numeric.hpp"
#include "core/plugin_nodes.hpp"
#include "graph/onnx/contents.hpp"
#include "graph/onnx/operators.hpp"

namespace saccade::backends::cpu {
namespace {

using Test = bool (*)(const NodeForm&);

bool always(const NodeForm& /*form*/) { return true; }

bool all_are(const Shape& numbers, std::int64_t value) {
  return std::ranges::count(numbers, value) == std::ssize(numbers);
}

/// Its arithmetic on integers goes through floats, saturates where ONNX wraps, and rounds quotients down.
bool on_floats(const NodeForm& form) { return !form.takes_integers(0) && !form.takes_integers(1); }
bool first_is_float(const NodeForm& form) { return !form.takes_integers(0); }
bool gives_floats(const NodeForm& form) { return !form.gives_integers(); }
bool on_known_floats(const NodeForm& form) { return form.input(0) != nullptr && on_floats(form); }
bool has_one_output(const NodeForm& form) { return first_is_float(form) && !form.has_output(1) && !form.has_output(2); }

bool knows_parameter(const NodeForm& form) {
  return !form.has_input(1) || (form.input(1) != nullptr && form.input(1)->ignores_data);
}

bool casts_to_float(const NodeForm& form) {
  const std::optional<DType> dtype = graph::onnx::dtype_of(form.integer("to"));
  return !dtype || is_float(*dtype);
}

/// With ceil_mode it keeps a last window that starts in the padding, and miscounts the taps of one that overhangs.
bool pools_plainly(const NodeForm& form) {
  if (!has_one_output(form) || !all_are(form.integers("dilations"), 1)) return false;
  if (form.integer("ceil_mode") == 0) return true;
  const Shape size = form.integers("kernel_shape");
  Shape strides = form.integers("strides");
  strides.resize(size.size(), 1);
  if (all_are(strides, 1)) return true;
  const bool leaves_no_gaps = std::ranges::equal(strides, size, std::less_equal());
  const bool is_unpadded = all_are(form.integers("pads"), 0) && form.is_one_of("auto_pad", {"NOTSET"});
  if (is_unpadded && leaves_no_gaps && form.integer("count_include_pad") == 0) return true;

  const graph::TensorFacts* x = form.input(0);
  const graph::TensorFacts* y = form.output(0);
  if (x == nullptr || y == nullptr || !form.is_one_of("auto_pad", {"NOTSET"})) return false;
  Shape pads = form.integers("pads");
  pads.resize(2 * size.size(), 0);
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    const std::int64_t room = x->most[2 + axis] + pads[axis] + pads[size.size() + axis] - size[axis];
    const std::int64_t reach = (y->most[2 + axis] - 1) * strides[axis];
    if (reach < room || (reach > room && form.node.op_type() != "MaxPool")) return false;
  }
  return true;
}

/// Plain linear and cubic filters over a picture's sides, and nearest neighbours where they repeat evenly.
bool resizes_plainly(const NodeForm& form) {
  const graph::TensorFacts* x = form.input(0);
  const graph::TensorFacts* y = form.output(0);
  if (x == nullptr || y == nullptr || !is_float(x->dtype) || x->most.size() != 4) return false;
  if (x->most[0] != y->most[0] || x->most[1] != y->most[1] || form.has("axes") || form.integer("antialias") != 0 ||
      form.integer("exclude_outside") != 0 || !form.is_one_of("keep_aspect_ratio_policy", {"stretch"})) {
    return false;
  }
  const bool is_nearest = form.is_one_of("mode", {"nearest"});
  const Tensor* scales = form.constant(form.opset < 11 ? 1 : 2);
  const bool has_scales = scales != nullptr && scales->size() == 4;
  if (!has_scales && !form.has_input(3)) return false;
  for (const int axis : {0, 1, 2, 3}) {
    const double ratio = static_cast<double>(y->most[axis]) / static_cast<double>(x->most[axis]);
    if (has_scales && scales->float_at(axis) != ratio) return false;
    if (axis >= 2 && (x->least[axis] != x->most[axis] || y->most[axis] == 1)) return false;
    if (is_nearest && y->most[axis] % x->most[axis] != 0) return false;
  }
  constexpr std::string_view kCoordinates = "coordinate_transformation_mode";
  if (form.opset < 11) return true;
  if (!is_nearest) {
    return form.is_one_of(kCoordinates, {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"});
  }
  if (form.is(kCoordinates, "asymmetric")) return form.is("nearest_mode", "floor");
  return form.is_one_of(kCoordinates, {"half_pixel", "pytorch_half_pixel"}) &&
         form.is_one_of("nearest_mode", {"round_prefer_floor", "round_prefer_ceil"});
}

/// A negative pad corrupts its memory, and a filling that is no constant is ignored.
bool only_adds_padding(const NodeForm& form) {
  if (form.opset >= 11 && form.constant(1) == nullptr) return false;
  if (form.has_input(2) && form.constant(2) == nullptr) return false;
  const Shape pads = form.opset < 11 ? form.integers("pads") : form.constant(1)->integers();
  if (!first_is_float(form) || form.has_input(3) || std::ranges::any_of(pads, [](auto pad) { return pad < 0; }))
    return false;
  if (form.is_one_of("mode", {"constant", "edge"})) return true;
  const graph::TensorFacts* x = form.input(0);
  if (!form.is("mode", "reflect") || x == nullptr || pads.size() != 2 * x->least.size()) return false;
  for (std::size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] > 0 && pads[i] >= x->least[i % x->least.size()]) return false;
  }
  return true;
}

/// Before opset 13 the axes from `axis` on count as one.
bool is_along_one_axis(const NodeForm& form) {
  const std::int64_t axis = form.integer("axis", 1);
  const graph::TensorFacts* x = form.input(0);
  return form.opset >= 13 || axis == -1 || (x != nullptr && axis == std::ssize(x->most) - 1);
}

bool reduces_floats(const NodeForm& form) {
  return first_is_float(form) && form.integer("noop_with_empty_axes") == 0 &&
         (form.input(0) == nullptr || knows_parameter(form));
}

bool transposes_convolution_plainly(const NodeForm& form) { return !form.has("output_shape"); }

bool samples_pictures(const NodeForm& form) {
  return first_is_float(form) && (form.input(0) == nullptr || form.input(0)->most.size() == 4) &&
         form.is_one_of("mode", {"linear", "bilinear"});
}

bool attends_plainly(const NodeForm& form) {
  return has_one_output(form) && form.node.input_size() == 3 && !form.has_output(3) &&
         std::ranges::all_of(form.node.attribute(), [](const proto::AttributeProto& attribute) {
           return attribute.name() == "scale" || attribute.name().ends_with("num_heads") ||
                  (attribute.i() == 0 && attribute.f() == 0);
         });
}

bool has_no_reduction(const NodeForm& form) { return form.is_one_of("reduction", {"none"}); }

/// It adds the zero point before it rounds, so with an odd one a tie goes the other way. Exact ties are common only
/// under a scale of few digits; under any other they are decided by the rounding of floats in every runtime.
bool quantises_to_bytes(const NodeForm& form) {
  if (form.output(0) == nullptr) return true;
  if (form.integer("block_size") != 0 || size_of(form.output(0)->dtype) != 1) return false;
  if (!form.has_input(2)) return true;
  if (form.constant(1) == nullptr || form.constant(2) == nullptr) return false;
  const auto has_few_digits = [](float scale) { return from_bfloat16(to_bfloat16(scale)) == scale; };
  return std::ranges::all_of(form.constant(2)->integers(), [](auto zero) { return zero % 2 == 0; }) ||
         std::ranges::none_of(form.constant(1)->floats(), has_few_digits);
}

const std::map<std::string_view, Test>& trusted_forms() {
  static const auto table = [] {
    std::map<std::string_view, Test> forms;
    const auto trust = [&](Test test, std::initializer_list<std::string_view> types) {
      for (const std::string_view type : types) forms.emplace(type, test);
    };
    trust(always, {"Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity",
                   "Reshape", "Slice", "Split", "Squeeze", "Transpose"});
    trust(always, {"And", "Not", "Or", "Xor", "NonZero", kUpsampleType});
    trust(always, {"ConvInteger", "DequantizeLinear", "MatMulInteger", "QLinearConv", "QLinearMatMul"});
    trust(on_floats, {"Add", "Conv", "DeformConv", "Einsum", "Equal", "Gemm", "Greater", "GreaterOrEqual", "Less",
                      "LessOrEqual", "MatMul", "Max", "Mean", "Min", "Mul", "Pow", "PRelu", "Sub", "Sum"});
    trust(first_is_float, {"Abs",
                           "ArgMax",
                           "ArgMin",
                           "Ceil",
                           "Clip",
                           "Cos",
                           "CumSum",
                           "Elu",
                           "Erf",
                           "Exp",
                           "Floor",
                           "Gelu",
                           "GlobalAveragePool",
                           "GlobalMaxPool",
                           "HardSigmoid",
                           "HardSwish",
                           "InstanceNormalization",
                           "IsInf",
                           "IsNaN",
                           "LeakyRelu",
                           "Log",
                           "LpNormalization",
                           "Mish",
                           "Neg",
                           "Reciprocal",
                           "Relu",
                           "Round",
                           "Selu",
                           "Sigmoid",
                           "Sin",
                           "Softplus",
                           "Softsign",
                           "Sqrt",
                           "Swish",
                           "Tanh"});
    trust(has_one_output, {"BatchNormalization", "GroupNormalization", "LayerNormalization", "RMSNormalization"});
    trust(reduces_floats, {"ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum",
                           "ReduceSumSquare"});
    trust(pools_plainly, {"AveragePool", "MaxPool"});
    trust(resizes_plainly, {"Resize", "Upsample"});
    trust(has_no_reduction, {"ScatterElements", "ScatterND"});
    trust(gives_floats, {"CastLike", "Where"});
    trust(attends_plainly, {"Attention"});
    trust(casts_to_float, {"Cast"});
    trust(transposes_convolution_plainly, {"ConvTranspose"});
    trust(on_known_floats, {"Div"});
    trust(samples_pictures, {"GridSample"});
    trust([](const NodeForm& form) { return form.integer("size") % 2 == 1; }, {"LRN"});
    trust([](const NodeForm& form) { return form.input(0) == nullptr || knows_parameter(form); }, {"Unsqueeze"});
    trust([](const NodeForm& form) { return first_is_float(form) && knows_parameter(form); }, {"Tile"});
    trust([](const NodeForm& form) { return !knows_parameter(form); }, {"AffineGrid", "Col2Im"});
    trust(only_adds_padding, {"Pad"});
    trust(quantises_to_bytes, {"QuantizeLinear"});
    trust([](const NodeForm& form) { return form.is_one_of("mode", {"avg"}); }, {"RoiAlign"});
    trust(is_along_one_axis, {"Softmax"});
    trust([](const NodeForm& form) { return form.is_one_of("mode", {"DCR"}); }, {"SpaceToDepth"});
    return forms;
  }();
  return table;
}

/// For the operators that the importer lacks: the forms that OpenVINO takes and gets wrong.
void refuse_wrong_form(const NodeForm& form, const std::string& type) {
  const auto refuse_if = [&](bool is_wrong, std::string_view which) {
    if (is_wrong) fail("the operator {}{} is not supported", type, which);
  };
  refuse_if(type == "HammingWindow" || type == "SoftmaxCrossEntropyLoss", "");
  if (type == "DFT")
    refuse_if(form.integer("onesided") != 0 || form.has_input(2), " with onesided or an axis as input");
  if (type == "LSTM") refuse_if(form.has_input(7), " with peepholes");
  if (type == "Unique") refuse_if(form.integer("sorted", 1) == 0, " with sorted=0");
}

/// What a node of its own cannot stand for: it takes or gives sequences, holds a tensor, or reads only a shape.
bool needs_the_graph(const std::string& type) {
  return type.find("Sequence") != std::string::npos || type.starts_with("Constant") || type == "Shape" ||
         type == "Size";
}

/// Whether the node hands on integers of the data that 32 bits may not hold. Indices and sizes always fit.
bool passes_wide_integers(const NodeForm& form) {
  const graph::TensorFacts* x = form.input(0);
  const graph::TensorFacts* y = form.output(0);
  return x != nullptr && y != nullptr && exceeds_int32(x->dtype);
}

/// Some of its kernels divide by a size of 0, and end the process.
bool has_empty_operand(const NodeForm& form) {
  return form.input(0) != nullptr && form.output(0) != nullptr && element_count(form.input(0)->most) == 0;
}

}  // namespace

bool is_for_openvino(const NodeForm& form) {
  const std::string type = graph::onnx::qualified_type(form.node);
  refuse_wrong_form(form, type);
  if (!graph::onnx::operators().contains(type) || needs_the_graph(type)) return true;
  // It follows the bounds of sizes through its own arithmetic, and through none of ours.
  if (const graph::TensorFacts* y = form.output(0); y != nullptr && y->ignores_data && !y->constant) return true;
  if (passes_wide_integers(form) || has_empty_operand(form)) return false;
  const auto test = trusted_forms().find(type);
  return test != trusted_forms().end() && test->second(form);
}

}  // namespace saccade::backends::cpu
