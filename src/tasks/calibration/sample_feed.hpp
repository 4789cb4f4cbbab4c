#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tasks/calibration/judge.hpp"
#include "tasks/compile/card_feed.hpp"

namespace saccade::tasks {

/// Makes a model's inputs from pictures, as its task would. A model that takes crops gets them from the stages before
/// it, which run in FP32 on the CPU.
class SampleFeed {
 public:
  /// `shapes` has one for each input. `detector` is the stage before, or empty for the task's default.
  SampleFeed(const engine::ModelFile& file, const CardFeed& card_feed, std::vector<Shape> shapes,
             const std::filesystem::path& detector, const EngineOptions& options);
  SampleFeed(const SampleFeed&) = delete;
  SampleFeed& operator=(const SampleFeed&) = delete;
  ~SampleFeed();

  [[nodiscard]] const Judge& judge() const { return judge_; }
  /// One for the whole picture, or one for each of its best few crops.
  std::vector<Tensors> samples_of(const Image& picture);

 private:
  class Crops;

  const CardFeed& card_feed_;
  std::vector<Shape> shapes_;
  std::optional<Model> model_;  ///< Where it has a family.
  EngineOptions on_cpu_;
  std::filesystem::path path_;
  std::filesystem::path detector_;
  Judge judge_;
  std::unique_ptr<Crops> crops_;
};

}  // namespace saccade::tasks
