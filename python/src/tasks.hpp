#pragma once

#include <memory>
#include <span>
#include <vector>

#include "pictures.hpp"
#include "pipeline/batch.hpp"
#include "tasks/session.hpp"

namespace saccade::python {

/// A task, for any number of threads.
class SharedTask {
 public:
  SharedTask(tasks::Task task, const std::filesystem::path& model, const TaskOptions& options);

  Results run(Picture& picture, const std::optional<Thresholds>& thresholds);
  std::vector<Results> run_batch(const std::vector<Picture*>& pictures, const std::optional<Thresholds>& thresholds);
  /// For each picture its table, or the cause of its failure.
  nb::list run_each(const std::vector<Picture*>& pictures);

  [[nodiscard]] const std::shared_ptr<tasks::Session>& session() const { return session_; }

 private:
  std::vector<pipeline::Outcome> decode_and_run(std::span<Picture* const> pictures, const Thresholds& thresholds);
  std::vector<Results> run_beside_copying(std::span<Picture* const> pictures, const Thresholds& thresholds);

  std::shared_ptr<tasks::Session> session_;
  media::PictureReader reader_;
  pipeline::DecodingBatches decoding_batches_;
};

}  // namespace saccade::python
