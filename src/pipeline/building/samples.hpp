#pragma once

#include <filesystem>
#include <vector>

#include "pipeline/sinks/file_ledger.hpp"
#include "tasks/calibration/calibration.hpp"
#include "tasks/calibration/sample_feed.hpp"

namespace saccade::pipeline {

/// What a user gives to calibrate on: pictures and videos, or .npy files.
class CalibrationSource {
 public:
  /// It only lists the files.
  CalibrationSource(std::filesystem::path path, const engine::ModelFile& model, FileLedger& files);

  [[nodiscard]] bool has_arrays() const { return !arrays_.empty(); }
  /// Gives the options the sizes of the arrays, for the inputs that they do not name.
  void settle_sizes(EngineOptions& options) const;

  // Both take evenly spread samples, pass over blank and repeated ones, and throw if too few are left.
  [[nodiscard]] tasks::Samples read_arrays(const std::vector<Shape>& shapes, const EngineOptions& options) const;
  [[nodiscard]] tasks::Samples read_pictures(tasks::SampleFeed& feed, const std::vector<Shape>& shapes,
                                             const EngineOptions& options, const tasks::Progress& progress) const;

 private:
  using Paths = std::vector<std::filesystem::path>;

  std::filesystem::path path_;
  const engine::ModelFile& model_;
  Paths pictures_;
  Paths videos_;
  std::vector<Paths> arrays_;  ///< For each input.
};

}  // namespace saccade::pipeline
