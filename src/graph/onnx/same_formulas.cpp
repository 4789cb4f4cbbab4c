#include <algorithm>
#include <map>
#include <tuple>

#include "core/hash.hpp"
#include "core/overloaded.hpp"
#include "graph/evaluate.hpp"
#include "graph/onnx/batch.hpp"
#include "graph/onnx/forms.hpp"

namespace saccade::graph {
namespace {

/// The importer leaves larger repetitions of a constant as formulas. Past this size, so does the comparison.
constexpr std::int64_t kMostFoldedElements = 1 << 22;

/// The formula with its reductions' variables numbered by where they stand, and not by when they were made.
Expr with_plain_variables(const Expr& body) {
  std::map<std::int64_t, int> numbers;
  visit(body, [&](const Expr& x) {
    if (is_reduction(x->op)) numbers.emplace(x->arguments[1]->integer, kFirstBoundVariable + numbers.size());
  });
  return rewrite(body, [&](const Expr& x) {
    const bool is_bound = x->op == Op::Variable && x->integer >= kFirstBoundVariable;
    return is_bound ? variable(numbers.at(x->integer), x->range.high + 1) : x;
  });
}

/// Gives values one number where they are defined alike, in any of the graphs that it is shown.
class ValueNumbering {
 public:
  std::vector<ValueId> number_outputs(const Graph& graph) {
    std::vector<ValueId> numbers(graph.size());
    for (ValueId id = 0; id < graph.size(); ++id) {
      Value value = graph[id];
      for_each_operand(value.definition, [&](ValueId& operand) { operand = numbers[operand]; });
      numbers[id] = number(std::move(value), std::ranges::find(graph.inputs, id) - graph.inputs.begin());
    }
    std::vector<ValueId> outputs;
    for (const Output& output : graph.outputs) {
      outputs.push_back(numbers[output.value]);
      if (output.size) outputs.insert(outputs.end(), {output.size->axis, numbers[output.size->count]});
    }
    return outputs;
  }

 private:
  /// All that a definition says.
  struct Settings {
    Shape numbers;
    std::string checksum;
    std::uintptr_t formula = 0;

    auto operator<=>(const Settings&) const = default;
  };

  void fold(Value& value) const {
    const auto is_constant = [&](ValueId id) { return known_.constant(id) != nullptr; };
    if (std::holds_alternative<Compute>(value.definition) && element_count(value.shape) <= kMostFoldedElements &&
        std::ranges::all_of(operands_of(value.definition), is_constant)) {
      const TensorLookup tensor_of = [&](ValueId id) -> const Tensor& { return *known_.constant(id); };
      value.definition = Constant{std::make_shared<const Tensor>(evaluate(known_, value, tensor_of))};
    }
  }

  /// A model may repeat a constant for each item, where a widened graph shares one.
  Expr from_first_repetition(const Expr& x) {
    const Tensor* whole = x->op == Op::Load ? known_.constant(x->value) : nullptr;
    if (whole == nullptr || whole->shape.empty() || whole->shape[0] < 2) return x;
    if (in_bounds({x->arguments[0]}, {whole->shape[0]}) != Expr(true)) return x;
    const auto second = whole->bytes.begin() + std::ssize(whole->bytes) / whole->shape[0];
    if (!std::equal(second, whole->bytes.end(), whole->bytes.begin())) return x;
    const Tensor first{whole->dtype, onnx::replaced(whole->shape, 0, 1), {whole->bytes.begin(), second}};
    const ValueId id = number({{}, first.dtype, first.shape, Constant{std::make_shared<const Tensor>(first)}}, 0);
    return known_.load(id, onnx::replaced(x->arguments, 0, 0));
  }

  [[nodiscard]] bool is_copy(const Value& value, const Expr& body) const {
    return body->op == Op::Load && known_[body->value].dtype == value.dtype &&
           known_[body->value].shape == value.shape && body->arguments == axis_variables(value.shape);
  }

  ValueId number(Value value, std::int64_t place_among_inputs) {
    fold(value);
    if (auto* compute = std::get_if<Compute>(&value.definition)) {
      compute->body =
          with_plain_variables(rewrite(compute->body, [&](const Expr& x) { return from_first_repetition(x); }));
      if (is_copy(value, compute->body)) return compute->body->value;
    }
    const Overloaded settings_of{
        [&](const Input&) { return Settings{{place_among_inputs}}; },
        [](const Constant& constant) {
          const std::vector<std::byte>& bytes = constant.tensor->bytes;
          return Settings{.checksum = content_hash(bytes)};
        },
        [](const Compute& compute) {
          return Settings{.formula = reinterpret_cast<std::uintptr_t>(compute.body.node())};
        },
        [](const Conv& conv) {
          Settings settings{{conv.input, conv.weights, conv.groups}};
          for (const auto& pair : {conv.window.stride, conv.window.dilation, conv.window.pad}) {
            settings.numbers.insert(settings.numbers.end(), pair.begin(), pair.end());
          }
          return settings;
        },
        [](const MatMul& gemm) {
          return Settings{{gemm.a, gemm.b}};
        },
        [](const Concat& concat) {
          Settings settings{{concat.parts.begin(), concat.parts.end()}};
          settings.numbers.push_back(concat.axis);
          return settings;
        },
        [](const ArgSort& sort) {
          return Settings{{sort.keys, sort.descending ? 1 : 0}};
        },
        // Any other kind is taken to be like no other value.
        [&](const auto&) { return Settings{{known_.size()}}; }};
    const auto [entry, is_new] = numbers_.try_emplace(
        {value.definition.index(), value.dtype, value.shape, std::visit(settings_of, value.definition)}, known_.size());
    if (is_new) known_.add(std::move(value));
    return entry->second;
  }

  Graph known_;
  std::map<std::tuple<std::size_t, DType, Shape, Settings>, ValueId> numbers_;
};

}  // namespace

bool have_same_formulas(const Graph& a, const Graph& b) {
  ValueNumbering numbering;
  const std::vector<ValueId> outputs_of_a = numbering.number_outputs(a);
  return outputs_of_a == numbering.number_outputs(b);
}

}  // namespace saccade::graph
