// Walks a model's nodes, into its functions, branches and loops, and lowers each.
#include <fmt/format.h>

#include <set>
#include <tuple>

#include "core/error.hpp"
#include "graph/onnx/contents.hpp"
#include "graph/onnx/facts.hpp"
#include "graph/onnx/forms.hpp"
#include "graph/onnx/node_order.hpp"
#include "graph/onnx/operators.hpp"

namespace saccade::graph {
namespace onnx {
namespace {

constexpr int kMaxTrips = 1024;

/// The names of one graph or one call of a function.
struct Scope {
  Scope* outer = nullptr;
  int opset = 0;
  int nesting = 0;
  Attributes arguments;  ///< The attributes that the function was called with.
  std::unordered_map<std::string, Item> items;
  std::unordered_map<std::string, const proto::TensorProto*> initializers;
};

void check_opset(std::int64_t opset) {
  if (opset < kOldestOpset || opset > kNewestOpset) {
    fail("it uses ONNX opset {}, but {} to {} are supported: export it again with one of those", opset, kOldestOpset,
         kNewestOpset);
  }
}

class Translator {
 public:
  Translator(const proto::ModelProto& model, const Weights& weights, Builder& builder)
      : weights_(weights), builder_(builder) {
    for (const proto::FunctionProto& function : model.functions()) {
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
    }
  }

  std::vector<Item> lower_graph(const proto::GraphProto& graph, Scope& scope) {
    refuse_unsupported(graph.node());
    if (graph.sparse_initializer_size() > 0) fail("sparse initializers are not supported");
    for (const proto::TensorProto& tensor : graph.initializer()) scope.initializers[tensor.name()] = &tensor;
    lower_nodes(graph.node(), scope);
    std::vector<Item> outputs;
    for (const proto::ValueInfoProto& output : graph.output()) outputs.push_back(look_up(output.name(), scope));
    return outputs;
  }

  /// Lowers what it can of a graph, and leaves the results in the scope.
  void lower_supported(const proto::GraphProto& graph, Scope& scope) {
    for (const proto::TensorProto& tensor : graph.initializer()) {
      if (weights_.contains(&tensor)) scope.items[tensor.name()] = constant_of(builder_, weights_, tensor);
    }
    for (const proto::NodeProto& node : graph.node()) {
      try {
        lower_into_scope(node, scope);
      } catch (const Error&) {  // Its results stay unknown.
      }
    }
  }

 private:
  [[nodiscard]] const proto::FunctionProto* function_of(const proto::NodeProto& node) const {
    const auto found = functions_.find({node.domain(), node.op_type(), node.overload()});
    return found != functions_.end() ? found->second : nullptr;
  }

  /// Branches are checked only once they are taken.
  void refuse_unsupported(const Nodes& nodes) {
    std::set<std::string> unsupported;
    for (std::vector<const Nodes*> pending{&nodes}; !pending.empty();) {
      const Nodes& body = *pending.back();
      pending.pop_back();
      for (const proto::NodeProto& node : body) {
        const std::string type = qualified_type(node);
        if (const proto::FunctionProto* function = function_of(node)) {
          if (checked_functions_.insert(function).second) pending.push_back(&function->node());
        } else if (type != "If" && type != "Loop" && !operators().contains(type)) {
          unsupported.insert(type);
        }
      }
    }
    if (unsupported.size() == 1) fail("the operator {} is not supported", *unsupported.begin());
    if (!unsupported.empty()) fail("the operators {} are not supported", fmt::join(unsupported, ", "));
  }

  Item look_up(const std::string& name, Scope& innermost) {
    if (name.empty()) return {};
    for (Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const auto item = scope->items.find(name); item != scope->items.end()) return item->second;
      if (const auto tensor = scope->initializers.find(name); tensor != scope->initializers.end()) {
        builder_.set_name(name);
        return scope->items[name] = constant_of(builder_, weights_, *tensor->second);
      }
    }
    fail("'{}' is an optional output that is not supported", name);
  }

  static Attributes attributes_of(const proto::NodeProto& node, const Scope& scope) {
    Attributes attributes;
    for (const proto::AttributeProto& attribute : node.attribute()) {
      if (attribute.ref_attr_name().empty()) {
        attributes[attribute.name()] = &attribute;
      } else if (const auto given = scope.arguments.find(attribute.ref_attr_name()); given != scope.arguments.end()) {
        attributes[attribute.name()] = given->second;
      }
    }
    return attributes;
  }

  void lower_nodes(const Nodes& nodes, Scope& scope) {
    if (scope.nesting > kMaxNesting) fail("functions and branches are nested more than {} deep", kMaxNesting);
    for (const proto::NodeProto& node : nodes) lower_into_scope(node, scope);
  }

