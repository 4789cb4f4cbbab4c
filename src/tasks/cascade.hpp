#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "tasks/model.hpp"
#include "tasks/skeletons.hpp"
#include "tasks/stage.hpp"
#include "tasks/workload.hpp"

namespace saccade::tasks {

/// What a task is made of: a first model that looks at pictures or tiles, and stages on crops. Immutable.
struct Cascade {
  std::shared_ptr<const Model> main;         ///< The one that the user named.
  std::shared_ptr<const Model> first;        ///< The same, unless that needs a detector before it.
  std::vector<std::filesystem::path> paths;  ///< Of all its models, the main one first.
  int tile = 0;
  int tile_batch = 1;
  std::vector<CropStage> crops;  ///< Each comes after its parent.
  Thresholds thresholds;         ///< Unless a call has its own.
  Results blank;                 ///< The legend, and the columns as the stages fill them.
  /// Columns that are made of the keypoints at the end. The keypoints' own comes last.
  std::vector<std::pair<Column<Keypoint> Results::*, PartMapping>> mappings;
};

/// Loads every model that the options ask for, but the first only for the likely picture.
Cascade load_cascade(Task task, const std::filesystem::path& model, const TaskOptions& options,
                     const Workload& workload);

}  // namespace saccade::tasks
