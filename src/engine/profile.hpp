#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "backends/backend.hpp"
#include "engine/model_file.hpp"

namespace saccade::engine {

constexpr int kBatchLimit = 4096;

/// What EngineOptions mean for one model, on any device.
struct Profile {
  /// At batch 1.
  std::vector<Shape> input_shapes;
  /// Which inputs' first size is the batch.
  std::vector<bool> batched;
  int max_batch = 1;
  /// A batch above 1 is wanted of a model that fixes its own at 1. Each item gets what it would get alone.
  bool exceeds_fixed_batch = false;
  Precision precision = Precision::Default;
  backends::Aim aim = backends::Aim::Latency;
  bool tunes_fully = false;  ///< As in BuildRequest.

  [[nodiscard]] Profile for_one_item() const;
};

Profile make_profile(const ModelFile& file, const EngineOptions& options);

backends::LoadRequest load_request(const Profile& profile, int ordinal, const EngineOptions& options);
backends::BuildRequest build_request(const ModelFile& file, const Profile& profile, int ordinal,
                                     const EngineOptions& options);

/// An array from the file `path`, in an input's type. NumPy makes float64 and int64 unless told otherwise, so widths
/// are converted. Integers for floats are not: nothing says how pixels should be scaled.
Tensor fitted_to(const graph::Port& port, Tensor tensor, const std::string& path, const EngineOptions& options);

/// Passes the text to on_notice, if that is set.
void notify(const EngineOptions& options, std::string_view text);

constexpr bool is_quantised(Precision precision) { return precision == Precision::Int8 || precision == Precision::Fp8; }

/// Such as "default", "fp16" or "int8".
std::string_view precision_name(Precision precision);
std::optional<Precision> precision_named(std::string_view name);
/// Such as " in fp16". Empty for a compiled model that has no single one.
std::string in_precision(Precision precision);

// In lower case, and empty where unknown.
std::string_view layout_name(TensorLayout layout);
std::string_view colour_name(ColourSpace colour);

}  // namespace saccade::engine
