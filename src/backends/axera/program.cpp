#include "backends/axera/program.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/axera/execution.hpp"
#include "core/error.hpp"
#include "core/tensor.hpp"

namespace saccade::backends::axera {
namespace {

constexpr std::int64_t kLargestSplitBatch = 4096;

class NpuProgram final : public Program {
 public:
  explicit NpuProgram(Arrangement arrangement) : arrangement_(std::move(arrangement)) {}

  [[nodiscard]] const Description& description() const override { return arrangement_.description; }
  [[nodiscard]] std::unique_ptr<Execution> create_execution() const override { return make_execution(arrangement_); }
  [[nodiscard]] const Signature& signature() const { return arrangement_.model->signature(); }

 private:
  Arrangement arrangement_;
};

/// One shape group, as callers would have it.
class Candidate {
 public:
  Candidate(const Signature& signature, int group, const EngineOptions& options)
      : ports_(signature.groups[group]), items_(signature.batches.back()) {
    for (const Port& port : ports_.inputs) inputs_.emplace_back(port, items_, std::nullopt);
    for (const Port& port : ports_.outputs) outputs_.emplace_back(port, items_, quantisation_of(port, options));
  }

  /// The batch at which it has all of these shapes, or 0.
  [[nodiscard]] std::int64_t batch_with(const std::map<std::string, Shape>& shapes) const {
    std::int64_t batch = 1;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const auto given = shapes.find(ports_.inputs[i].name);
      const Shape& item = inputs_[i].shape();
      if (given == shapes.end() || given->second == item) continue;
      const Shape& shape = given->second;
      if (!is_stacked(inputs_[i]) || shape.size() != item.size() || shape[0] < 1 || shape[0] % item[0] != 0 ||
          !std::equal(item.begin() + 1, item.end(), shape.begin() + 1)) {
        return 0;
      }
      batch = std::max(batch, shape[0] / item[0]);
    }
    return batch;
  }

  /// Whether a batch can be split into runs, and their results joined.
  [[nodiscard]] bool takes_batches() const {
    const auto stacked = [&](const Transfer& tensor) { return is_stacked(tensor); };
    return std::ranges::any_of(inputs_, stacked) && std::ranges::all_of(outputs_, stacked);
  }

  [[nodiscard]] std::int64_t first_size() const { return inputs_[0].shape()[0]; }

  [[nodiscard]] std::string input_shapes() const {
    std::vector<std::string> shapes;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      shapes.push_back(fmt::format("'{}' {}", ports_.inputs[i].name, to_string(inputs_[i].shape())));
    }
    return fmt::to_string(fmt::join(shapes, " with "));
  }

  void fill(Arrangement& arrangement, bool on_chip, const EngineOptions& options) && {
    Description& description = arrangement.description;
    const auto describe = [&](const Port& port, const Transfer& transfer, std::optional<Quantisation> quantisation) {
      description.arena_bytes += port.bytes;
      return TensorInfo{.name = port.name,
                        .dtype = transfer.dtype(),
                        .shape = transfer.shape(),
                        .batched = description.max_batch > 1 && is_stacked(transfer),
                        .layout = port.layout,
                        .colour = port.colour,
                        .quantisation = quantisation,
                        .memory = on_chip && transfer.is_plain() ? Memory::Npu : Memory::Host};
    };
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      description.inputs.push_back(describe(ports_.inputs[i], inputs_[i], ports_.inputs[i].quantisation));
    }
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const Port& port = ports_.outputs[i];
      description.outputs.push_back(describe(port, outputs_[i], quantisation_of(port, options)));
    }
    arrangement.inputs = std::move(inputs_);
    arrangement.outputs = std::move(outputs_);
  }

 private:
  static std::optional<Quantisation> quantisation_of(const Port& port, const EngineOptions& options) {
    const auto given = options.quantisation.find(port.name);
    if (given == options.quantisation.end()) return port.quantisation;
    check_quantisation(given->second, port);
    return given->second;
  }

  /// In a model without batches of its own, a first size of 1 is taken for one, and every item gets the rest whole.
  [[nodiscard]] bool is_stacked(const Transfer& tensor) const {
    return items_ > 1 || (tensor.shape().size() > 1 && tensor.shape()[0] == 1);
  }

  const ShapeGroup& ports_;
  int items_;
  std::vector<Transfer> inputs_;
  std::vector<Transfer> outputs_;
};

template <typename Value>
void check_names(const std::map<std::string, Value>& named, const std::vector<TensorInfo>& tensors,
                 std::string_view kind, const AxModel& file) {
  std::vector<std::string_view> names;
  for (const TensorInfo& tensor : tensors) names.push_back(tensor.name);
  for (const auto& [name, value] : named) {
    if (std::ranges::count(names, name) != 0) continue;
    fail("{} has no {} '{}'; it has '{}'", file.name, kind, name, fmt::join(names, "', '"));
  }
}

int settle_batch(const Candidate& candidate, const Signature& signature, const AxModel& file,
                 const EngineOptions& options) {
  const std::int64_t asked = options.max_batch != 0 ? options.max_batch : signature.batches.back();
  const std::int64_t batch = std::max(asked, candidate.batch_with(options.shapes));
  if (asked < 1 || batch > kLargestSplitBatch) {
    fail("a batch must be from 1 to {}, not {}", kLargestSplitBatch, asked < 1 ? asked : batch);
  }
  if (batch == 1 || candidate.takes_batches()) return static_cast<int>(batch);
  // It is made for exactly that batch, which then is a size like any other.
  if (candidate.first_size() == batch) return 1;
  fail(
      "{} cannot take batches of up to {}: it was compiled without batches, and the first size of its tensors is not 1",
      file.name, batch);
}

}  // namespace

std::unique_ptr<Program> make_program(std::shared_ptr<const LoadedModel> model, const AxModel& file, bool on_chip,
                                      const LoadRequest& request) {
  const EngineOptions& options = request.options;
  check_names(options.shapes, file.inputs, "input", file);
  check_names(options.quantisation, file.outputs, "output", file);
  const Signature& signature = model->signature();
  std::vector<std::string> offered;
  for (int group = 0; group < std::ssize(signature.groups); ++group) {
    Candidate candidate(signature, group, options);
    offered.push_back(candidate.input_shapes());
    if (candidate.batch_with(options.shapes) == 0) continue;
    Arrangement arrangement{.model = std::move(model),
                            .group = group,
                            .description = {.device = fmt::format("axera:{}", request.ordinal),
                                            .precision = Precision::Default,
                                            .max_batch = settle_batch(candidate, signature, file, options),
                                            .weight_bytes = signature.weight_bytes,
                                            // The CPU works on one frame while the NPU has another.
                                            .parallel_runs = request.aim == Aim::Latency ? 1 : 2}};
    std::move(candidate).fill(arrangement, on_chip, options);
    return std::make_unique<NpuProgram>(std::move(arrangement));
  }
  std::vector<std::string> given;
  for (const auto& [name, shape] : options.shapes) given.push_back(fmt::format("'{}' {}", name, to_string(shape)));
  fail("{} was compiled for {}, not for {}", file.name, fmt::join(offered, " or "), fmt::join(given, " with "));
}

const Signature* signature_of(const Program& program) {
  const auto* ours = dynamic_cast<const NpuProgram*>(&program);
  return ours != nullptr ? &ours->signature() : nullptr;
}

}  // namespace saccade::backends::axera
