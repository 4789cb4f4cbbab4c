#include "backends/cpu/network.hpp"

#include <algorithm>
#include <cstring>
#include <openvino/core/log.hpp>
#include <openvino/op/constant.hpp>
#include <openvino/op/convert.hpp>
#include <openvino/pass/constant_folding.hpp>
#include <utility>

#include "backends/cpu/channel_shuffle.hpp"
#include "backends/cpu/focus.hpp"
#include "backends/cpu/picture_inputs.hpp"
#include "backends/cpu/read_model.hpp"
#include "backends/cpu/winograd/pass.hpp"
#include "core/error.hpp"
#include "core/trace.hpp"
#include "graph/quantise/forms.hpp"

namespace saccade::backends::cpu {
namespace {

/// A bound on a data-dependent output that is larger than this is too loose to reserve memory for.
constexpr double kLargestUsefulBound = 1 << 28;

/// Each size's upper bound, or -1.
Shape bounds_of(const ov::PartialShape& shape) {
  if (shape.rank().is_dynamic()) return {-1};
  Shape bounds;
  double count = 1;
  for (const ov::Dimension& size : shape) count *= static_cast<double>(bounds.emplace_back(size.get_max_length()));
  for (std::size_t axis = 0; axis < bounds.size(); ++axis) {
    if (shape[axis].is_dynamic() && std::abs(count) > kLargestUsefulBound) bounds[axis] = -1;
  }
  return bounds;
}

/// A batch of -1 stands for any.
std::vector<Shape> shapes_at(const BuildRequest& request, int batch) {
  std::vector<Shape> shapes = request.input_shapes;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (request.batched[i]) shapes[i][0] = batch;
  }
  return shapes;
}

// OpenVINO leaves some conversions of integer weights to each stream's start. Those start at once and share the memory,
// so one may write the integers anew after another has scaled them, and all then run with unscaled weights.

void dequantise_weights(const std::shared_ptr<ov::Model>& model) {
  const auto widens_integers = [](const std::shared_ptr<ov::Node>& node) {
    return ov::is_type<ov::op::v0::Convert>(node) && ov::is_type<ov::op::v0::Constant>(node->get_input_node_ptr(0)) &&
           node->get_input_element_type(0).bitwidth() <= 8;
  };
  if (std::ranges::any_of(model->get_ops(), widens_integers)) ov::pass::ConstantFolding().run_on_model(model);
}

bool converts_weights(const ov::CompiledModel& compiled) {
  const auto is_a = [](const ov::Node& layer, std::string_view type) {
    return layer.get_rt_info().at("layerType").as<std::string>() == type;
  };
  return std::ranges::any_of(compiled.get_runtime_model()->get_ops(), [&](const std::shared_ptr<ov::Node>& layer) {
    return is_a(*layer, "Convert") && is_a(*layer->get_input_node_ptr(0), "Const");
  });
}

}  // namespace

ov::Core& core() {
  // Never destroyed, as programs may outlive the statics.
  static ov::Core* const instance = [] {
    static const std::function<void(std::string_view)> silence = [](std::string_view) {};
    ov::util::set_log_callback(silence);
    auto* created = new ov::Core();
    add_own_nodes(*created);
    return created;
  }();
  return *instance;
}

std::string cause_of(const std::exception& error) {
  std::string cause;
  std::string_view rest = error.what();
  while (!rest.empty()) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    const bool location = line.starts_with("Exception from ") || line.starts_with("Check '");
    if (!line.empty() && !location) cause.append(cause.empty() ? "" : " ").append(line);
  }
  return cause.empty() ? error.what() : cause;
}

