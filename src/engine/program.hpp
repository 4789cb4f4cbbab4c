#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "backends/backend.hpp"
#include "engine/model_file.hpp"
#include "saccade/engine.hpp"

namespace saccade::engine {

/// Chooses a device, then restores the program from the engine file or the cache, or else builds and caches it.
/// An engine file's program may have a larger max_batch than was asked for.
std::shared_ptr<const backends::Program> load_program(const ModelFile& file, const EngineOptions& options,
                                                      backends::Aim aim = backends::Aim::Latency);

/// The same, with all the time that the fastest program needs.
std::shared_ptr<const backends::Program> tuned_program(const ModelFile& file, const EngineOptions& options);

/// The back end whose own format a file's name stands for, or null.
const backends::Backend* vendor_of(const std::filesystem::path& path);

/// Tunes it so, and writes the result to `path` as an engine file with `metadata` in place of the model's.
/// A name that stands for a vendor's format, such as model.plan, gets the program alone in that format.
std::shared_ptr<const backends::Program> save_engine(const ModelFile& file, const EngineOptions& options,
                                                     const std::map<std::string, std::string>& metadata,
                                                     const std::filesystem::path& path);

}  // namespace saccade::engine
