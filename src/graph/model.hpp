#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.hpp"

namespace saccade::graph {

/// An input or output as the model declares it. A dynamic size is -1.
struct Port {
  std::string name;
  DType dtype = DType::Float32;
  Shape shape;
  bool has_shape = true;  ///< False where even the rank is not declared.
};

/// A checked ONNX model with its external data read in. It is immutable and cheap to copy.
class Model {
 public:
  static Model load(const std::filesystem::path& path);
  /// From the result of serialize(). `name` stands for the model in messages.
  static Model parse(std::string_view bytes, std::string name);

  [[nodiscard]] const std::string& name() const;
  /// Without those that an initializer supplies.
  [[nodiscard]] const std::vector<Port>& inputs() const;
  [[nodiscard]] const std::vector<Port>& outputs() const;
  [[nodiscard]] const std::map<std::string, std::string>& metadata() const;
  [[nodiscard]] const std::string& producer() const;
  [[nodiscard]] int opset() const;
  [[nodiscard]] std::map<std::string, int> operator_counts() const;

  /// The model as one ONNX file that needs no other.
  [[nodiscard]] std::string serialize() const;
  /// A hash of the graph and of every weight. It copies none of them.
  [[nodiscard]] std::string fingerprint() const;

  /// The IR for these input shapes, one for each of inputs(), with constants folded and nothing unused.
  /// An operator or attribute that is not implemented is refused by name.
  [[nodiscard]] Graph lower(const std::vector<Shape>& input_shapes) const;

  /// The parsed file, which only the code in graph/onnx/ can look into.
  struct Contents;
  [[nodiscard]] const Contents& contents() const { return *contents_; }

 private:
  explicit Model(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}
  std::shared_ptr<const Contents> contents_;
};

}  // namespace saccade::graph
