#pragma once

#include <saccade_onnx.pb.h>

#include <algorithm>
#include <set>
#include <string_view>

#include "graph/onnx/facts.hpp"

namespace saccade::backends::cpu {

/// An ONNX node with what is known of its tensors.
struct NodeForm {
  const proto::NodeProto& node;
  int opset;
  const graph::ModelFacts& facts;
  const std::set<std::string>& other_integers;  ///< Tensors of integers that the facts lack.

  [[nodiscard]] bool has_input(int index) const { return index < node.input_size() && !node.input(index).empty(); }
  [[nodiscard]] bool has_output(int index) const { return index < node.output_size() && !node.output(index).empty(); }

  // Null where a tensor is left out or not known.
  [[nodiscard]] const graph::TensorFacts* input(int index) const {
    return has_input(index) ? facts_of(node.input(index)) : nullptr;
  }
  [[nodiscard]] const graph::TensorFacts* output(int index) const {
    return has_output(index) ? facts_of(node.output(index)) : nullptr;
  }
  [[nodiscard]] const Tensor* constant(int index) const {
    return input(index) != nullptr ? input(index)->constant.get() : nullptr;
  }

  [[nodiscard]] bool takes_integers(int index) const { return has_input(index) && holds_integers(node.input(index)); }
  [[nodiscard]] bool gives_integers() const { return has_output(0) && holds_integers(node.output(0)); }

  [[nodiscard]] bool has(std::string_view name) const { return attribute(name) != nullptr; }
  [[nodiscard]] std::int64_t integer(std::string_view name, std::int64_t fallback = 0) const {
    return has(name) ? attribute(name)->i() : fallback;
  }
  [[nodiscard]] Shape integers(std::string_view name) const {
    return has(name) ? Shape(attribute(name)->ints().begin(), attribute(name)->ints().end()) : Shape();
  }
  /// Whether a text attribute is one of these. The first is taken to be its default.
  [[nodiscard]] bool is_one_of(std::string_view name, std::initializer_list<std::string_view> texts) const {
    return !has(name) || std::ranges::count(texts, attribute(name)->s()) > 0;
  }
  [[nodiscard]] bool is(std::string_view name, std::string_view text) const {
    return has(name) && attribute(name)->s() == text;
  }

 private:
  [[nodiscard]] const graph::TensorFacts* facts_of(const std::string& name) const {
    const auto found = facts.find(name);
    return found != facts.end() ? &found->second : nullptr;
  }

  [[nodiscard]] bool holds_integers(const std::string& name) const {
    const graph::TensorFacts* known = facts_of(name);
    return known != nullptr ? !is_float(known->dtype) : other_integers.contains(name);
  }

  [[nodiscard]] const proto::AttributeProto* attribute(std::string_view name) const {
    const auto found = std::ranges::find(node.attribute(), name, &proto::AttributeProto::name);
    return found != node.attribute().end() ? &*found : nullptr;
  }
};

}  // namespace saccade::backends::cpu
