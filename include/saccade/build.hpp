#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "saccade/engine.hpp"

// Writing engine files and quantised models. See docs/engines.md and docs/quantisation.md.
namespace saccade {

struct BuildOptions {
  /// A precision of Int8 or Fp8 needs `calibration`, unless the model is quantised already.
  EngineOptions engine{};
  /// A folder of pictures or videos, a video, or .npy files, like what the model will see.
  std::filesystem::path calibration{};
  /// For a model that takes crops: the one that finds them, by default as in the model's task.
  std::filesystem::path detector{};
  /// Layers stay in floats until the results agree this well with FP32's, from 0 to 1. The default depends on the task.
  std::optional<double> agreement{};
  bool overwrite = false;  ///< Whether it may replace a file that Saccade did not write.
  /// Called on the caller's thread. It may throw to cancel.
  std::function<void(std::string_view step, std::uint64_t done, std::uint64_t total)> on_progress{};
};

/// A layer with weights that was not quantised.
struct FloatLayer {
  std::string name;
  std::string reason;  ///< "sensitive", or why 8 bits would not be faster.
};

/// The agreement and both times are measured on the device that was built for.
struct CalibrationReport {
  int calibration_samples = 0;
  int held_out_samples = 0;
  double agreement = 0;  ///< With FP32's results on the samples that were held out.
  double wanted_agreement = 0;
  int quantised_layers = 0;
  double quantised_share = 0;  ///< Of the multiplications by weights.
  std::vector<FloatLayer> float_layers{};
  /// For the largest batch.
  double microseconds = 0;
  double float_microseconds = 0;
  Precision float_precision = Precision::Default;

  [[nodiscard]] double speed_up() const { return float_microseconds / microseconds; }
};

struct BuildReport {
  std::string device;
  Precision precision = Precision::Default;  ///< Int8 or Fp8 for a quantised model.
  int max_batch = 1;
  std::optional<CalibrationReport> calibration{};
};

/// Writes an engine file, as `saccade build` does. A name that ends in .plan gets a TensorRT plan, and for a quantised
/// model one that ends in .onnx gets a QDQ model. `model` is a file or a name from the model list.
BuildReport build(const std::filesystem::path& model, const std::filesystem::path& output,
                  const BuildOptions& options = {});

}  // namespace saccade
