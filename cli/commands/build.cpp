#include "saccade/build.hpp"

#include <fmt/format.h>

#include <chrono>

#include "commands.hpp"
#include "commands/check.hpp"
#include "console.hpp"
#include "core/json.hpp"
#include "engine/profile.hpp"
#include "json_text.hpp"
#include "models.hpp"

namespace saccade::cli {
namespace {

std::string calibration_text(const CalibrationReport& report, int batch) {
  const std::size_t layers = report.quantised_layers + report.float_layers.size();
  std::vector<std::vector<std::string>> rows{
      {"agreement", fmt::format("{:.1f}% with fp32 ({:.1f}% wanted) on {} samples held out; calibrated on {} others",
                                100 * report.agreement, 100 * report.wanted_agreement, report.held_out_samples,
                                report.calibration_samples)},
      {"speed-up",
       fmt::format("{:.2f}x at batch {}: {:.0f} us against {:.0f} us in {}", report.speed_up(), batch,
                   report.microseconds, report.float_microseconds, engine::precision_name(report.float_precision))},
      {"quantised", fmt::format("{} of {} layers, with {:.0f}% of the multiplications", report.quantised_layers, layers,
                                100 * report.quantised_share)}};
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const FloatLayer& layer : report.float_layers) by_reason[layer.reason].push_back(layer.name);
  for (const auto& [reason, names] : by_reason) {
    rows.push_back({"in floats", fmt::format("{} ({}): {}", names.size(), reason, fmt::join(names, " "))});
  }
  return table(rows, "<<");
}

std::string calibration_json(const CalibrationReport& report) {
  const auto number = [](double value) { return fmt::format("{:.4f}", value); };
  const auto layer_json = [](const FloatLayer& layer) {
    return json_object({{"name", json_string(layer.name)}, {"reason", json_string(layer.reason)}});
  };
  return json_object({{"agreement", number(report.agreement)},
                      {"wanted_agreement", number(report.wanted_agreement)},
                      {"speed_up", number(report.speed_up())},
                      {"microseconds", number(report.microseconds)},
                      {"float_microseconds", number(report.float_microseconds)},
                      {"calibration_samples", std::to_string(report.calibration_samples)},
                      {"held_out_samples", std::to_string(report.held_out_samples)},
                      {"quantised_layers", std::to_string(report.quantised_layers)},
                      {"quantised_share", number(report.quantised_share)},
                      {"float_layers", json_array(report.float_layers, layer_json)}});
}

std::string report_text(const Arguments& arguments, const BuildReport& report, double seconds) {
  const std::string_view precision = engine::precision_name(report.precision);
  if (!arguments.json) {
    return fmt::format("{}: for {} in {}, batch 1 to {}, made in {:.1f} s\n{}", printable(arguments.output),
                       report.device, precision, report.max_batch, seconds,
                       report.calibration ? calibration_text(*report.calibration, report.max_batch) : "");
  }
  JsonFields fields{{"device", json_string(report.device)},
                    {"precision", json_string(precision)},
                    {"max_batch", std::to_string(report.max_batch)},
                    {"seconds", fmt::format("{:.1f}", seconds)}};
  if (report.calibration) fields.emplace_back("calibration", calibration_json(*report.calibration));
  return json_object(fields) + '\n';
}

}  // namespace

int build_command(const Arguments& arguments, FileLedger& files) {
  if (arguments.device.value_or("").starts_with("axera")) {
    if (arguments.json || arguments.agreement || !arguments.detector.empty()) {
      fail_usage("--json, --agreement and --detector are not for --device axera");
    }
    return pulsar2_command(arguments, files);
  }
  if (arguments.output.ends_with(".axmodel")) fail_usage("an .axmodel is built with --device axera");
  if (!(arguments.chip + arguments.npu_mode + arguments.yuv).empty()) {
    fail_usage("--chip, --npu-mode and --yuv need --device axera");
  }
  const auto start = std::chrono::steady_clock::now();
  const engine::ModelFile file(find_model(arguments, files));
  EngineOptions options = engine_options(arguments, file);
  files.will_write(arguments.output);
  if (arguments.check) {
    if (options.device == "auto") options.device = "cuda";
    if (!options.device.starts_with("cuda")) fail_usage("--check needs a CUDA GPU, not --device {}", options.device);
    const std::vector<Tensor> sample = check_sample(arguments, file, options, files);
    check_against_fp32(file, options, sample);
  }
  const BuildReport report = build(
      file.path(), arguments.output,
      {options, arguments.calibration, arguments.detector, arguments.agreement, arguments.overwrite, show_progress});
  clear_progress();
  print(
      report_text(arguments, report, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()));
  if (const auto& calibration = report.calibration; calibration && calibration->speed_up() < 1) {
    remark(fmt::format("on {} at this batch, the model is faster without quantising", report.device));
  }
  return 0;
}

}  // namespace saccade::cli
