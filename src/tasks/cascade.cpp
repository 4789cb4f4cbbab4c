#include "tasks/cascade.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "engine/profile.hpp"
#include "models/locate.hpp"
#include "tasks/kernel_preload.hpp"
#include "tasks/results.hpp"
#include "tasks/tiles.hpp"

namespace saccade::tasks {
namespace {

constexpr std::string_view kPersonDetector = "yolox-nano";
constexpr std::string_view kPersonLabel = "person";

/// Small networks gain little from more, and each doubling is one more plan to build.
constexpr int kLargestRegionBatch = 32;
/// A batch of this many pixels fills a GPU.
constexpr int kPixelsOfRegionBatch = 8 << 20;

/// One by one, so many regions take a GPU about as long as loading the plans for batches from the cache does.
constexpr std::int64_t kFewestRegionsForBatches = 800;
/// Of a frame, since nobody knows beforehand. COCO's pictures of people have about so many.
constexpr int kLikelyCrops = 4;

/// How many regions a run of this model should take, where a frame has about `per_frame`.
int batch_of_regions(const Model& model, std::int64_t per_frame, const Workload& workload) {
  const SizedModel& sized = model.likely();
  if (sized.network.program->gpu() == nullptr) {
    // For throughput, the cores are busy with other pictures.
    const bool shares_cores = workload.aim == backends::Aim::Latency && usable_cores() > 1;
    return shares_cores ? std::min(4 * usable_cores(), kLargestRegionBatch) : 1;
  }
  if (workload.batch == 1 && workload.frames != 0 && workload.frames * per_frame < kFewestRegionsForBatches) return 1;
  const int fitting =
      std::clamp(kPixelsOfRegionBatch / (sized.format.width * sized.format.height), 1, kLargestRegionBatch);
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(fitting)));
}

/// A part of a person that takes two more models: one searches for it about the body's keypoints, and one places its
/// landmarks.
struct BodyPart {
  std::string_view flag;
  ops::CropSource source;
  std::vector<std::string_view> anchors;  ///< As CropRule::parts has them.
  std::string_view finder;
  std::string_view landmarks;
  std::array<Column<Keypoint> Results::*, 2> columns;
  std::array<std::string_view, 2> prefixes;  ///< Of its keypoints in a whole-body model, which needs no other.
};

const BodyPart kHands{"--hands",
                      ops::CropSource::Hands,
                      {"left_wrist", "left_elbow", "left_shoulder", "right_wrist", "right_elbow", "right_shoulder"},
                      "mediapipe-palms",
                      "mediapipe-hands",
                      {&Results::left_hands, &Results::right_hands},
                      {"left_hand_", "right_hand_"}};
const BodyPart kFace{
    "--face",          ops::CropSource::Heads, {"right_eye", "left_eye", "nose", "right_ear", "left_ear"},
    "mediapipe-faces", "mediapipe-face-mesh",  {&Results::faces},
    {"face_"}};

class CascadeLoader {
 public:
  CascadeLoader(const TaskOptions& options, const Workload& workload) : options_(options), workload_(workload) {}

  Cascade load(Task task, const std::filesystem::path& path) {
    check_options(task);
    KernelPreload beside_reading(options_.engine.device);
    beside_reading.start_gpu();
    cascade_.tile = options_.tile;
    cascade_.first = cascade_.main = load_model(task, path, options_.card, options_.classes);
    const Model& main = *cascade_.main;
    if (options_.tile != 0) {
      const auto tiles = std::ssize(tile_windows({options_.likely_width, options_.likely_height}, options_.tile));
      cascade_.tile_batch = batch_of_regions(main, tiles, workload_);
    }
    options_.engine.device = main.engine_options().device;
    cascade_.thresholds = main.thresholds();
    add_columns(main.likely().decoder->layout(), cascade_.blank);
    KernelPreload preload(options_.engine.device);
    if (main.family().crop || options_.hands || options_.face || !options_.embedder.empty()) preload.add_crops();
    Legend legend{std::string(task.row), std::string(task.rows), main.labels(), main.skeleton()};
    if (main.family().crop) {
      add_top_down(main);
    } else if (!options_.detector.empty()) {
      fail("{} finds people by itself, so it takes no --detector", main.name());
    }
    if (task == Task::Pose) cascade_.blank.class_indices = {};
    if (options_.hands) add_part(kHands);
    if (options_.face) add_part(kFace);
    if (!options_.embedder.empty()) add_embedder();
    const std::string keypoints = !options_.keypoints.empty() ? options_.keypoints : main.card().keypoints.value_or("");
    if (!keypoints.empty()) legend.skeleton = map_keypoints(keypoints);
    cascade_.blank.legend = std::make_shared<const Legend>(std::move(legend));
    return std::move(cascade_);
  }

 private:
  void check_options(Task task) const {
    if (options_.likely_width < 1 || options_.likely_height < 1) {
      fail("a likely picture cannot be {}x{}", options_.likely_width, options_.likely_height);
    }
    if (options_.tile != 0 && (options_.tile < kSmallestTile || options_.tile > kLongestInputSide)) {
      fail("a tile has sides of {} to {} pixels, not {}", kSmallestTile, kLongestInputSide, options_.tile);
    }
    const auto only_for = [&](Task owner, bool is_given, std::string_view option) {
      if (is_given && task != owner) fail("the option `{}` is for `{}`, not `{}`", option, owner.name, task.name);
    };
    only_for(Task::Pose, !options_.detector.empty(), "detector");
    only_for(Task::Pose, options_.hands, "hands");
    only_for(Task::Pose, options_.face, "face");
    only_for(Task::Pose, !options_.keypoints.empty(), "keypoints");
    only_for(Task::Detect, options_.tile != 0, "tile");
    only_for(Task::Detect, !options_.embedder.empty(), "embedder");
  }

