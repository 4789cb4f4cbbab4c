#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph/model.hpp"

namespace saccade::backends {
class CompiledModel;
}

namespace saccade::engine {

struct EngineFile;

/// An ONNX file, an engine file or a vendor's compiled model, told apart by content, read and checked. It is immutable
/// and cheap to copy.
class ModelFile {
 public:
  explicit ModelFile(const std::filesystem::path& path);
  /// For a model that has no file. Its name serves as the path.
  explicit ModelFile(const graph::Model& model);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// As the ONNX model declares them. In an engine file the sizes are those of its build: only a batch is still -1.
  [[nodiscard]] const std::vector<graph::Port>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<graph::Port>& outputs() const { return outputs_; }
  /// An engine file's holds its model card too.
  [[nodiscard]] const std::map<std::string, std::string>& metadata() const;

  // Each is null for the other kinds of file.
  [[nodiscard]] const EngineFile* engine() const { return engine_.get(); }
  [[nodiscard]] const backends::CompiledModel* compiled() const { return compiled_.get(); }
  /// For an engine file each call parses the model again, which restoring its program does not need. A compiled model
  /// holds none, and throws.
  [[nodiscard]] graph::Model model() const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<const graph::Model> onnx_;
  std::shared_ptr<const EngineFile> engine_;
  std::shared_ptr<const backends::CompiledModel> compiled_;
  std::vector<graph::Port> inputs_;
  std::vector<graph::Port> outputs_;
};

}  // namespace saccade::engine
