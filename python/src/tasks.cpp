#include "tasks.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <future>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "models.hpp"

namespace saccade::python {
namespace {

tasks::Task task_named(std::string_view name) {
  for (const tasks::Task& task : {tasks::Task::Pose, tasks::Task::Detect, tasks::Task::Classify}) {
    if (task.name == name) return task;
  }
  fail("there is no task {}", name);
}

void make_task_options(TaskOptions* self, const std::string& device, const std::optional<std::string>& precision,
                       std::map<std::string, std::string> card) {
  auto* options = new (self) TaskOptions{engine_options(device, precision), std::move(card)};
  options->on_progress = stop_pull_if_interrupted;
}

/// Throws the first failure.
std::vector<Results> results_of(std::vector<pipeline::Outcome> outcomes) {
  std::vector<Results> all;
  all.reserve(outcomes.size());
  for (auto& [results, failure] : outcomes) {
    if (failure) throw Error(*failure);
    all.push_back(std::move(results));
  }
  return all;
}

}  // namespace

SharedTask::SharedTask(tasks::Task task, const std::filesystem::path& model, const TaskOptions& options)
    : session_(load<tasks::Session>(task, model, options)), reader_(session_->gpu(), log_notice) {}

Results SharedTask::run(Picture& picture, const std::optional<Thresholds>& thresholds) {
  check_reach(picture.frame().gpu, session_->device());
  Results results;
  Call().run([&] { results = session_->run(picture.pixels(reader_).view, thresholds.value_or(Thresholds())); });
  return results;
}

std::vector<Results> SharedTask::run_batch(const std::vector<Picture*>& pictures,
                                           const std::optional<Thresholds>& given) {
  for (const Picture* picture : pictures) check_reach(picture->frame().gpu, session_->device());
  const Thresholds thresholds = given.value_or(Thresholds());
  std::vector<Results> results;
  Call().run([&] {
    const bool has_files = std::ranges::any_of(pictures, &Picture::is_encoded);
    results = has_files ? results_of(decode_and_run(pictures, thresholds)) : run_beside_copying(pictures, thresholds);
  });
  for (Picture* picture : pictures) picture->let_go_of_original();
  return results;
}

nb::list SharedTask::run_each(const std::vector<Picture*>& pictures) {
  std::vector<pipeline::Outcome> outcomes;
  Call().run([&] { outcomes = decode_and_run(pictures, {}); });
  nb::list answers;
  for (auto& [results, failure] : outcomes) answers.append(failure ? text_of(*failure) : nb::cast(std::move(results)));
  return answers;
}

std::vector<pipeline::Outcome> SharedTask::decode_and_run(std::span<Picture* const> pictures,
                                                          const Thresholds& thresholds) {
  const auto decode = [&](std::size_t k) {
    pictures[k]->make_owed_copy();
    return pictures[k]->pixels(reader_);
  };
  const int threads = session_->gpu() != kHost ? media::threads_for_engines() : usable_cores();
  return decoding_batches_.run(*session_, pictures.size(), decode, threads, thresholds);
}

std::vector<Results> SharedTask::run_beside_copying(std::span<Picture* const> pictures, const Thresholds& thresholds) {
  std::vector<ImageView> originals;
  for (const Picture* picture : pictures) originals.push_back(picture->frame().view);
  const auto copy_all = [&] {
    // Memory is no faster for more, and the lanes need cores too.
    const int threads = std::max(usable_cores() / 2, 1);
    parallel_for(
        pictures.size(), [&](std::size_t k) { pictures[k]->make_owed_copy(); }, threads);
  };
  std::future<void> copying;
  if (std::ranges::any_of(pictures, &Picture::owes_copy)) copying = std::async(std::launch::async, copy_all);
  std::vector<Results> results = pipeline::run_all(*session_, originals, thresholds);
  if (copying.valid()) copying.get();
  return results;
}

void bind_tasks(nb::module_& module) {
  module.def("default_model", [](std::string_view task) { return task_named(task).default_model; });
  module.def("log_notice", log_notice);

  using Number = std::optional<float>;
  nb::class_<Thresholds>(module, "Thresholds")
      .def(nb::init<Number, Number, Number, Number, std::optional<int>>(), nb::arg("score") = nb::none(),
           nb::arg("iou") = nb::none(), nb::arg("part_score") = nb::none(), nb::arg("peak") = nb::none(),
           nb::arg("max_results") = nb::none());

  nb::class_<TaskOptions>(module, "TaskOptions")
      .def("__init__", make_task_options, nb::arg("device"), nb::arg("precision").none(), nb::arg("card"))
      .def_rw("detector", &TaskOptions::detector)
      .def_rw("hands", &TaskOptions::hands)
      .def_rw("face", &TaskOptions::face)
      .def_rw("keypoints", &TaskOptions::keypoints)
      .def_rw("classes", &TaskOptions::classes)
      .def_rw("tile", &TaskOptions::tile)
      .def_rw("embedder", &TaskOptions::embedder);

  nb::class_<SharedTask>(module, "Task")
      .def("__init__", [](SharedTask* self, std::string_view task, const std::filesystem::path& model,
                          const TaskOptions& options) { new (self) SharedTask(task_named(task), model, options); })
      .def("run", &SharedTask::run, nb::arg("picture"), nb::arg("thresholds").none())
      .def("run_batch", &SharedTask::run_batch, nb::arg("pictures"), nb::arg("thresholds").none())
      .def("run_each", &SharedTask::run_each,
           nb::sig("def run_each(self, pictures: collections.abc.Sequence[Picture], /) -> list[Table | str]"))
      .def("device", [](const SharedTask& self) { return self.session()->device(); })
      .def("columns", [](const SharedTask& self) { return self.session()->blank_results(); });
}

}  // namespace saccade::python
