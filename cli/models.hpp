#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "commands.hpp"
#include "core/tensor.hpp"
#include "engine/model_file.hpp"
#include "saccade/tasks.hpp"
#include "tasks/compile/card_feed.hpp"

// From the command line to a model and its options.
namespace saccade::cli {

/// The file that the arguments mean: by its path, by its name in the list, or as the task's default.
std::filesystem::path find_model(const Arguments& arguments, FileLedger& files);

/// With --shape, --batch and --max-batch.
EngineOptions engine_options(const Arguments& arguments, const engine::ModelFile& file);

using tasks::take_sizes_from_card;

TaskOptions task_options(const Arguments& arguments);

/// The tensors of --input, by name: one for each input of the model, in its dtype. Their shapes go into `options`.
std::map<std::string, Tensor> read_tensors(const Arguments& arguments, const engine::ModelFile& file,
                                           EngineOptions& options, FileLedger& files);

/// Calls `use` with the Pose, Detector or Classifier that the arguments ask for, made ready for `picture` if any.
template <typename Use>
auto with_task(const Arguments& arguments, const std::filesystem::path& model, const Image* picture, Use use) {
  TaskOptions options = task_options(arguments);
  if (picture != nullptr) {
    options.likely_width = picture->width;
    options.likely_height = picture->height;
  }
  if (arguments.task == tasks::Task::Pose) return use(Pose(model, options));
  if (arguments.task == tasks::Task::Detect) return use(Detector(model, options));
  return use(Classifier(model, options));
}

}  // namespace saccade::cli
