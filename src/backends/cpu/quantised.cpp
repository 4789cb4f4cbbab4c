#include "backends/cpu/quantised.hpp"

#include <algorithm>
#include <openvino/op/constant.hpp>
#include <openvino/op/convert.hpp>
#include <openvino/op/convolution.hpp>
#include <openvino/op/fake_quantize.hpp>
#include <openvino/op/multiply.hpp>

#include "backends/cpu/network.hpp"
#include "backends/cpu/node_form.hpp"

namespace saccade::backends::cpu {
namespace {

/// OpenVINO's integer kernels for other processors have not been tried.
#ifdef __x86_64__
constexpr bool kIsX86 = true;
#else
constexpr bool kIsX86 = false;
#endif

/// Without VNNI, two products of an activation up to 255 and a weight are added in 16 bits.
constexpr std::int64_t kLargestSafeWeight = 64;

/// Tries the largest products, since settings such as ONEDNN_MAX_CPU_ISA decide as much as the processor's flags.
bool try_largest_products() {
  using ov::op::v0::Constant;
  constexpr std::size_t kChannels = 64;
  const auto scalar = [](float value) { return Constant::create(ov::element::f32, {}, {value}); };
  const auto input = std::make_shared<ov::op::v0::Parameter>(ov::element::f32, ov::Shape{1, kChannels, 4, 4});
  const auto bytes =
      std::make_shared<ov::op::v0::FakeQuantize>(input, scalar(0), scalar(510), scalar(0), scalar(510), 256);
  const auto integers = Constant::create(ov::element::i8, {kChannels, kChannels, 3, 3}, {127});
  const auto weights = std::make_shared<ov::op::v1::Multiply>(
      std::make_shared<ov::op::v0::Convert>(integers, ov::element::f32), scalar(0.5F));
  const auto sums = std::make_shared<ov::op::v1::Convolution>(
      bytes, weights, ov::Strides{1, 1}, ov::CoordinateDiff{0, 0}, ov::CoordinateDiff{0, 0}, ov::Strides{1, 1});
  const auto model = std::make_shared<ov::Model>(sums->outputs(), ov::ParameterVector{input});
  ov::InferRequest request =
      core().compile_model(model, "CPU", ov::hint::inference_precision(ov::element::f32)).create_infer_request();
  ov::Tensor x = request.get_input_tensor();
  std::fill_n(x.data<float>(), x.get_size(), 510.0F);
  request.infer();
  return request.get_output_tensor().data<float>()[0] > 0.99F * 255 * 127 * 9 * kChannels;
}

bool sums_exactly() {
  static const bool answer = try_largest_products();
  return answer;
}

bool is_zero(const Tensor* zero_point) {
  return zero_point != nullptr && std::ranges::count(zero_point->integers(), 0) == zero_point->size();
}

bool is_per_tensor(const NodeForm& form) {
  const auto is_scalar = [&](int index) {
    return form.constant(index) != nullptr && form.constant(index)->size() == 1;
  };
  return is_scalar(1) && form.constant(1)->dtype == DType::Float32 && (!form.has_input(2) || is_scalar(2));
}

/// The QuantizeLinear and DequantizeLinear nodes of a graph.
class Survey {
 public:
  Survey(proto::GraphProto& graph, const graph::ModelFacts& facts) : graph_(graph), facts_(facts) {
    for (proto::NodeProto& node : *graph.mutable_node()) visit(node);
    for (const proto::ValueInfoProto& output : graph.output()) require(!bytes_.contains(output.name()));
  }

  [[nodiscard]] QuantisedLayers verdict() const {
    if (!dequantises_) return QuantisedLayers::None;
    if (!kIsX86 || !is_plain_ || activations_.empty() || largest_weight_ == 0) return QuantisedLayers::InFloats;
    return largest_weight_ <= kLargestSafeWeight || sums_exactly() ? QuantisedLayers::InIntegers
                                                                   : QuantisedLayers::WouldSaturate;
  }