Network::Network(const BuildRequest& request)
    : description_{.device = "cpu", .max_batch = request.max_batch},
      // Left to itself, OpenVINO takes BF16 wherever the CPU has it.
      arithmetic_(request.precision == Precision::Bf16 ? ov::element::bf16 : ov::element::f32) {
  const graph::Model model = graph::quantise::without_fp8(graph::quantise::without_functions(request.model));
  const bool has_batches = request.max_batch > 1;
  const graph::ModelFacts single = infer_facts(model, request.input_shapes);
  const graph::ModelFacts largest = has_batches ? infer_facts(model, shapes_at(request, request.max_batch)) : single;
  const graph::ModelFacts facts = has_batches ? common_facts(single, largest) : single;
  const std::vector<Shape> shapes = shapes_at(request, has_batches ? -1 : 1);
  RewrittenModel rewritten = rewrite_for_openvino(model, shapes, facts);
  model_ = read_model(core(), rewritten);
  if (const std::set<std::string> integers = unforeseen_integers(*model_, facts); !integers.empty()) {
    rewritten = rewrite_for_openvino(model, shapes, facts, integers);
    model_ = read_model(core(), rewritten);
  }
  quantised_ = rewritten.quantised;
  inputs_ = rewritten.inputs;
  outputs_ = rewritten.outputs;

  describe_inputs(request);
  description_.outputs = outputs_at(1, model, single);
  if (has_batches) {
    const std::vector<TensorInfo> widest = outputs_at(request.max_batch, model, largest);
    for (std::size_t i = 0; i < widest.size(); ++i) {
      TensorInfo& output = description_.outputs[i];
      output.batched = !output.shape.empty() && output.shape != widest[i].shape;
      if (shape_at_batch(output, request.max_batch) != widest[i].shape) output = widest[i];
    }
    set_batch({1, request.max_batch});
  }
  if (quantised_ != QuantisedLayers::InIntegers) dequantise_weights(model_);
  fold_focus_into_convolutions(*model_);
  // Its rounding differs, which would move a quantised model's results by whole steps.
  if (quantised_ == QuantisedLayers::None && arithmetic_ == ov::element::f32) winograd::replace_convolutions(*model_);
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    if (const auto slot = slots_[i]) inputs_[i].is_interleaved = take_interleaved(*model_, *slot);
  }
}

void Network::describe_inputs(const BuildRequest& request) {
  const auto parameters = model_->inputs();
  for (std::size_t i = 0; i < request.input_shapes.size(); ++i) {
    const graph::Port& port = request.model.inputs()[i];
    description_.inputs.push_back({port.name, port.dtype, request.input_shapes[i], request.batched[i]});
    const auto found = std::ranges::find_if(
        parameters, [&](const auto& input) { return input.get_names().contains(inputs_[i].name); });
    slots_.emplace_back();
    if (found != parameters.end()) slots_.back() = found - parameters.begin();
  }
  if (std::cmp_not_equal(std::ranges::count_if(slots_, &std::optional<std::size_t>::has_value), parameters.size())) {
    fail("OpenVINO finds other inputs in the model than it declares");
  }
}

std::vector<TensorInfo> Network::outputs_at(int batch, const graph::Model& model, const graph::ModelFacts& facts) {
  std::vector<TensorInfo> outputs;
  std::shared_ptr<ov::Model> folded;
  for (const graph::Port& port : model.outputs()) {
    const std::size_t index = outputs.size();
    if (const auto known = facts.find(port.name); known != facts.end()) {
      const DType dtype = known->second.dtype;
      if (outputs_[index].in_words || outputs_[index].is_narrowed ||
          dtype == dtype_of(model_->get_output_element_type(index), port.name)) {
        outputs.push_back({port.name, dtype, bounds_of(partial_shape_of(known->second))});
        continue;
      }
      fail("OpenVINO gives '{}' another type than {}", port.name, name_of(dtype));
    }
    if (folded == nullptr) {
      set_batch(batch);
      // Some sizes are known only once the arithmetic on shapes is folded, which would tie the model to this batch.
      folded = model_->clone();
      if (folded->is_dynamic()) ov::pass::ConstantFolding().run_on_model(folded);
    }
    const ov::Output<ov::Node> output = folded->output(index);
    outputs.push_back(
        {port.name, dtype_of(output.get_element_type(), port.name), bounds_of(output.get_partial_shape())});
  }
  return outputs;
}

void Network::set_batch(const ov::Dimension& batch) {
  std::map<std::size_t, ov::PartialShape> shapes;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    if (!slots_[i] || !description_.inputs[i].batched) continue;
    (shapes[*slots_[i]] = model_->input(*slots_[i]).get_partial_shape())[0] = batch;
  }
  if (!shapes.empty()) model_->reshape(shapes);
}

