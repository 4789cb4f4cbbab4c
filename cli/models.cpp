#include "models.hpp"

#include <algorithm>
#include <charconv>

#include "console.hpp"
#include "core/error.hpp"
#include "core/npy.hpp"
#include "engine/names.hpp"
#include "engine/profile.hpp"
#include "models/locate.hpp"

namespace saccade::cli {
namespace {

EngineOptions device_options(const Arguments& arguments) {
  return {.device = arguments.device.value_or("auto"), .precision = arguments.precision, .on_notice = remark};
}

/// Splits NAME=VALUE, where either may hold a '='. A model with one input needs no name.
std::pair<const graph::Port*, std::string> split_by_input(const std::string& text, const engine::ModelFile& file,
                                                          std::string_view flag) {
  const std::vector<graph::Port>& ports = file.inputs();
  for (std::size_t at = text.find('='); at != std::string::npos; at = text.find('=', at + 1)) {
    if (const auto index = engine::index_named(ports, text.substr(0, at))) return {&ports[*index], text.substr(at + 1)};
  }
  const std::size_t equals = text.find('=');
  std::error_code ignored;
  if (ports.size() == 1 && (equals == std::string::npos || std::filesystem::exists(text, ignored))) {
    return {ports.data(), text};
  }
  if (equals == std::string::npos) fail_usage("{} {}: put NAME= first, one of {}", flag, text, engine::names_of(ports));
  fail("{} has no input '{}'; it has {}", file.path().string(), text.substr(0, equals), engine::names_of(ports));
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (const char* at = text.begin();; ++at) {
    const auto [end, error] = std::from_chars(at, text.end(), shape.emplace_back());
    at = end;
    if (error != std::errc() || shape.back() < 1 || (at != text.end() && *at != 'x' && *at != 'X' && *at != ',')) {
      fail_usage("--shape takes sizes of at least 1, as in NAME=1x3x224x224, not '{}'", text);
    }
    if (at == text.end()) return shape;
  }
}

}  // namespace

std::filesystem::path find_model(const Arguments& arguments, FileLedger& files) {
  const std::string name = arguments.model.empty() ? std::string(arguments.task->default_model) : arguments.model;
  std::filesystem::path path = models::locate(name, {remark, show_progress});
  clear_progress();
  files.will_read(path);
  // Whatever gets such a name is taken for the model's card.
  for (const std::filesystem::path& card : tasks::card_paths(path)) files.will_read(card);
  for (const std::string& other : {arguments.detector, arguments.embedder}) {
    if (!other.empty()) files.will_read(other);
  }
  if (const auto labels = arguments.card.find("labels"); labels != arguments.card.end())
    files.will_read(labels->second);
  return path;
}

EngineOptions engine_options(const Arguments& arguments, const engine::ModelFile& file) {
  EngineOptions options = device_options(arguments);
  options.max_batch = arguments.batch;
  for (const std::string& text : arguments.shapes) {
    const auto [port, sizes] = split_by_input(text, file, "--shape");
    if (!options.shapes.emplace(port->name, parse_shape(sizes)).second) {
      fail_usage("--shape names '{}' twice", port->name);
    }
  }
  return options;
}

TaskOptions task_options(const Arguments& arguments) {
  return {.engine = device_options(arguments),
          .card = arguments.card,
          .detector = arguments.detector,
          .hands = arguments.hands,
          .face = arguments.face,
          .keypoints = arguments.keypoints,
          .classes = arguments.classes,
          .tile = arguments.tile,
          .embedder = arguments.embedder};
}

std::map<std::string, Tensor> read_tensors(const Arguments& arguments, const engine::ModelFile& file,
                                           EngineOptions& options, FileLedger& files) {
  std::map<std::string, Tensor> tensors;
  for (const std::string& text : arguments.tensors) {
    const auto [port, path] = split_by_input(text, file, "--input");
    if (tensors.contains(port->name)) fail_usage("--input names '{}' twice", port->name);
    files.will_read(path);
    tensors[port->name] = engine::fitted_to(*port, read_npy(path), path, options);
    options.shapes.emplace(port->name, tensors[port->name].shape);
  }
  for (const graph::Port& port : file.inputs()) {
    if (tensors.contains(port.name)) continue;
    fail("{} needs its input '{}', {} {}: add --input {}=FILE.npy", file.path().string(), port.name,
         name_of(port.dtype), to_string(port.shape), port.name);
  }
  return tensors;
}

}  // namespace saccade::cli
