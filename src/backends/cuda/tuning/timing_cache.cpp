#include "backends/cuda/tuning/timing_cache.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <sstream>

#include "backends/cuda/target.hpp"
#include "backends/cuda/tuning/tuning.hpp"
#include "core/error.hpp"
#include "core/hash.hpp"
#include "gpu/disk_cache.hpp"

// The target's name is in every key, and holds the version of the entries' format.
namespace saccade::backends::cuda {
namespace {

/// Tells a recipe from the others of its layer.
std::string signature_of(const Recipe& recipe) {
  std::string signature = recipe.description + ';';
  for (const Call& call : recipe.calls) {
    signature += fmt::format(" {} of {} with {}", call.grid[0], call.threads, call.shared_bytes);
  }
  return signature;
}

double size_of_work(const Layer& layer) { return layer.flops > 0 ? layer.flops : layer.bytes; }

}  // namespace

SimilarSizes::SimilarSizes(const BuildRequest& request, const Target& target, int batch)
    : scope_(fmt::format("similar {} {} {} {}", name_target(target), request.model.name(),
                         static_cast<int>(request.precision), batch)),
      is_full_tuning_(request.tunes_fully) {}

std::string SimilarSizes::key_of(std::string_view step, double octave) const {
  return content_hash(fmt::format("{} {} {}", scope_, step, std::floor(octave)));
}

std::optional<std::string> SimilarSizes::find(std::string_view step, double size) const {
  if (is_full_tuning_) return std::nullopt;
  const double octave = std::log2(size + 1);
  const std::optional<std::string> outcome = gpu::find_in_kernel_cache(key_of(step, octave));
  const bool is_in_upper_half = std::round(octave) > octave;
  return outcome ? outcome : gpu::find_in_kernel_cache(key_of(step, octave + (is_in_upper_half ? 1 : -1)));
}

void SimilarSizes::store(std::string_view step, double size, std::string_view outcome) const {
  gpu::store_in_kernel_cache(key_of(step, std::log2(size + 1)), outcome);
}

TimingCache::TimingCache(const BuildRequest& request, const Target& target, int batch,
                         std::span<const std::string> source_hashes)
    : target_(name_target(target)),
      is_full_tuning_(request.tunes_fully),
      similar_(request, target, batch),
      source_hashes_(source_hashes) {}

// An entry says whether the tuning was full, and has the winner's options, the hash of its source, and its signature.
std::optional<Pick> TimingCache::pick_from(const std::optional<std::string>& entry, const Choice& choice) const {
  std::istringstream fields(entry.value_or(""));
  Pick pick{.is_settled = true};
  bool was_full = false;
  std::string source;
  std::string signature;
  std::getline(fields >> was_full >> pick.options >> source >> std::ws, signature);
  if (!fields || (is_full_tuning_ && !was_full)) return std::nullopt;

  // At another size a GEMM has the same source and other launches. A generated kernel has only the same description.
  const auto likeness = [&](const Recipe& recipe) {
    const std::string own = signature_of(recipe);
    return std::pair(source_hashes_[recipe.module] == source, std::ranges::mismatch(own, signature).in1 - own.begin());
  };
  const auto likest = std::ranges::max_element(choice.recipes, {}, likeness);
  const auto [has_same_source, common_length] = likeness(*likest);
  if (!has_same_source && common_length <= std::ssize(likest->description)) return std::nullopt;
  pick.recipe = likest - choice.recipes.begin();
  return pick;
}

std::vector<Pick> TimingCache::recall(std::vector<Choice>& plan) {
  std::map<std::string, std::optional<Pick>> found;
  std::vector<Pick> picks(plan.size());
  for (std::size_t i = 0; i < plan.size(); ++i) {
    const Layer& layer = plan[i].layer;
    std::string text = fmt::format("timing {} {} {}{}", target_, layer.work, layer.bytes, neighbours_of(plan, i));
    for (const Recipe& recipe : plan[i].recipes) text += source_hashes_[recipe.module] + signature_of(recipe);
    const auto [entry, is_new] = found.try_emplace(keys_.emplace_back(content_hash(text)));
    auto& [key, pick] = *entry;
    if (is_new) pick = pick_from(gpu::find_in_kernel_cache(key), plan[i]);
    if (is_new && !pick) pick = pick_from(similar_.find(layer.name, size_of_work(layer)), plan[i]);
    if (!pick) continue;
    plan[i].recipes = {plan[i].recipes[pick->recipe]};
    picks[i] = {0, pick->options, true};
  }
  return picks;
}

void TimingCache::remember(const std::vector<Choice>& plan, const std::vector<Pick>& picks) const {
  std::set<std::string_view> stored;
  for (std::size_t i = 0; i < plan.size(); ++i) {
    if (picks[i].is_settled || !stored.insert(keys_[i]).second) continue;
    const Recipe& winner = plan[i].recipes[picks[i].recipe];
    const std::string entry = fmt::format("{:d} {} {} {}", is_full_tuning_, picks[i].options.to_string(),
                                          source_hashes_[winner.module], signature_of(winner));
    gpu::store_in_kernel_cache(keys_[i], entry);
    similar_.store(plan[i].layer.name, size_of_work(plan[i].layer), entry);
  }
}

}  // namespace saccade::backends::cuda
