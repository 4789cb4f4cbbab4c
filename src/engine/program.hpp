#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "backends/backend.hpp"
#include "engine/model_file.hpp"
#include "engine/profile.hpp"
#include "saccade/engine.hpp"

namespace saccade::engine {

/// Chooses a device, then restores the program from the engine file or the cache, or else builds and caches it.
/// An engine file's program may have a larger max_batch than was asked for.
std::shared_ptr<const backends::Program> load_program(const ModelFile& file, const EngineOptions& options,
                                                      backends::Aim aim = backends::Aim::Latency);

/// Default unless it is quantised.
Precision quantised_precision_of(const ModelFile& file);
/// Such as " in fp16, quantised to int8".
std::string in_precisions(const ModelFile& file, const backends::Program& program);

/// The back end whose own format a file's name stands for, or null.
const backends::Backend* vendor_of(const std::filesystem::path& path);

/// A program that was given all the time that the fastest one needs, for the file `path`.
class TunedEngine {
 public:
  TunedEngine(const ModelFile& file, const EngineOptions& options, std::filesystem::path path);

  [[nodiscard]] const graph::Model& model() const { return model_; }
  [[nodiscard]] const std::shared_ptr<const backends::Program>& program() const { return program_; }

  /// Writes the engine file, with `metadata` in place of the model's. A name that stands for a vendor's format, such as
  /// model.plan, gets the program alone in that format.
  void save(const std::map<std::string, std::string>& metadata) const;

 private:
  graph::Model model_;
  Profile profile_;
  std::filesystem::path path_;
  std::shared_ptr<const backends::Program> program_;
  std::string target_;
  int program_batch_ = 1;
};

}  // namespace saccade::engine
