#pragma once

#include "backends/cuda/codegen/recipes.hpp"
#include "backends/cuda/tuning/launch_options.hpp"

// What timing has found, kept in the kernel cache for later builds.
namespace saccade::backends::cuda {

/// Outcomes for the steps of one model at one batch, which also serve pictures of a similar size.
class SimilarSizes {
 public:
  SimilarSizes(const BuildRequest& request, const Target& target, int batch);

  /// `size` grows in step with the pictures' area. It is found within a factor of 1.4, and never beyond 2.9.
  /// A full tuning finds nothing.
  [[nodiscard]] std::optional<std::string> find(std::string_view step, double size) const;
  void store(std::string_view step, double size, std::string_view outcome) const;

 private:
  [[nodiscard]] std::string key_of(std::string_view step, double octave) const;

  std::string scope_;
  bool is_full_tuning_;
};

/// The picks of one plan. A layer that has one compiles and times no other recipe.
class TimingCache {
 public:
  /// `source_hashes` are those of the recipes' modules.
  TimingCache(const BuildRequest& request, const Target& target, int batch, std::span<const std::string> source_hashes);

  /// Settles each layer that is known from any engine, or from the same model at a similar size, and leaves it only
  /// that recipe. A full tuning does not settle for the winner of a lesser one.
  std::vector<Pick> recall(std::vector<Choice>& plan);
  /// Stores the other layers' picks.
  void remember(const std::vector<Choice>& plan, const std::vector<Pick>& picks) const;

 private:
  [[nodiscard]] std::optional<Pick> pick_from(const std::optional<std::string>& entry, const Choice& choice) const;

  std::string target_;
  bool is_full_tuning_;
  SimilarSizes similar_;
  std::span<const std::string> source_hashes_;
  std::vector<std::string> keys_;  ///< For each layer.
};

}  // namespace saccade::backends::cuda