  [[nodiscard]] std::shared_ptr<const Model> load_model(Task task, const std::filesystem::path& path,
                                                        const std::map<std::string, std::string>& card = {},
                                                        const std::vector<std::string>& classes = {}) {
    const ops::Size picture = options_.tile != 0 ? ops::Size{options_.tile, options_.tile}
                                                 : ops::Size{options_.likely_width, options_.likely_height};
    const bool shares_sizes = options_.tile == 0 && workload_.has_many_photographs();
    cascade_.paths.push_back(models::locate(path, {options_.engine.on_notice, options_.on_progress}));
    return std::make_shared<const Model>(
        task, cascade_.paths.back(),
        ModelOptions{options_.engine, card, classes, picture, workload_.aim, shares_sizes});
  }

  CropStage& add_stage(const Model& model, int parent, ops::CropRule rule) {
    const ops::Size size{model.likely().format.width, model.likely().format.height};
    rule.layout = parent == CropStage::kFirstStage ? cascade_.first->likely().decoder->layout()
                                                   : cascade_.crops[parent].model.decoder->layout();
    rule.input_width = size.width;
    rule.input_height = size.height;
    CropStage stage{load_stage(model, size, batch_of_regions(model, kLikelyCrops, workload_)), parent, rule,
                    model.thresholds()};
    stage.model.format.sampling = ops::Sampling::Warp;
    stage.thresholds.max_results = 1;
    return cascade_.crops.emplace_back(std::move(stage));
  }

  [[nodiscard]] int last_stage() const { return static_cast<int>(cascade_.crops.size()) - 1; }

  /// A detector of one class, whatever its name, is taken at its word.
  void add_top_down(const Model& pose) {
    const std::filesystem::path path = options_.detector.empty() ? kPersonDetector : options_.detector;
    std::shared_ptr<const Model> detector = load_model(Task::Detect, path);
    if (detector->labels().size() > 1) {
      const bool is_unnamed = detector->labels()[0] == "0";
      if (!is_unnamed && std::ranges::count(detector->labels(), kPersonLabel) == 0) {
        fail("{} cannot find the people for {}: none of its classes is '{}'", detector->name(), pose.name(),
             kPersonLabel);
      }
      detector = detector->only_classes({is_unnamed ? "0" : std::string(kPersonLabel)});
    }
    cascade_.first = detector;
    if (!cascade_.thresholds.iou) cascade_.thresholds.iou = detector->thresholds().iou;
    CropStage& stage = add_stage(pose, CropStage::kFirstStage, {ops::CropSource::Boxes, *pose.family().crop});
    stage.columns = {&Results::keypoints};
    stage.finishes_rows = true;
    body_stage_ = last_stage();
  }

  void add_part(const BodyPart& part) {
    const Skeleton& skeleton = cascade_.main->skeleton();
    if (!parts_with_prefix(skeleton, part.prefixes[0]).parts.empty()) {
      for (std::size_t side = 0; side < part.columns.size() && part.columns[side] != nullptr; ++side) {
        cascade_.mappings.emplace_back(part.columns[side],
                                       PartMapping(skeleton, parts_with_prefix(skeleton, part.prefixes[side])));
      }
      return;
    }
    ops::CropRule search{part.source};
    for (std::size_t k = 0; k < part.anchors.size(); ++k) {
      const auto found = std::ranges::find(skeleton.parts, part.anchors[k]);
      if (found == skeleton.parts.end()) {
        fail("{} needs a model with the keypoint {}, which {} lacks", part.flag, part.anchors[k],
             cascade_.main->name());
      }
      search.parts[k] = static_cast<int>(found - skeleton.parts.begin());
    }
    add_stage(*load_model(Task::Detect, part.finder), body_stage_, search);
    const std::shared_ptr<const Model> landmarks = load_model(Task::Landmarks, part.landmarks);
    CropStage& stage = add_stage(*landmarks, last_stage(), {ops::CropSource::Searches, *landmarks->family().crop});
    stage.columns = part.columns;
    for (const auto column : part.columns) {
      if (column != nullptr) (cascade_.blank.*column).width = stage.model.decoder->layout().parts;
    }
  }

  void add_embedder() {
    const std::shared_ptr<const Model> model = load_model(Task::Embed, options_.embedder);
    const CropStage& stage = add_stage(*model, CropStage::kFirstStage, {ops::CropSource::Boxes, *model->family().crop});
    cascade_.blank.embeddings.width = stage.model.decoder->layout().embedding_size;
  }

  Skeleton map_keypoints(const std::string& name) {
    const Skeleton& own = cascade_.main->skeleton();
    Skeleton wanted = models::skeleton_named(name);
    const PartMapping mapping(own, wanted);
    if (mapping.lacking().size() == wanted.parts.size()) {
      fail("{} cannot give the keypoints of {}: its own have other names, which --skeleton sets", cascade_.main->name(),
           wanted.name);
    }
    if (!mapping.lacking().empty()) {
      engine::notify(options_.engine, fmt::format("the model has no {}: these are given as missing",
                                                  fmt::join(mapping.lacking(), ", ")));
    }
    if (wanted.parts != own.parts) cascade_.mappings.emplace_back(&Results::keypoints, mapping);
    return wanted;
  }

  TaskOptions options_;
  Workload workload_;
  Cascade cascade_;
  int body_stage_ = CropStage::kFirstStage;
};

}  // namespace

Cascade load_cascade(Task task, const std::filesystem::path& model, const TaskOptions& options,
                     const Workload& workload) {
  return CascadeLoader(options, workload).load(task, model);
}

}  // namespace saccade::tasks
