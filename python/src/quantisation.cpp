#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "engine/profile.hpp"
#include "models.hpp"
#include "saccade/build.hpp"

namespace saccade::python {
namespace {

/// In the order of CalibrationReport's fields in _quantisation.py.
nb::object fields_of(const std::optional<CalibrationReport>& report) {
  if (!report) return nb::none();
  nb::dict float_layers;
  for (const FloatLayer& layer : report->float_layers) float_layers[text_of(layer.name)] = text_of(layer.reason);
  return nb::make_tuple(report->agreement, report->wanted_agreement, report->speed_up(), report->microseconds,
                        report->float_microseconds, report->calibration_samples, report->held_out_samples,
                        report->quantised_layers, report->quantised_share, float_layers);
}

}  // namespace

void bind_quantisation(nb::module_& module) {
  module.def(
      "build",
      [](const std::filesystem::path& model, const std::filesystem::path& output, const std::string& device,
         const std::optional<std::string>& precision, int max_batch, std::map<std::string, Shape> shapes,
         const std::optional<std::filesystem::path>& calibration, const std::optional<std::filesystem::path>& detector,
         std::optional<double> agreement, bool overwrite, nb::handle progress) {
        BuildOptions options{engine_options(device, precision), calibration.value_or(""), detector.value_or(""),
                             agreement, overwrite};
        options.engine.max_batch = max_batch;
        options.engine.shapes = std::move(shapes);
        options.on_progress = [&](std::string_view step, std::uint64_t done, std::uint64_t total) {
          stop_pull_if_interrupted(step, done, total);
          if (!progress.is_none()) with_gil([&] { progress(text_of(step), done, total); });
        };
        const BuildReport report = [&] {
          const WithoutGil released;
          const KeptContext context;
          return build(model, output, options);
        }();
        return nb::make_tuple(report.device, engine::precision_name(report.precision), report.max_batch,
                              fields_of(report.calibration));
      },
      nb::arg("model"), nb::arg("output"), nb::arg("device"), nb::arg("precision").none(), nb::arg("max_batch"),
      nb::arg("shapes"), nb::arg("calibration").none(), nb::arg("detector").none(), nb::arg("agreement").none(),
      nb::arg("overwrite"), nb::arg("progress").none());
}

}  // namespace saccade::python
