#include "commands.hpp"
#include "commands/engine_facts.hpp"
#include "commands/inspect_compiled.hpp"
#include "console.hpp"
#include "engine/engine_file.hpp"
#include "engine/profile.hpp"
#include "engine/program.hpp"
#include "graph/quantise/forms.hpp"
#include "json_text.hpp"
#include "models.hpp"

namespace saccade::cli {
namespace {

bool asks_for_device(const Arguments& arguments) {
  return arguments.device || arguments.batch != 0 || !arguments.shapes.empty() ||
         arguments.precision != Precision::Default;
}

std::optional<EngineFacts> engine_facts(const Arguments& arguments, const engine::ModelFile& file) {
  if (asks_for_device(arguments)) {
    EngineOptions options = engine_options(arguments, file);
    take_sizes_from_card(file, options);
    return facts_of(engine::load_program(file, options)->description());
  }
  const engine::EngineFile* stored = file.engine();
  if (stored == nullptr) return std::nullopt;
  return EngineFacts{stored->target, stored->program_precision, stored->max_batch, stored->weight_bytes,
                     stored->arena_bytes};
}

std::string port_json(const graph::Port& port) {
  const auto size = [](std::int64_t value) { return std::to_string(value); };
  return json_object({{"name", json_string(port.name)},
                      {"dtype", json_string(name_of(port.dtype))},
                      {"shape", port.has_shape ? json_array(port.shape, size) : "null"}});
}

std::string inspection_json(const engine::ModelFile& file, const std::optional<EngineFacts>& facts) {
  const graph::Model model = file.model();
  JsonFields operators;
  for (const auto& [name, count] : model.operator_counts()) operators.emplace_back(name, std::to_string(count));
  JsonFields metadata;
  for (const auto& [key, value] : file.metadata()) metadata.emplace_back(key, json_string(value));
  JsonFields fields{{"model", json_string(file.path().string())},
                    {"format", json_string(file.engine() != nullptr ? "engine" : "onnx")},
                    {"producer", json_string(model.producer())},
                    {"opset", std::to_string(model.opset())},
                    {"inputs", json_array(file.inputs(), port_json)},
                    {"outputs", json_array(file.outputs(), port_json)},
                    {"operators", json_object(operators)},
                    {"metadata", json_object(metadata)}};
  if (const auto quantised = graph::quantise::quantised_precision(model)) {
    fields.emplace_back("quantised", json_string(engine::precision_name(*quantised)));
  }
  if (facts) fields.emplace_back("engine", json_object(engine_fields(*facts)));
  return json_object(fields) + '\n';
}

std::string inspection_text(const engine::ModelFile& file, const std::optional<EngineFacts>& facts) {
  const graph::Model model = file.model();
  std::vector<std::vector<std::string>> rows{
      {"model", fmt::format("{} ({}, opset {}{}{})", file.path().string(), file.engine() != nullptr ? "engine" : "ONNX",
                            model.opset(), model.producer().empty() ? "" : ", from ", model.producer())}};
  for (const auto& [kind, ports] : {std::pair("input", &file.inputs()), std::pair("output", &file.outputs())}) {
    for (const graph::Port& port : *ports) {
      rows.push_back({kind, fmt::format("{}: {} {}", port.name, name_of(port.dtype),
                                        port.has_shape ? to_string(port.shape) : "of any shape")});
    }
  }
  std::string operators;
  for (const auto& [name, count] : model.operator_counts()) {
    operators += fmt::format("{}{} {}", operators.empty() ? "" : ", ", name, count);
  }
  rows.push_back({"operators", operators});
  if (const auto quantised = graph::quantise::quantised_precision(model)) {
    rows.push_back({"quantised", std::string(engine::precision_name(*quantised))});
  }
  for (const auto& [key, value] : file.metadata()) rows.push_back({"metadata", metadata_text(key, value)});
  if (facts) {
    rows.push_back({"engine", fmt::format("{}, batch 1 to {}, for {}", engine::precision_name(facts->precision),
                                          facts->max_batch, facts->target)});
  }
  if (facts && facts->weight_bytes + facts->arena_bytes > 0) {
    rows.push_back({"GPU memory", fmt::format("weights {}, arena {} for each context", megabytes(facts->weight_bytes),
                                              megabytes(facts->arena_bytes))});
  }
  return table(rows, "<<");
}

}  // namespace

int inspect_command(const Arguments& arguments, FileLedger& files) {
  const engine::ModelFile file(find_model(arguments, files));
  if (file.compiled() != nullptr) {
    print(compiled_inspection(arguments, file, asks_for_device(arguments)));
    return 0;
  }
  const std::optional<EngineFacts> facts = engine_facts(arguments, file);
  print(arguments.json ? inspection_json(file, facts) : inspection_text(file, facts));
  return 0;
}

}  // namespace saccade::cli
