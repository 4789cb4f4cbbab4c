#include "tasks/runners/cascade_runner.hpp"

#include <algorithm>
#include <utility>

#include "core/trace.hpp"
#include "ops/regions/crops.hpp"
#include "tasks/results.hpp"
#include "tasks/tile_merge.hpp"
#include "tasks/tiles.hpp"

namespace saccade::tasks {
namespace {

/// What the tiles of a picture have found together, as rows of the picture itself.
constexpr ops::RowLayout kMergedBoxes{.width = 4, .box = 0};

ops::Placement whole(const ImageView& picture) { return {0, 0, picture.width, picture.height}; }

/// Runs any number of regions, and calls take(index, findings) for each. Before the regions up to an index run,
/// bring(end) is called for their pixels, while the batch before them runs. The smallest batch comes first, since
/// nothing hides the wait for its pixels.
template <typename Take, typename Bring = void (*)(std::size_t)>
void run_in_batches(
    Runner& runner, std::size_t batch, std::span<const ops::Region> regions, const Thresholds& thresholds,
    const Take& take, Bring bring = [](std::size_t) {}) {
  if (regions.empty()) return;
  std::size_t end = (regions.size() - 1) % batch + 1;
  bring(end);
  for (std::size_t first = 0; first < regions.size(); first = std::exchange(end, end + batch)) {
    runner.start(regions.subspan(first, end - first), thresholds);
    if (end < regions.size()) bring(end + batch);
    runner.wait();
    for (std::size_t k = first; k < end; ++k) take(k, runner.findings(static_cast<int>(k - first)));
  }
}

}  // namespace

CascadeRunner::CascadeRunner(const Cascade& cascade, const Stage& first)
    : cascade_(cascade),
      first_(first),
      first_layout_(first.model.decoder->layout()),
      pictures_(first.program().gpu(), first.program().description().device),
      crop_rows_(cascade.crops.size()) {
  // Tiles are put together on the CPU.
  if (first.program().gpu() != nullptr && !cascade.crops.empty() && cascade.tile == 0) {
    crop_graph_ = CropGraph::of(cascade.crops, pictures_.stream());
  }
  if (crop_graph_) first_runner_ = make_graph_runner(first, pictures_.stream(), crop_graph_.get());
  if (first_runner_) return;
  crop_graph_.reset();
  first_runner_ = runner_for(first);
  for (const CropStage& stage : cascade.crops) crop_runners_.push_back(runner_for(stage));
}

std::unique_ptr<Runner> CascadeRunner::runner_for(const Stage& stage) {
  std::unique_ptr<Runner> runner;
  if (stage.program().gpu() != nullptr) runner = make_graph_runner(stage, pictures_.stream());
  return runner ? std::move(runner) : make_host_runner(stage);
}

ops::Placement CascadeRunner::place(ops::Size picture) const {
  return cascade_.first->feed().place(picture, {first_.model.format.width, first_.model.format.height});
}

void CascadeRunner::run(std::span<const Request> requests, const Thresholds& thresholds) {
  pictures_.reset(requests);
  first_rows_.clear();
  for (const Request& request : requests) start_results(cascade_.blank, *request.picture, *request.results);
  cascade_.tile == 0 ? run_pictures(requests, thresholds) : run_tiles(requests, thresholds);
  for (std::size_t k = 0; k < cascade_.crops.size(); ++k) {
    crop_graph_ ? crop_graph_->read(k, crop_rows_[k]) : run_crops(k, cascade_.crops[k].thresholds_for(thresholds));
    fill_columns(k, requests);
  }
  for (const Request& request : requests) finish(thresholds, *request.results);
}

void CascadeRunner::run_pictures(std::span<const Request> requests, const Thresholds& thresholds) {
  const ops::InputFormat& format = first_.model.format;
  const bool is_read_once = cascade_.crops.empty() && format.sampling == ops::Sampling::Resize;
  std::vector<ops::Region>& regions = first_rows_.regions;
  for (const Request& request : requests) {
    const ImageView& picture = *request.picture;
    regions.push_back(pictures_.in_memory(first_runner_->memory(), regions.size(),
                                          ops::region_of(picture, place({picture.width, picture.height})),
                                          is_read_once ? format.height : 0));
  }
  run_in_batches(*first_runner_, regions.size(), regions, thresholds, [&](std::size_t k, const Findings& findings) {
    Results& results = *requests[k].results;
    cascade_.first->check_rows(first_layout_, findings.rows);
    append_rows(findings, first_layout_, regions[k].to_picture, whole(*requests[k].picture), thresholds, results);
    if (!crop_runners_.empty()) first_rows_.add(findings.rows.first(results.size() * first_layout_.width));
  });
}

void CascadeRunner::run_tiles(std::span<const Request> requests, const Thresholds& thresholds) {
  struct Tiled {
    std::vector<ops::Placement> windows;
    std::vector<int> window_of_row{};
    int bottom = 0;  ///< Of the rows that have been brought.
  };
  struct Origin {
    std::size_t picture;
    int window;
  };
  std::vector<Tiled> tiled;
  std::vector<ops::Region> tiles;
  std::vector<Origin> origins;
  for (std::size_t picture = 0; picture < requests.size(); ++picture) {
    const ops::Region& all = first_rows_.regions.emplace_back(pictures_.in_bands(first_runner_->memory(), picture));
    tiled.push_back(
        {tile_windows({requests[picture].picture->width, requests[picture].picture->height}, cascade_.tile)});
    for (int number = 0; const ops::Placement& window : tiled.back().windows) {
      tiles.push_back(ops::tile_of(all, window, place({window.width, window.height})));
      origins.push_back({picture, number++});
    }
  }
  Thresholds unlimited = thresholds;
  unlimited.max_results = 0;
  const auto take = [&](std::size_t k, const Findings& findings) {
    const auto [picture, window] = origins[k];
    Results& results = *requests[picture].results;
    cascade_.first->check_rows(first_layout_, findings.rows);
    append_rows(findings, first_layout_, tiles[k].to_picture, tiled[picture].windows[window], unlimited, results);
    tiled[picture].window_of_row.resize(results.size(), window);
  };
  auto bring = [&, seen = std::size_t{0}](std::size_t end) mutable {
    for (; seen < end; ++seen) {
      const auto [picture, number] = origins[seen];
      Tiled& own = tiled[picture];
      own.bottom = std::max(own.bottom, own.windows[number].top + own.windows[number].height);
      if (seen + 1 == end || origins[seen + 1].picture != picture) pictures_.bring_rows(picture, own.bottom);
    }
  };
  run_in_batches(*first_runner_, first_.batch, tiles, unlimited, take, bring);
  const trace::Span span("merge tiles");
  for (std::size_t picture = 0; picture < requests.size(); ++picture) {
    Results& results = *requests[picture].results;
    results = merge_tiles(results, tiled[picture].window_of_row, tiled[picture].windows);
    keep_best(thresholds, results);
    first_rows_.add({reinterpret_cast<const float*>(results.boxes.values.data()), results.size() * kMergedBoxes.width});
  }
}

void CascadeRunner::run_crops(std::size_t index, const Thresholds& thresholds) {
  const CropStage& stage = cascade_.crops[index];
  const bool follows_first = stage.parent == CropStage::kFirstStage;
  const StageRows& parent = follows_first ? first_rows_ : crop_rows_[stage.parent];
  ops::CropRule rule = stage.rule;
  if (follows_first && cascade_.tile != 0) rule.layout = kMergedBoxes;
  Runner& runner = *crop_runners_[index];
  StageRows& own = crop_rows_[index];
  own.clear();
  for (int region = 0; region < std::ssize(parent.regions); ++region) {
    const std::span<const float> rows = parent.rows_of(region);
    const int count = static_cast<int>(rows.size()) / rule.layout.width;
    for (int candidate = 0; candidate < rule.candidates(count); ++candidate) {
      const ops::CropOrigin origin = ops::origin_of(rule, region, candidate);
      ops::Region crop{};
      if (!ops::make_crop(rule, parent.regions[region], rows.data(), count, origin, crop)) continue;
      own.regions.push_back(pictures_.in_memory(runner.memory(), owner_of(stage.parent, origin).region, crop));
      own.origins.push_back(origin);
    }
  }
  const std::size_t width = stage.model.decoder->layout().width;
  run_in_batches(runner, stage.batch, own.regions, thresholds, [&](std::size_t /*crop*/, const Findings& findings) {
    own.add(findings.rows.first(std::min(findings.rows.size(), width)));
  });
}

/// From a row of that stage to the picture, the row of its results and the side that it belongs to.
ops::CropOrigin CascadeRunner::owner_of(int stage, ops::CropOrigin origin) const {
  for (; stage != CropStage::kFirstStage; stage = cascade_.crops[stage].parent) {
    const ops::CropOrigin& earlier = crop_rows_[stage].origins[origin.region];
    origin = {earlier.region, earlier.row, std::max(origin.side, earlier.side)};
  }
  return origin;
}

void CascadeRunner::fill_columns(std::size_t index, std::span<const Request> requests) const {
  const CropStage& stage = cascade_.crops[index];
  const ops::RowLayout layout = stage.model.decoder->layout();
  const StageRows& found = crop_rows_[index];
  for (std::size_t crop = 0; crop < found.origins.size(); ++crop) {
    const auto [picture, row, side] = owner_of(stage.parent, found.origins[crop]);
    Results& results = *requests[picture].results;
    const std::span<const float> values = found.rows_of(crop);
    // A graph also crops rows that the thresholds have left out since.
    if (values.empty() || std::cmp_greater_equal(row, results.size())) continue;
    if (stage.finishes_rows) results.scores[row] *= values[layout.score];
    if (layout.embedding != ops::RowLayout::kAbsent)
      place_embedding(values.data(), layout, results.embeddings.row(row));
    if (stage.columns[side] == nullptr) continue;
    place_keypoints(values.data(), layout, found.regions[crop].to_picture, whole(*requests[picture].picture),
                    (results.*stage.columns[side]).row(row));
  }
}

void CascadeRunner::finish(const Thresholds& thresholds, Results& results) const {
  if (std::ranges::any_of(cascade_.crops, &CropStage::finishes_rows)) {
    for (std::size_t row = 0; row < results.size(); ++row) {
      if (std::ranges::none_of(results.keypoints.row(row), &Keypoint::confidence)) results.scores[row] = 0;
    }
    keep_best(thresholds, results);
  }
  for (const auto& [column, mapping] : cascade_.mappings) results.*column = mapping(results.keypoints);
}

}  // namespace saccade::tasks
