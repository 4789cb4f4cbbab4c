#include "engine/model_file.hpp"

#include "backends/compiled_model.hpp"
#include "backends/table.hpp"
#include "core/error.hpp"
#include "core/trace.hpp"
#include "engine/engine_file.hpp"

namespace saccade::engine {
namespace {

std::shared_ptr<const backends::CompiledModel> open_compiled(const std::filesystem::path& path) {
  for (const backends::Backend* backend : backends::all()) {
    if (backend->open == nullptr) continue;
    if (auto compiled = backend->open(path)) return compiled;
  }
  return nullptr;
}

std::vector<graph::Port> declared_ports(const std::vector<TensorInfo>& tensors) {
  std::vector<graph::Port> ports;
  ports.reserve(tensors.size());
  for (const TensorInfo& tensor : tensors) ports.push_back({tensor.name, tensor.dtype, tensor.shape});
  return ports;
}

}  // namespace

ModelFile::ModelFile(const std::filesystem::path& path) : path_(path) {
  const trace::Span span("open model", path.native());
  if (is_engine_file(path)) {
    engine_ = std::make_shared<const EngineFile>(read_engine_file(path));
    if (engine_->model.empty()) fail("{} is a cache entry, not an engine file: use `saccade build`", path.string());
    inputs_ = engine_->inputs;
    outputs_ = engine_->outputs;
    return;
  }
  compiled_ = open_compiled(path);
  if (!compiled_) onnx_ = std::make_shared<const graph::Model>(graph::Model::load(path));
  inputs_ = compiled_ ? declared_ports(compiled_->inputs) : onnx_->inputs();
  outputs_ = compiled_ ? declared_ports(compiled_->outputs) : onnx_->outputs();
}

ModelFile::ModelFile(const graph::Model& model)
    : path_(model.name()),
      onnx_(std::make_shared<const graph::Model>(model)),
      inputs_(model.inputs()),
      outputs_(model.outputs()) {}

const std::map<std::string, std::string>& ModelFile::metadata() const {
  if (compiled_) return compiled_->metadata;
  return engine_ ? engine_->metadata : onnx_->metadata();
}

graph::Model ModelFile::model() const {
  if (compiled_) {
    fail("{} is already compiled for {}: this needs the ONNX file that it was made from", path_.string(),
         compiled_->backend);
  }
  if (!engine_) return *onnx_;
  const trace::Span span("parse model");
  return graph::Model::parse(engine_->model, path_.string());
}

}  // namespace saccade::engine
