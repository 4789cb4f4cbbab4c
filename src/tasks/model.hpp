#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/model_file.hpp"
#include "saccade/tasks.hpp"
#include "tasks/decoder.hpp"
#include "tasks/feed.hpp"
#include "tasks/network.hpp"

namespace saccade::tasks {

struct ModelOptions {
  EngineOptions engine;
  std::map<std::string, std::string> card;  ///< As TaskOptions has it.
  std::vector<std::string> classes;         ///< The labels or indices of those to keep. Empty for all.
  ops::Size likely_picture{640, 480};
  backends::Aim aim = backends::Aim::Latency;
  bool shares_sizes = false;  ///< Pictures of many aspects may come. See Feed::use_canvases().
};

/// A model at one input size: how it is fed, run and read.
struct SizedModel {
  ops::InputFormat format;
  Network network;
  std::shared_ptr<const Decoder> decoder;
};

/// A model with its card, its family and its labels settled. Once made, it is immutable and thread-safe.
class Model {
 public:
  /// Loads it for the likely picture, so that a bad model or device shows at once.
  Model(Task task, const std::filesystem::path& path, const ModelOptions& options);

  /// A copy that keeps only the classes with these labels or indices.
  [[nodiscard]] std::shared_ptr<const Model> only_classes(const std::vector<std::string>& classes) const;

  /// For the likely picture.
  [[nodiscard]] const SizedModel& likely() const { return first_; }
  /// For batches of 1. It may build an engine, unless the size is that of the likely picture.
  [[nodiscard]] SizedModel at_size(ops::Size input) const;
  /// The network for batches up to `batch`. Its outputs are not checked.
  [[nodiscard]] Network network(ops::Size input, int batch) const;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const EngineOptions& engine_options() const { return options_; }  ///< With the device settled.
  [[nodiscard]] const Card& card() const { return card_; }
  [[nodiscard]] const Inputs& inputs() const { return inputs_; }
  [[nodiscard]] const Family& family() const { return *family_; }
  [[nodiscard]] const Feed& feed() const { return feed_; }
  /// Whether ModelOptions::shares_sizes makes a difference.
  [[nodiscard]] bool gains_from_canvases() const;
  [[nodiscard]] const Skeleton& skeleton() const { return skeleton_; }
  [[nodiscard]] const std::vector<std::string>& labels() const { return labels_; }
  /// The card's, else the family's. They have a score and a max_results.
  [[nodiscard]] Thresholds thresholds() const;
  /// Throws where the rows that were found in a picture show that the model is misread.
  void check_rows(const ops::RowLayout& layout, std::span<const float> rows) const;

 private:
  void check_against_model(const ModelOptions& options) const;
  [[nodiscard]] std::pair<ops::Size, Network> first_network(ops::Size likely_picture) const;
  void settle_labels();
  void settle_classes(const std::vector<std::string>& classes);
  void tell_assumptions() const;
  [[nodiscard]] bool is_taken_for_coco() const;
  [[nodiscard]] std::shared_ptr<const Decoder> decoder_of(const Reading& reading) const;

  engine::ModelFile file_;
  std::string name_;
  EngineOptions options_;
  backends::Aim aim_;
  Card card_;
  Inputs inputs_;
  const Family* family_;
  Feed feed_;
  Skeleton skeleton_;
  std::vector<std::string> labels_;
  std::vector<std::uint8_t> wanted_classes_;  ///< 1 for each to keep. Empty for all.
  Reading reading_;                           ///< That of first_.
  SizedModel first_;
};

}  // namespace saccade::tasks
