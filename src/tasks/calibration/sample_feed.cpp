#include "tasks/calibration/sample_feed.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "ops/preprocess/preprocess.hpp"
#include "tasks/runners/cascade_runner.hpp"

namespace saccade::tasks {
namespace {

/// A crowd's crops would otherwise outweigh all other pictures.
constexpr std::size_t kMostCropsOfPicture = 6;
constexpr std::string_view kDetectorOfEmbedders = "yolox-nano";

/// One whose last stage takes the model's crops.
Cascade cascade_before(const std::filesystem::path& model, const Family& family, const std::filesystem::path& detector,
                       const EngineOptions& engine) {
  const auto before = [&](std::string_view fallback) { return detector.empty() ? fallback : detector; };
  if (family.task == Task::Embed) {
    return load_cascade(Task::Detect, before(kDetectorOfEmbedders), {.engine = engine, .embedder = model}, {});
  }
  if (family.task != Task::Landmarks)
    return load_cascade(Task::Pose, model, {.engine = engine, .detector = detector}, {});
  const bool finds_hands = family.name.ends_with("hands");
  return load_cascade(Task::Pose, before(Task::Pose.default_model),
                      {.engine = engine, .hands = finds_hands, .face = !finds_hands}, {});
}

}  // namespace

class SampleFeed::Crops {
 public:
  explicit Crops(Cascade cascade)
      : cascade_(std::move(cascade)), first_{cascade_.first->likely()}, runner_(cascade_, first_) {
    if (cascade_.crops.empty()) fail("{} has hands and faces of its own, and so gives no crops", cascade_.main->name());
  }

  std::vector<Tensors> of(const Image& picture, const Model& model) {
    const ImageView view = picture.view();
    Results results;
    const Request request{&view, &results};
    runner_.run(std::span(&request, 1), cascade_.thresholds);
    const std::span<const ops::Region> regions = runner_.crops(cascade_.crops.size() - 1);
    ops::InputFormat format = model.likely().format;
    format.sampling = cascade_.crops.back().model.format.sampling;
    ops::CpuPreprocess preprocess(format, model.inputs().dtype());
    std::vector<Tensors> samples;
    for (const ops::Region& region : regions.first(std::min(regions.size(), kMostCropsOfPicture))) {
      Tensors& inputs = samples.emplace_back(model.likely().network.inputs);
      preprocess.run(region, inputs[model.inputs().picture_index()].bytes.data());
    }
    return samples;
  }

 private:
  Cascade cascade_;
  Stage first_;
  CascadeRunner runner_;
};

SampleFeed::SampleFeed(const engine::ModelFile& file, const CardFeed& card_feed, std::vector<Shape> shapes,
                       const std::filesystem::path& detector, const EngineOptions& options)
    : card_feed_(card_feed),
      shapes_(std::move(shapes)),
      on_cpu_{.device = "cpu", .precision = Precision::Fp32, .on_notice = options.on_notice},
      path_(file.path()),
      detector_(detector) {
  const Family family = family_of(card_feed.card());
  if (!detector.empty() && !family.crop) fail("{} takes whole pictures, so it needs no --detector", path_.string());
  if (!card_feed.card().family) return;
  const Model& model =
      model_.emplace(family.task, path_, ModelOptions{on_cpu_, {{"family", std::string(family.name)}}});
  judge_ = Judge(model, model.at_size(model.inputs().size_in(shapes_[model.inputs().picture_index()])));
}

SampleFeed::~SampleFeed() = default;

std::vector<Tensors> SampleFeed::samples_of(const Image& picture) {
  if (!model_ || !model_->family().crop) return {card_feed_.tensors(picture.view(), shapes_)};
  if (!crops_) crops_ = std::make_unique<Crops>(cascade_before(path_, model_->family(), detector_, on_cpu_));
  return crops_->of(picture, *model_);
}

}  // namespace saccade::tasks
