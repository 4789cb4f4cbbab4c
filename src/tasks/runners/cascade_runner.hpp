#pragma once

#include <memory>
#include <span>
#include <vector>

#include "tasks/cascade.hpp"
#include "tasks/pictures.hpp"
#include "tasks/runners/crop_graph.hpp"
#include "tasks/runners/runner.hpp"

namespace saccade::tasks {

/// All the stages of a task, for one size of the first and one thread at a time.
class CascadeRunner {
 public:
  /// Both must outlive it.
  CascadeRunner(const Cascade& cascade, const Stage& first);

  /// No more pictures than the first stage's batch.
  void run(std::span<const Request> requests, const Thresholds& thresholds);
  /// Records the graphs for every batch of pictures.
  void prepare(const Thresholds& thresholds) {
    if (cascade_.tile == 0) first_runner_->prepare(thresholds);
  }
  /// The crops that a stage took in the last run. They have pixels only where it ran on the CPU.
  [[nodiscard]] std::span<const ops::Region> crops(std::size_t stage) const { return crop_rows_[stage].regions; }

 private:
  [[nodiscard]] std::unique_ptr<Runner> runner_for(const Stage& stage);
  [[nodiscard]] ops::Placement place(ops::Size picture) const;
  void run_pictures(std::span<const Request> requests, const Thresholds& thresholds);
  void run_tiles(std::span<const Request> requests, const Thresholds& thresholds);
  void run_crops(std::size_t index, const Thresholds& thresholds);
  [[nodiscard]] ops::CropOrigin owner_of(int stage, ops::CropOrigin origin) const;
  void fill_columns(std::size_t index, std::span<const Request> requests) const;
  void finish(const Thresholds& thresholds, Results& results) const;

  const Cascade& cascade_;
  const Stage& first_;
  ops::RowLayout first_layout_;
  Pictures pictures_;
  std::unique_ptr<CropGraph> crop_graph_;  ///< If set, the first runner runs it, and there are no crop runners.
  std::unique_ptr<Runner> first_runner_;
  std::vector<std::unique_ptr<Runner>> crop_runners_;
  StageRows first_rows_;  ///< A region for each picture.
  std::vector<StageRows> crop_rows_;
};

}  // namespace saccade::tasks