  void lower_into_scope(const proto::NodeProto& node, Scope& scope) {
    if (++node_count_ > kMaxNodes) fail("the graph has more than {} nodes", kMaxNodes);
    const std::string& name = node.name().empty() ? node.output(0) : node.name();
    try {
      std::vector<Item> outputs = lower_node(node, name, scope);
      for (int i = 0; i < node.output_size() && i < std::ssize(outputs); ++i) {
        if (!std::holds_alternative<std::monostate>(outputs[i])) scope.items[node.output(i)] = std::move(outputs[i]);
      }
    } catch (const Error& error) {
      fail("{} node '{}': {}", node.op_type(), name, error.what());
    }
  }

  std::vector<Item> lower_node(const proto::NodeProto& message, const std::string& name, Scope& scope) {
    std::vector<Item> inputs;
    for (const std::string& input : message.input()) inputs.push_back(look_up(input, scope));
    if (const proto::FunctionProto* function = function_of(message)) {
      return call(*function, std::move(inputs), attributes_of(message, scope), scope);
    }
    check_opset(scope.opset);
    builder_.set_name(name);
    int output_count = message.output_size();
    while (message.output(output_count - 1).empty()) --output_count;
    Node node(builder_, weights_, scope.opset, std::move(inputs), attributes_of(message, scope), output_count);
    const std::string type = qualified_type(message);
    if (type == "If") {
      lower_if(node, scope);
    } else if (type == "Loop") {
      unroll_loop(node, scope);
    } else if (const auto lowering = operators().find(type); lowering != operators().end()) {
      node.set_output(0, lowering->second(node));
    } else {
      fail("the operator is not supported");
    }
    return std::move(node).finish();
  }

  std::vector<Item> call(const proto::FunctionProto& function, std::vector<Item> inputs, Attributes attributes,
                         const Scope& caller) {
    Scope scope{nullptr, caller.opset, caller.nesting + 1, std::move(attributes)};
    for (const proto::OperatorSetIdProto& set : function.opset_import()) {
      if (is_standard_domain(set.domain())) scope.opset = static_cast<int>(set.version());
    }
    for (const proto::AttributeProto& fallback : function.attribute_proto()) {
      scope.arguments.emplace(fallback.name(), &fallback);
    }
    inputs.resize(function.input_size());
    for (int i = 0; i < function.input_size(); ++i) scope.items[function.input(i)] = std::move(inputs[i]);
    lower_nodes(function.node(), scope);
    std::vector<Item> outputs;
    for (const std::string& output : function.output()) outputs.push_back(look_up(output, scope));
    return outputs;
  }

  /// Where the condition depends on the data, both branches are computed.
  void lower_if(Node& node, Scope& scope) {
    node.scalar_input(0);
    const Expr condition = node.elements_input(0, "condition")[0];
    node.ignore({"then_branch", "else_branch"});
    const auto lower_branch = [&](bool then) {
      Scope inner{&scope, scope.opset, scope.nesting + 1, scope.arguments};
      std::vector<Item> outputs = lower_graph(node.subgraph(then ? "then_branch" : "else_branch"), inner);
      if (std::ssize(outputs) < node.output_count()) fail("a branch has too few outputs");
      return outputs;
    };
    const std::optional<std::int64_t> known = integer_literal(condition);
    const std::vector<Item> taken = lower_branch(known != 0);
    const std::vector<Item> other = known ? taken : lower_branch(false);
    for (int i = 0; i < node.output_count(); ++i) {
      node.set_output(i, known ? taken[i] : choose_branch(condition, taken[i], other[i]));
    }
  }

  Item choose_branch(const Expr& condition, const Item& then, const Item& otherwise) {
    const auto* a = std::get_if<Operand>(&then);
    const auto* b = std::get_if<Operand>(&otherwise);
    if (a == nullptr || b == nullptr || a->rank() != b->rank()) {
      fail("its condition depends on the input data, so both branches must give tensors of the same rank");
    }
    Sizes sizes = a->sizes();
    for (int axis = 0; axis < a->rank(); ++axis) sizes[axis] = select(condition, sizes[axis], b->sizes()[axis]);
    return builder_.compute_sized(common_dtype({*a, *b}), sizes,
                                  [&](const Indices& at) { return select(condition, (*a)(at), (*b)(at)); });
  }

