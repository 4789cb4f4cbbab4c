#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.hpp"
#include "graph/model.hpp"
#include "saccade/engine.hpp"

namespace saccade::engine {

/// The contents of an engine file, whose layout is in docs/engines.md. A cache entry is one that has only a target and
/// a program.
struct EngineFile {
  std::vector<graph::Port> inputs;
  std::vector<graph::Port> outputs;
  std::map<std::string, std::string> metadata;
  /// As they were asked for.
  Precision precision = Precision::Default;
  int max_batch = 1;
  /// Int8 or Fp8 for a quantised model, which spares parsing it to know.
  Precision quantised = Precision::Default;

  /// What the program is valid for: its back end's name, then Backend::target().
  std::string target;
  Precision program_precision = Precision::Default;
  int program_batch = 1;
  std::size_t weight_bytes = 0;
  std::size_t arena_bytes = 0;

  std::string_view program;  ///< From Program::serialize().
  std::string_view model;    ///< From Model::serialize().
  /// What those two point into, in a file that was read.
  std::shared_ptr<const std::string> storage;
};

/// Judges by the first bytes, and lets one of them be wrong, so that such damage is named for what it is.
bool is_engine_file(const std::filesystem::path& path);

/// Refuses a file that is cut off, altered, or of a later format.
EngineFile read_engine_file(const std::filesystem::path& path);
void write_engine_file(const std::filesystem::path& path, const EngineFile& engine, Durable durable = Durable::Yes);

}  // namespace saccade::engine
