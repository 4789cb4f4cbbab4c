#include "saccade/build.hpp"

#include <nlohmann/json.hpp>

#include "backends/table.hpp"
#include "core/files.hpp"
#include "engine/profile.hpp"
#include "engine/program.hpp"
#include "engine/timing.hpp"
#include "graph/quantise/forms.hpp"
#include "media/formats.hpp"
#include "models/locate.hpp"
#include "pipeline/building/samples.hpp"
#include "pipeline/usage_error.hpp"
#include "tasks/card_keys.hpp"

namespace saccade {
namespace {

namespace fs = std::filesystem;
namespace quantise = graph::quantise;
using ProgramPointer = std::shared_ptr<const backends::Program>;

void check_options(const BuildOptions& options) {
  if (options.calibration.empty() && (!options.detector.empty() || options.agreement)) {
    fail_usage("--detector and --agreement need --calibration");
  }
  if (!options.calibration.empty() && !engine::is_quantised(options.engine.precision)) {
    fail_usage("--calibration needs --precision int8 or fp8, or --device axera");
  }
  if (options.agreement && !(*options.agreement >= 0 && *options.agreement < 1)) {
    fail_usage("the agreement must be at least 0 and below 1, as in 0.95, not {}", *options.agreement);
  }
}

class Build {
 public:
  Build(const fs::path& model, const fs::path& output, const BuildOptions& options)
      : options_(options),
        progress_(options.on_progress ? options.on_progress : [](auto&&...) {}),
        file_(models::locate(model, {options.engine.on_notice, options.on_progress})),
        output_(output),
        engine_(options.engine),
        metadata_(file_.metadata()) {
    pipeline::FileLedger files(options.overwrite);
    files.will_read(file_.path());
    for (const fs::path& card : tasks::card_paths(file_.path())) files.will_read(card);
    if (!options.detector.empty()) files.will_read(options.detector);
    if (!options.calibration.empty()) source_.emplace(options.calibration, file_, files);
    files.will_write(output);
    if (std::string card = tasks::portable_card(file_.path()); !card.empty()) metadata_[kCard] = std::move(card);
  }

  BuildReport run() {
    if (!source_) {
      tasks::take_sizes_from_card(file_, engine_);
      const std::optional<Precision> quantised = quantise::quantised_precision(file_.model());
      return report_of(*write(file_, quantised.has_value()), quantised);
    }
    engine_.precision = Precision::Default;
    const tasks::Calibration calibration = calibrate();
    progress_("building", 0, 0);
    const ProgramPointer program = write(engine::ModelFile(calibration.model()), true);
    BuildReport report = report_of(*program, options_.engine.precision);
    measure_speed(program, report.calibration.emplace(calibration.report(program)));
    return report;
  }

 private:
  static inline const std::string kCard{tasks::kCardMetadataKey};

  static BuildReport report_of(const backends::Program& program, std::optional<Precision> quantised) {
    const backends::Description& built = program.description();
    return {built.device, quantised.value_or(built.precision), built.max_batch};
  }

  [[nodiscard]] bool names_onnx() const { return media::has_extension(output_, {".onnx"}); }

  /// What other runtimes will read has symmetric activations, as TensorRT needs.
  [[nodiscard]] quantise::Format format() const {
    if (options_.engine.precision == Precision::Fp8) return quantise::Format::Fp8;
    const bool is_for_others =
        names_onnx() || engine::vendor_of(output_) != nullptr || engine_.device.starts_with("tensorrt");
    return is_for_others ? quantise::Format::Int8 : quantise::Format::Uint8;
  }

  tasks::Calibration calibrate() {
    for (const std::string& device : {std::string("cpu"), engine_.device}) {
      if (device != "auto") backends::require(backends::parse_device(device));
    }
    const std::optional<tasks::CardFeed> card_feed = tasks::CardFeed::of(file_, {.device = "cpu"});
    if (source_->has_arrays()) {
      source_->settle_sizes(engine_);
    } else if (!card_feed || !card_feed->knows_pixels()) {
      fail(
          "no task can tell how to feed pictures to {}: calibrate on .npy files, or write a card, {}, with its "
          "\"family\", or its \"scale\" and \"channel_order\"",
          file_.path().string(), tasks::card_paths(file_.path())[0].string());
    } else if (tasks::lacks_sizes(file_, engine_)) {
      card_feed->settle_sizes(engine_);
    }
    const std::vector<Shape> shapes = engine::make_profile(file_, engine_).input_shapes;
    std::optional<tasks::SampleFeed> feed;
    if (card_feed) feed.emplace(file_, *card_feed, shapes, options_.detector, engine_);
    if (card_feed && card_feed->card().family) name_family(*card_feed->card().family);
    tasks::Samples samples = source_->has_arrays() ? source_->read_arrays(shapes, engine_)
                                                   : source_->read_pictures(*feed, shapes, engine_, progress_);
    if (!std::ranges::equal(samples.held_out[0], shapes, {}, &Tensor::shape)) {
      fail("calibration feeds {} one picture at a time: set the batch with --max-batch, not --shape",
           file_.path().string());
    }
    return {file_.model(), std::move(samples), feed ? feed->judge() : tasks::Judge(),
            format(),      options_.agreement, progress_};
  }

  /// Families are told apart by their graphs and outputs too, and quantising changes both.
  void name_family(const std::string& family) {
    nlohmann::json card = nlohmann::json::parse(metadata_.contains(kCard) ? metadata_[kCard] : "{}");
    card["family"] = family;
    metadata_[kCard] = card.dump();
  }

  ProgramPointer write(const engine::ModelFile& file, bool is_quantised) const {
    if (!is_quantised || !names_onnx()) return engine::save_engine(file, engine_, metadata_, output_);
    ProgramPointer program = engine::tuned_program(file, engine_);
    write_file(output_, quantise::with_metadata(file.model(), metadata_).serialize());
    return program;
  }

  void measure_speed(const ProgramPointer& program, CalibrationReport& report) const {
    progress_("building in floats, to compare", 0, 0);
    EngineOptions options = engine_;
    options.device = program->description().device;
    options.on_notice = nullptr;
    const ProgramPointer in_floats = engine::tuned_program(file_, options);
    const auto time = [&](const ProgramPointer& timed) {
      const auto tell = [&](int done, int total) { progress_("timing", done, total); };
      return engine::time_network(0, timed, program->description().max_batch, tell).median;
    };
    report.microseconds = time(program);
    report.float_microseconds = time(in_floats);
    report.float_precision = in_floats->description().precision;
  }

  const BuildOptions& options_;
  tasks::Progress progress_;
  engine::ModelFile file_;
  const fs::path& output_;
  EngineOptions engine_;
  std::map<std::string, std::string> metadata_;
  std::optional<pipeline::CalibrationSource> source_;
};

}  // namespace

BuildReport build(const fs::path& model, const fs::path& output, const BuildOptions& options) {
  check_options(options);
  return Build(model, output, options).run();
}

}  // namespace saccade
