#include "saccade/build.hpp"

#include <future>
#include <nlohmann/json.hpp>
#include <utility>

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
using graph::quantise::Format;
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

struct MeasuredEngine {
  engine::TunedEngine tuned;
  double microseconds;
  double agreement;
};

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
    if (source_) return quantise();
    tasks::take_sizes_from_card(file_, engine_);
    return save(engine::TunedEngine(file_, engine_, output_));
  }

 private:
  static inline const std::string kCard{tasks::kCardMetadataKey};

  [[nodiscard]] bool names_onnx() const { return media::has_extension(output_, {".onnx"}); }

  [[nodiscard]] bool is_for_others() const {
    return names_onnx() || engine::vendor_of(output_) != nullptr || engine_.device.starts_with("tensorrt");
  }

  /// What other runtimes will read has symmetric activations, as TensorRT needs.
  [[nodiscard]] Format format() const {
    if (options_.engine.precision == Precision::Fp8) return Format::Fp8;
    return is_for_others() ? Format::Int8 : Format::Uint8;
  }

  BuildReport quantise() {
    engine_.precision = Precision::Default;
    auto [samples, judge] = read_samples();
    // A GPU tunes the float model, which is only there to be timed, while the CPU calibrates.
    auto tuning = std::async(std::launch::async, [this] { return program_in_floats(engine_.device); });
    tasks::Calibration calibration(file_.model(), std::move(samples), std::move(judge), format(), options_.agreement,
                                   progress_);
    progress_("building in floats, to compare", 0, 0);
    ProgramPointer in_floats = tuning.get();
    MeasuredEngine best = build_measured(calibration);
    const std::string device = best.tuned.program()->description().device;
    if (in_floats->description().device != device) in_floats = program_in_floats(device);
    quantise_less_until_agreed(calibration, best, in_floats);
    const double float_microseconds = microseconds_of(in_floats);
    if (in_floats->records() && !is_for_others())
      quantise_less_while_slower(calibration, best, *in_floats, float_microseconds);
    CalibrationReport measured = calibration.report();
    measured.agreement = best.agreement;
    measured.microseconds = best.microseconds;
    measured.float_microseconds = float_microseconds;
    measured.float_precision = in_floats->description().precision;
    BuildReport report = save(best.tuned);
    report.calibration = std::move(measured);
    return report;
  }

  /// The search only simulates the engine, whose floats may be narrower and round to other codes. `best` is the engine
  /// of `calibration`, before and after.
  void quantise_less_until_agreed(tasks::Calibration& calibration, MeasuredEngine& best,
                                  const ProgramPointer& in_floats) const {
    const double wanted = calibration.wanted_agreement();
    if (best.agreement >= wanted) return;
    if (const double most = calibration.agreement_of(in_floats, "measuring the floats"); most < wanted) {
      fail(
          "{} cannot be quantised for {}: even in floats there, its results agree with FP32's by {:.4g}%, which is "
          "less than {:.4g}% (--agreement)",
          file_.path().string(), in_floats->description().device, 100 * most, 100 * wanted);
    }
    // Each round costs a build, so the steps grow.
    constexpr double kFirstShare = 0.125;
    constexpr double kLargestShare = 0.5;
    for (double share = kFirstShare; best.agreement < wanted;) {
      calibration.keep_more_in_floats(std::exchange(share, std::min(2 * share, kLargestShare)));
      best = build_measured(calibration);
    }
  }

  /// `best` is as above.
  void quantise_less_while_slower(tasks::Calibration& calibration, MeasuredEngine& best,
                                  const backends::Program& in_floats, double float_microseconds) const {
    // Two builds of one model differ by this much.
    constexpr double kNoise = 1.01;
    if (best.microseconds <= kNoise * float_microseconds) return;
    const auto quantised_times = engine::time_by_layer(*best.tuned.program());
    const auto float_times = engine::time_by_layer(in_floats);
    for (tasks::Calibration fewer = calibration;
         best.microseconds > kNoise * float_microseconds && fewer.keep_in_floats(quantised_times, float_times);) {
      MeasuredEngine other = build_measured(fewer);
      if (other.microseconds < best.microseconds && other.agreement >= fewer.wanted_agreement()) {
        best = std::move(other);
        calibration = fewer;
      }
    }
  }

  std::pair<tasks::Samples, tasks::Judge> read_samples() {
    for (const std::string& device : {std::string("cpu"), engine_.device}) {
      if (device != "auto") backends::require(backends::parse_device(device));
    }
    std::optional<tasks::CardFeed> card_feed =
        tasks::CardFeed::of(file_, {.device = "cpu", .on_notice = engine_.on_notice});
    if (source_->has_arrays()) {
      if (card_feed && card_feed->is_guessed_to_classify()) card_feed.reset();
      source_->settle_sizes(engine_);
    } else if (!card_feed || !card_feed->knows_pixels()) {
      fail(
          "no task can tell how to feed pictures to {}: calibrate on .npy files, or write a card, {}, with its "
          "\"family\", or its \"scale\" and \"channel_order\"",
          file_.path().string(), tasks::card_paths(file_.path())[0].string());
    } else if (tasks::lacks_sizes(file_, engine_)) {
      card_feed->settle_sizes(engine_);
    }
    const std::vector<Shape> shapes = settle_profile();
    std::optional<tasks::SampleFeed> feed;
    if (card_feed) feed.emplace(file_, *card_feed, shapes, options_.detector, engine_);
    if (card_feed && card_feed->card().family) name_family(*card_feed->card().family);
    tasks::Samples samples = source_->has_arrays() ? source_->read_arrays(shapes, engine_)
                                                   : source_->read_pictures(*feed, shapes, engine_, progress_);
    if (!std::ranges::equal(samples.held_out[0], shapes, {}, &Tensor::shape)) {
      fail("calibration feeds {} one picture at a time: set the batch with --max-batch, not --shape",
           file_.path().string());
    }
    return {std::move(samples), feed ? feed->judge() : tasks::Judge()};
  }

  /// Gives the inputs' shapes. An engine file's own must go into the options, since the quantised model has none.
  std::vector<Shape> settle_profile() {
    const engine::Profile profile = engine::make_profile(file_, engine_);
    if (file_.engine() == nullptr) return profile.input_shapes;
    engine_.max_batch = profile.max_batch;
    for (std::size_t i = 0; i < file_.inputs().size(); ++i)
      engine_.shapes[file_.inputs()[i].name] = profile.input_shapes[i];
    return profile.input_shapes;
  }

  /// Families are told apart by their graphs and outputs too, and quantising changes both.
  void name_family(const std::string& family) {
    nlohmann::json card = nlohmann::json::parse(metadata_.contains(kCard) ? metadata_[kCard] : "{}");
    card["family"] = family;
    metadata_[kCard] = card.dump();
  }

  [[nodiscard]] ProgramPointer program_in_floats(const std::string& device) const {
    EngineOptions options = engine_;
    options.device = device;
    options.on_notice = nullptr;
    return engine::TunedEngine(file_, options, output_).program();
  }

  [[nodiscard]] double microseconds_of(const ProgramPointer& program) const {
    const auto tell = [&](int done, int total) { progress_("timing", done, total); };
    return engine::time_network(0, program, program->description().max_batch, tell).median;
  }

  [[nodiscard]] MeasuredEngine build_measured(const tasks::Calibration& calibration) const {
    progress_("building", 0, 0);
    const engine::TunedEngine built(engine::ModelFile(calibration.model()), engine_, output_);
    return {built, microseconds_of(built.program()), calibration.agreement_of(built.program(), "measuring the engine")};
  }

  [[nodiscard]] BuildReport save(const engine::TunedEngine& built) const {
    const std::optional<Precision> quantised = graph::quantise::quantised_precision(built.model());
    if (quantised && names_onnx()) {
      write_file(output_, graph::quantise::with_metadata(built.model(), metadata_).serialize());
    } else {
      built.save(metadata_);
    }
    const backends::Description& description = built.program()->description();
    return {description.device, quantised.value_or(description.precision), description.max_batch};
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
