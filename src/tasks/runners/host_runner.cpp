#include "core/trace.hpp"
#include "ops/preprocess/preprocess.hpp"
#include "tasks/runners/runner.hpp"

namespace saccade::tasks {
namespace {

class HostRunner final : public Runner {
 public:
  explicit HostRunner(const Stage& stage)
      : network_(stage.model.network, stage.batch),
        preprocess_(stage.model.format, network_.picture_dtype()),
        decoding_(stage.model.decoder->on_host()) {}

  [[nodiscard]] Memory memory() const override { return Memory::Host; }

  void start(std::span<const ops::Region> regions, const Thresholds& thresholds) override {
    regions_ = regions;
    thresholds_ = thresholds;
    for (int item = 0; item < std::ssize(regions); ++item) {
      const trace::Span span("pre-process");
      preprocess_.run(regions[item], network_.picture(item));
    }
    network_.run(static_cast<int>(regions.size()));
  }

  Findings findings(int item) override {
    const trace::Span span("post-process");
    return decoding_->decode(network_.outputs(item), regions_[item], thresholds_);
  }

 private:
  HostNetwork network_;
  ops::CpuPreprocess preprocess_;
  std::unique_ptr<HostDecoding> decoding_;
  std::span<const ops::Region> regions_;
  Thresholds thresholds_;
};

}  // namespace

std::unique_ptr<Runner> make_host_runner(const Stage& stage) { return std::make_unique<HostRunner>(stage); }

}  // namespace saccade::tasks
