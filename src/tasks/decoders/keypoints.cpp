#include "tasks/decoders/keypoints.hpp"

#include "ops/kernels.hpp"
#include "ops/keypoints/arguments.hpp"

namespace saccade::tasks {
namespace {

/// What the one decoder below needs to know of a CropHead.
struct CropMethod {
  static constexpr const char* kKernel = "decode_crops";
  ops::CropHead head;
  float peak;

  [[nodiscard]] ops::RowLayout layout() const {
    if (head.coding == ops::CropCoding::Embedding) {
      return {.width = head.row_width(), .embedding = 1, .embedding_size = head.width};
    }
    return {.width = head.row_width(),
            .keypoints = 1,
            .parts = head.parts,
            .keypoints_count_from_corner = head.coding != ops::CropCoding::Coordinates};
  }

  static int most_rows() { return 1; }
  static int scratch_floats() { return 1; }

  [[nodiscard]] ops::CropThresholds settled(const Thresholds& thresholds) const {
    return {thresholds.score.value_or(0), thresholds.peak.value_or(peak)};
  }

  int decode(const ops::CropHead& bound, const ops::Region& /*region*/, const Thresholds& thresholds,
             float* /*scratch*/, float* rows) const {
    decode_share(bound, 0, 1, rows);
    return finish_row(bound, settled(thresholds), rows);
  }

  [[nodiscard]] ops::CropHeadArguments arguments(const ops::CropHead& bound, const ops::DeviceBatch& batch,
                                                 const Thresholds& thresholds, float* /*scratch*/) const {
    return {bound, settled(thresholds), batch.results};
  }
};

struct BlazeMethod {
  static constexpr const char* kKernel = "decode_anchors";
  ops::BlazeHead head;
  float iou;

  [[nodiscard]] ops::RowLayout layout() const {
    return {.width = head.row_width(),
            .class_index = 1,
            .box = 2,
            .keypoints = ops::BlazeHead::kFirstKeypoint,
            .parts = head.parts};
  }

  [[nodiscard]] int most_rows() const { return head.anchors(); }
  [[nodiscard]] int scratch_floats() const { return head.anchors(); }

  [[nodiscard]] ops::BlazeThresholds settled(const Thresholds& thresholds) const {
    return {thresholds.score.value_or(0), thresholds.iou.value_or(iou), thresholds.max_results.value_or(0)};
  }

  int decode(const ops::BlazeHead& bound, const ops::Region& region, const Thresholds& thresholds, float* scratch,
             float* rows) const {
    score_anchors(bound, settled(thresholds).score, 0, 1, scratch);
    return blend_anchors(bound, settled(thresholds), region.is_crop(), scratch, rows);
  }

  [[nodiscard]] ops::BlazeHeadArguments arguments(const ops::BlazeHead& bound, const ops::DeviceBatch& batch,
                                                  const Thresholds& thresholds, float* scratch) const {
    return {bound, settled(thresholds), batch.results, batch.regions, scratch};
  }
};

template <typename Method>
class KeypointsOnHost final : public HostDecoding {
 public:
  explicit KeypointsOnHost(const Method& method)
      : method_(method),
        scratch_(method.scratch_floats()),
        rows_(static_cast<std::size_t>(method.most_rows()) * method.head.row_width()) {}

  Findings decode(std::span<const TensorView> outputs, const ops::Region& region,
                  const Thresholds& thresholds) override {
    auto head = method_.head;
    head.first.data = outputs[head.first.output].data;
    if (head.second.output >= 0) head.second.data = outputs[head.second.output].data;
    const std::size_t count = method_.decode(head, region, thresholds, scratch_.data(), rows_.data());
    return {std::span(rows_).first(count * head.row_width())};
  }

 private:
  Method method_;
  std::vector<float> scratch_;
  std::vector<float> rows_;
};

template <typename Method>
class KeypointsInGraph final : public GraphDecoding {
 public:
  KeypointsInGraph(const gpu::Device& device, const Method& method, int batch)
      : device_(device),
        method_(method),
        scratch_(gpu::Allocation::on_device(device, sizeof(float) * batch * method.scratch_floats())) {}

  void record(gpu::GraphBuilder& graph, const ops::DeviceBatch& batch, const Thresholds& thresholds) override {
    auto head = method_.head;
    batch.outputs.bind(head.first);
    batch.outputs.bind(head.second);
    const auto arguments = method_.arguments(head, batch, thresholds, reinterpret_cast<float*>(scratch_.data()));
    graph.launch(ops::launch_of(device_, "ops/keypoints/keypoints.cuh", Method::kKernel, batch.count,
                                ops::kKeypointThreads, arguments));
  }

 private:
  const gpu::Device& device_;
  Method method_;
  gpu::Allocation scratch_;
};

template <typename Method>
class KeypointDecoder final : public Decoder {
 public:
  explicit KeypointDecoder(const Method& method) : method_(method) {}

  [[nodiscard]] ops::RowLayout layout() const override { return method_.layout(); }
  [[nodiscard]] int most_rows() const override { return method_.most_rows(); }

  [[nodiscard]] std::unique_ptr<HostDecoding> on_host() const override {
    return std::make_unique<KeypointsOnHost<Method>>(method_);
  }

  [[nodiscard]] std::unique_ptr<GraphDecoding> in_graph(const gpu::Device& device, int batch) const override {
    return std::make_unique<KeypointsInGraph<Method>>(device, method_, batch);
  }

 private:
  Method method_;
};

}  // namespace

std::unique_ptr<Decoder> make_crop_decoder(const ops::CropHead& head, float peak) {
  return std::make_unique<KeypointDecoder<CropMethod>>(CropMethod{head, peak});
}

std::unique_ptr<Decoder> make_blaze_decoder(const ops::BlazeHead& head, float iou) {
  return std::make_unique<KeypointDecoder<BlazeMethod>>(BlazeMethod{head, iou});
}

}  // namespace saccade::tasks