  void unroll_loop(Node& node, Scope& scope) {
    const proto::GraphProto& body = node.subgraph("body");
    const int carried = body.input_size() - 2;
    if (carried < 0 || body.output_size() <= std::max(carried, node.output_count() - 1))
      fail("its body does not fit it");
    const auto holds = [&](const Item& condition) {
      const auto* flag = std::get_if<Operand>(&condition);
      const Tensor* known = flag != nullptr && flag->count() == 1 ? builder_.fold(*flag) : nullptr;
      if (known == nullptr) fail("its condition must follow from constants and shapes, not from the input data");
      return known->integer_at(0) != 0;
    };
    const std::int64_t trips = node.has_input(0) ? node.integer_input(0, "trip count") : kMaxTrips + 1;
    std::vector<Item> state{node.has_input(1) ? node.item(1)
                                              : builder_.constant(Tensor::of_integers({}, {1}, DType::Bool))};
    for (int i = 0; i < carried; ++i) state.push_back(node.item(2 + i));

    std::vector<Sequence> histories(body.output_size() - 1 - carried);
    for (std::int64_t trip = 0; trip < trips && (!node.has_input(1) || holds(state[0])); ++trip) {
      if (trip == kMaxTrips) fail("it runs more than {} times", kMaxTrips);
      Scope inner{&scope, scope.opset, scope.nesting + 1, scope.arguments};
      inner.items[body.input(0).name()] = builder_.constant(Tensor::of_integers({}, {trip}));
      for (int i = 0; i <= carried; ++i) inner.items[body.input(1 + i).name()] = state[i];
      state = lower_graph(body, inner);
      for (std::size_t i = 0; i < histories.size(); ++i) {
        const auto* x = std::get_if<Operand>(&state[1 + carried + i]);
        if (x == nullptr) fail("its scan outputs must be tensors");
        histories[i].push_back(reshape_sized(*x, inserted(x->sizes(), 0, 1)));
      }
    }
    for (int i = 0; i < node.output_count(); ++i) {
      if (i >= carried && histories[i - carried].empty()) fail("it never runs, so its scan outputs have no shape");
      node.set_output(i, i < carried ? state[1 + i] : concatenate(histories[i - carried], 0));
    }
  }

  const Weights& weights_;
  Builder& builder_;
  std::map<std::tuple<std::string, std::string, std::string>, const proto::FunctionProto*> functions_;
  std::set<const proto::FunctionProto*> checked_functions_;
  int node_count_ = 0;
};

/// Those of a type that has no dtype stay in the message.
std::size_t weight_bytes_of(const Model::Contents& contents) {
  std::size_t bytes = 0;
  for (const auto& entry : contents.weights) bytes += entry.second->bytes.size();
  for (const proto::TensorProto& tensor : contents.message.graph().initializer()) bytes += tensor.raw_data().size();
  return bytes;
}

Scope scope_of_inputs(const Model& model, const std::vector<Shape>& shapes, Builder& builder) {
  const std::vector<Port>& inputs = model.inputs();
  if (shapes.size() != inputs.size()) fail("it has {} inputs, not {}", inputs.size(), shapes.size());
  Scope scope{.opset = model.opset()};
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    builder.set_name(inputs[i].name);
    scope.items[inputs[i].name] = builder.input(inputs[i].dtype, shapes[i]);
  }
  return scope;
}

TensorFacts facts_of(const Operand& x) {
  TensorFacts facts{.dtype = x.dtype, .most = x.shape, .constant = x.builder->folded(x)};
  for (const Expr& size : x.sizes()) facts.least.push_back(integer_literal(size).value_or(0));
  facts.ignores_data = x.builder->ignores_data(x);
  return facts;
}

}  // namespace

const OperatorTable& operators() {
  static const OperatorTable table = [] {
    OperatorTable all;
    for (const auto family :
         {attention_operators, convolution_operators, elementwise_operators, generating_operators, indexing_operators,
          layout_operators, normalization_operators, pooling_operators, product_operators, quantization_operators,
          reduction_operators, resize_operators, sampling_operators, selection_operators, splitting_operators}) {
      all.merge(family());
    }
    return all;
  }();
  return table;
}

}  // namespace onnx

Graph Model::lower(const std::vector<Shape>& input_shapes) const try {
  onnx::Builder builder(onnx::weight_bytes_of(*contents_));
  onnx::Scope scope = onnx::scope_of_inputs(*this, input_shapes, builder);
  const std::vector<onnx::Item> results =
      onnx::Translator(contents_->message, contents_->weights, builder).lower_graph(contents_->message.graph(), scope);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto* result = std::get_if<onnx::Operand>(&results[i]);
    if (result == nullptr) fail("the output '{}' is not a tensor", outputs()[i].name);
    builder.set_name(outputs()[i].name);
    builder.add_output(outputs()[i].name, *result);
  }
  return std::move(builder).finish();
} catch (const Error& error) {
  fail("{}: {}", name(), error.what());
}

ModelFacts infer_facts(const Model& model, const std::vector<Shape>& input_shapes) {
  const Model::Contents& contents = model.contents();
  onnx::Builder builder(onnx::weight_bytes_of(contents));
  onnx::Scope scope = onnx::scope_of_inputs(model, input_shapes, builder);
  onnx::Translator(contents.message, contents.weights, builder).lower_supported(contents.message.graph(), scope);
  ModelFacts facts;
  for (const auto& [name, item] : scope.items) {
    if (const auto* tensor = std::get_if<onnx::Operand>(&item)) facts.emplace(name, onnx::facts_of(*tensor));
  }
  return facts;
}

}  // namespace saccade::graph