ov::CompiledModel Network::compiled_for(Aim aim) const {
  const std::lock_guard lock(mutex_);
  ov::CompiledModel& compiled = compiled_[aim];
  if (compiled) return compiled;
  compiled = compile(aim);
  if (aim == Aim::Throughput && quantised_ != QuantisedLayers::None && converts_weights(compiled))
    compiled = compile(Aim::Latency);
  return compiled;
}

ov::CompiledModel Network::compile(Aim aim) const {
  using Mode = ov::hint::PerformanceMode;
  const bool in_integers = quantised_ == QuantisedLayers::InIntegers;
  const trace::Span span("compile", in_integers ? "int8" : "floats");
  const std::pair<std::string, ov::Any> lowering{"LP_TRANSFORMS_MODE", in_integers ? "YES" : "NO"};
  const bool in_fp32 = !in_integers && arithmetic_ == ov::element::f32;
  return core().compile_model(in_fp32 ? with_fused_channel_shuffles(model_, aim) : model_, "CPU", lowering,
                              ov::hint::inference_precision(arithmetic_), ov::hint::dynamic_quantization_group_size(0),
                              ov::hint::performance_mode(aim == Aim::Throughput ? Mode::THROUGHPUT : Mode::LATENCY));
}

Run::Run(const Network& network, Aim aim) : network_(&network), inputs_(network.slots_.size()) {
  ov::CompiledModel compiled = network.compiled_for(aim);
  request_ = compiled.create_infer_request();
  is_queued_ = compiled.get_property(ov::optimal_number_of_infer_requests) > 1;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (const auto slot = network.slots_[i]) inputs_[i] = request_.get_input_tensor(*slot);
  }
}

void Run::start(int batch, std::span<const TensorView> inputs) {
  if (std::exchange(is_running_, false)) {
    try {
      request_.wait();
    } catch (const std::exception&) {  // It belongs to a batch that has already failed.
    }
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs_[i]) continue;
    if (network_->inputs_[i].is_interleaved) {
      interleave_planes(inputs[i], inputs_[i].data<float>());
      continue;
    }
    if (batch != batch_) {
      ov::Shape shape(inputs[i].shape.begin(), inputs[i].shape.end());
      if (network_->inputs_[i].in_words) shape.push_back(words_in(inputs[i].dtype));
      inputs_[i].set_shape(shape);
    }
    if (network_->inputs_[i].is_narrowed) {
      std::copy_n(static_cast<const double*>(inputs[i].data), inputs_[i].get_size(), inputs_[i].data<float>());
    } else if (inputs[i].bytes() > 0) {
      std::memcpy(inputs_[i].data(), inputs[i].data, inputs[i].bytes());
    }
  }
  batch_ = batch;
  is_queued_ ? request_.start_async() : request_.infer();
  is_running_ = is_queued_;
}

void Run::finish(std::span<TensorView> outputs) {
  if (std::exchange(is_running_, false)) request_.wait();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    ov::Tensor result = request_.get_output_tensor(i);
    const bool is_narrowed = network_->outputs_[i].is_narrowed;
    const std::size_t bytes = is_narrowed ? result.get_size() * sizeof(double) : result.get_byte_size();
    if (outputs[i].data == nullptr) {
      outputs[i].data = result.data();
    } else if (bytes > outputs[i].bytes()) {
      fail("output {} has {} bytes, more than its predicted {}", i, bytes, outputs[i].bytes());
    } else if (is_narrowed) {
      std::copy_n(result.data<float>(), result.get_size(), static_cast<double*>(outputs[i].data));
    } else if (bytes > 0) {
      std::memcpy(outputs[i].data, result.data(), bytes);
    }
    const ov::Shape& shape = result.get_shape();  // Only until the next call.
    outputs[i].shape.assign(shape.begin(), shape.end() - (network_->outputs_[i].in_words ? 1 : 0));
  }
}

}  // namespace saccade::backends::cpu