  /// OpenVINO gives wrong sums for signed activations with a zero point. Adding 128 to both changes no value.
  void make_activations_unsigned() {
    for (proto::NodeProto* node : activations_) {
      const NodeForm form = form_of(*node);
      if ((node->op_type() == "QuantizeLinear" ? form.output(0) : form.input(0))->dtype != DType::Int8) continue;
      proto::TensorProto& zero = *graph_.add_initializer();
      zero.set_name(node->output(0) + "#zero");
      zero.set_data_type(proto::TensorProto::UINT8);
      zero.add_int32_data(128 + (form.has_input(2) ? static_cast<int>(form.constant(2)->integer_at(0)) : 0));
      node->mutable_input()->DeleteSubrange(2, node->input_size() - 2);
      node->add_input(zero.name());
    }
  }

 private:
  [[nodiscard]] NodeForm form_of(const proto::NodeProto& node) const { return {node, 0, facts_, no_integers_}; }
  void require(bool condition) { is_plain_ = is_plain_ && condition; }

  void visit(proto::NodeProto& node) {
    const NodeForm form = form_of(node);
    const std::string& type = node.op_type();
    dequantises_ = dequantises_ || type == "DequantizeLinear";
    if (type == "DequantizeLinear" && form.constant(0) != nullptr) {
      weights_[node.output(0)] = &node;
    } else if (type == "DequantizeLinear") {
      require(is_per_tensor(form) && bytes_.contains(node.input(0)));
      activations_.push_back(&node);
    } else if (type == "QuantizeLinear") {
      require(is_per_tensor(form) && form.output(0) != nullptr && size_of(form.output(0)->dtype) == 1 &&
              !form.has("output_dtype"));
      bytes_.insert(node.output(0));
      activations_.push_back(&node);
    } else {
      require(std::ranges::none_of(node.input(), [&](const std::string& name) { return bytes_.contains(name); }));
      require(std::ranges::none_of(node.attribute(), &proto::AttributeProto::has_g));
      visit_reader_of_weights(node);
    }
  }

  void visit_reader_of_weights(const proto::NodeProto& node) {
    const std::string& type = node.op_type();
    for (const std::string& input : node.input()) {
      const auto found = weights_.find(input);
      if (found == weights_.end()) continue;
      if (type == "Transpose" || type == "Reshape" || type == "Identity") weights_[node.output(0)] = found->second;
      const bool is_gemm = node.input_size() > 1 && (type == "Conv" || type == "Gemm" || type == "MatMul");
      require(type != "ConvTranspose" && type != "Einsum" && (!is_gemm || input != node.input(0)));
      if (is_gemm && input == node.input(1)) visit_filter(form_of(*found->second));
    }
  }

  void visit_filter(const NodeForm& form) {
    const Tensor& filter = *form.constant(0);
    require(filter.dtype == DType::Int8 && form.integer("block_size") == 0 &&
            (!form.has_input(2) || is_zero(form.constant(2))));
    for (const std::int64_t value : filter.integers()) largest_weight_ = std::max(largest_weight_, std::abs(value));
  }

  proto::GraphProto& graph_;
  const graph::ModelFacts& facts_;
  std::set<std::string> no_integers_;
  std::set<std::string> bytes_;                             ///< The results of QuantizeLinear.
  std::map<std::string, const proto::NodeProto*> weights_;  ///< The DequantizeLinear behind each constant.
  std::vector<proto::NodeProto*> activations_;
  bool dequantises_ = false;
  /// Each QuantizeLinear has one scale and goes straight into DequantizeLinear, and filters are symmetric int8.
  bool is_plain_ = true;
  std::int64_t largest_weight_ = 0;
};

}  // namespace

QuantisedLayers prepare_quantised_layers(proto::GraphProto& graph, const graph::ModelFacts& facts) {
  Survey survey(graph, facts);
  const QuantisedLayers verdict = survey.verdict();
  if (verdict == QuantisedLayers::InIntegers) survey.make_activations_unsigned();
  return verdict;
}

}  // namespace saccade::backends::cpu
