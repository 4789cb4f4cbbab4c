#include <algorithm>

#include "commands.hpp"
#include "commands/timing.hpp"
#include "console.hpp"
#include "engine/profile.hpp"
#include "engine/program.hpp"
#include "json_text.hpp"
#include "models.hpp"
#include "saccade/media.hpp"

namespace saccade::cli {
namespace {

using backends::LayerTime;

void add_timing(JsonFields& fields, const Timing& timing, int batch) {
  fields.insert(fields.end(), {{"batch", std::to_string(batch)},
                               {"runs", std::to_string(timing.runs)},
                               {"median_us", json_number(timing.median, 2)},
                               {"min_us", json_number(timing.fastest, 2)},
                               {"p90_us", json_number(timing.p90, 2)},
                               {"items_per_second", json_number(batch * 1e6 / timing.median, 2)}});
}

std::string timing_text(const Timing& timing, int batch) {
  return fmt::format("median {:.3f} ms (fastest {:.3f}, 90% within {:.3f}; {} runs), {:.1f} items a second\n",
                     timing.median / 1e3, timing.fastest / 1e3, timing.p90 / 1e3, timing.runs,
                     batch * 1e6 / timing.median);
}

std::string layer_json(const LayerTime& layer) {
  return json_object({{"name", json_string(layer.name)},
                      {"work", json_string(layer.work)},
                      {"kernel", json_string(layer.kernel)},
                      {"flops", json_number(layer.flops)},
                      {"bytes", json_number(layer.bytes)},
                      {"us", json_number(layer.microseconds, 2)},
                      {"roofline_us", json_number(layer.roofline_microseconds, 2)}});
}

std::string layer_table(std::vector<LayerTime> layers) {
  LayerTime sum{.work = fmt::format("sum of {} layers, each timed alone", layers.size())};
  for (const LayerTime& layer : layers) {
    sum.flops += layer.flops;
    sum.bytes += layer.bytes;
    sum.microseconds += layer.microseconds;
    sum.roofline_microseconds += layer.roofline_microseconds;
  }
  layers.push_back(std::move(sum));
  std::vector<std::vector<std::string>> rows{{"us", "roofline", "lost", "TFLOP/s", "GB/s", "work", "kernel", "layer"}};
  for (const LayerTime& layer : layers) {
    const double time = layer.microseconds;
    rows.push_back({fmt::format("{:.1f}", time), fmt::format("{:.1f}", layer.roofline_microseconds),
                    fmt::format("{:.1f}", time - layer.roofline_microseconds),
                    fmt::format("{:.1f}", layer.flops / time / 1e6), fmt::format("{:.0f}", layer.bytes / time / 1e3),
                    layer.work, layer.kernel, layer.name});
  }
  return table(rows, ">>>>><<<");
}

/// That of --batch, or else of --shape. A model that is made for exactly that takes it as one item.
int batch_to_time(const EngineOptions& options, const backends::Description& built) {
  std::int64_t batch = options.max_batch;
  for (const TensorInfo& input : built.inputs) {
    const auto given = options.shapes.find(input.name);
    if (batch == 0 && input.batched && given != options.shapes.end()) batch = given->second[0] / input.shape[0];
  }
  return static_cast<int>(std::clamp<std::int64_t>(batch, 1, built.max_batch));
}

void bench_network(const Arguments& arguments, const std::filesystem::path& model) {
  const auto start = std::chrono::steady_clock::now();
  const engine::ModelFile file(model);
  EngineOptions options = engine_options(arguments, file);
  take_sizes_from_card(file, options);
  const auto program = engine::load_program(file, options);
  const double load_time = microseconds_since(start);
  const backends::Description& built = program->description();
  const int batch = batch_to_time(options, built);
  const Shape first_input = built.inputs.empty() ? Shape() : backends::shape_at_batch(built.inputs[0], batch);
  const int items = first_input.size() >= 4 ? static_cast<int>(first_input[0]) : std::max(arguments.batch, batch);

  std::vector<LayerTime> layers;
  if (arguments.layers) layers = program->create_execution()->time_layers(batch);
  const Timing timing = time_network(arguments.runs, program, batch);

  if (!arguments.json) {
    print(fmt::format("{}{} {} on {}{}, network only\n{}", arguments.layers ? layer_table(layers) + '\n' : "",
                      printable(arguments.model), to_string(first_input), built.device,
                      engine::in_precisions(file, *program), timing_text(timing, items)));
    return;
  }
  JsonFields fields{{"model", json_string(arguments.model)},
                    {"device", json_string(built.device)},
                    {"precision", json_string(engine::precision_name(built.precision))}};
  if (const Precision quantised = engine::quantised_precision_of(file); engine::is_quantised(quantised)) {
    fields.emplace_back("quantised", json_string(engine::precision_name(quantised)));
  }
  add_timing(fields, timing, items);
  fields.insert(fields.end(), {{"load_ms", json_number(load_time / 1e3, 1)},
                               {"weight_bytes", std::to_string(built.weight_bytes)},
                               {"arena_bytes", std::to_string(built.arena_bytes)}});
  if (arguments.layers) fields.emplace_back("layers", json_array(layers, layer_json));
  print(json_object(fields) + '\n');
}

void bench_task(const Arguments& arguments, const std::filesystem::path& model) {
  const Image image = read_image(arguments.images);
  with_task(arguments, model, &image, [&](auto task) {
    std::size_t results = 0;
    const Timing timing = time_calls(arguments.runs, [&] { results = task(image.view()).size(); });
    JsonFields fields{{"model", json_string(arguments.model)},
                      {"device", json_string(task.device())},
                      {"image", json_string(arguments.images)},
                      {"results", std::to_string(results)}};
    add_timing(fields, timing, 1);
    print(arguments.json
              ? json_object(fields) + '\n'
              : fmt::format("{} on {}, from a decoded {}x{} picture to its {} results\n{}", printable(arguments.model),
                            task.device(), image.width, image.height, results, timing_text(timing, 1)));
  });
}

}  // namespace

int bench_command(const Arguments& arguments, FileLedger& files) {
  if (!arguments.task && !arguments.card.empty()) fail_usage("a model card's flags need --task and --image");
  (arguments.task ? bench_task : bench_network)(arguments, find_model(arguments, files));
  return 0;
}

}  // namespace saccade::cli
