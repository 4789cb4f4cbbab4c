#pragma once

#include <atomic>
#include <filesystem>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "saccade/preprocess.hpp"
#include "saccade/tasks.hpp"
#include "tasks/request.hpp"
#include "tasks/task.hpp"
#include "tasks/workload.hpp"

namespace saccade::tasks {

struct Cascade;
class CascadeRunner;
class Model;

/// A task, ready to run: its models, and an engine for each input size that was used lately. Several threads may run
/// it at once: they share the engines, and each borrows a runner.
class Session : public std::enable_shared_from_this<Session> {
 public:
  /// `model` is a path or a name from the list.
  Session(Task task, const std::filesystem::path& model, const TaskOptions& options, Workload workload = {});
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  /// Any number of pictures, of any sizes. Neighbours with the same input size and thresholds share a batch.
  void run(std::span<const Request> requests);
  Results run(const ImageView& picture, const Thresholds& thresholds = {});
  /// Builds the engine for pictures of this size unless it is there, so that run() need not. Other sizes run meanwhile.
  void prepare(ops::Size picture);
  /// Gets ready for so many threads to run batches of the likely picture. While decoders open, the driver takes ten
  /// times as long for that, and holds them up too.
  void prepare_runners(int count, const Thresholds& thresholds);

  /// This one if it serves, or else one with the same models and device, which is kept. Only for a shared session.
  std::shared_ptr<Session> for_workload(const Workload& workload);

  /// The most pictures that it runs at once.
  [[nodiscard]] int batch() const { return batch_; }
  /// How many runs the device takes side by side.
  [[nodiscard]] int parallel_runs() const;
  /// The GPU whose memory pictures may be in, or -1.
  [[nodiscard]] int gpu() const;
  [[nodiscard]] const std::string& device() const;
  [[nodiscard]] Task task() const { return task_; }
  [[nodiscard]] const TaskOptions& options() const { return options_; }
  /// The one that was named.
  [[nodiscard]] const Model& model() const;
  /// The files of all its models, that one's first.
  [[nodiscard]] const std::vector<std::filesystem::path>& model_paths() const;
  /// Whether `peak` only hides keypoints, and so may be 0.
  [[nodiscard]] bool places_hidden_keypoints() const;
  [[nodiscard]] const Legend& legend() const;
  /// Without rows, but with the legend and the columns that all have.
  [[nodiscard]] Results blank_results() const;
  [[nodiscard]] float score_threshold() const;
  /// Where a picture of this size lies in the first network's input.
  [[nodiscard]] ops::Placement placement(ops::Size picture) const;

 private:
  struct Sized;

  [[nodiscard]] ops::Size input_size(ops::Size picture) const;
  [[nodiscard]] Thresholds settled(const Thresholds& given) const;
  std::shared_ptr<Sized> engine_for(ops::Size input);
  std::unique_ptr<CascadeRunner> borrow_runner(Sized& sized);
  std::size_t run_batch(std::span<const Request> requests);
  void turn_to_fp32(std::string_view overflow);
  [[nodiscard]] TaskOptions options_for_sibling() const;

  Task task_;
  TaskOptions options_;
  Workload workload_;
  std::unique_ptr<const Cascade> cascade_;
  int batch_ = 1;
  std::mutex mutex_;                         ///< For sizes_ and their idle runners.
  std::list<std::shared_ptr<Sized>> sizes_;  ///< The latest to be used is first.
  std::mutex siblings_mutex_;
  std::vector<std::shared_ptr<Session>> siblings_;
  std::unique_ptr<Session> fp32_;
  std::atomic<bool> has_overflowed_ = false;  ///< Then fp32_ does all the work.
};

/// Throws where one is outside its range.
void check_thresholds(const Thresholds& thresholds);

}  // namespace saccade::tasks
