#include "backends/cuda/runtime/program.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <list>

#include "backends/cuda/runtime/overflow.hpp"
#include "backends/cuda/runtime/timing.hpp"
#include "core/error.hpp"

namespace saccade::backends::cuda {
namespace {

class CudaExecution final : public Execution {
 public:
  explicit CudaExecution(const Network& network)
      : network_(network),
        blueprint_(network.blueprint),
        description_(blueprint_.description),
        stream_(network.device),
        arena_(gpu::Allocation::on_device(network.device, description_.arena_bytes)),
        counts_(gpu::Allocation::on_device(network.device, blueprint_.ragged.size() * kPortAlignment)),
        overflow_flags_(network.device, blueprint_),
        staging_(description_.inputs.size() + description_.outputs.size()),
        pointers_(staging_.size()),
        overruns_(description_.max_batch + 1) {
    for (int batch = 1; batch <= description_.max_batch; ++batch) {
      const Piece last = pieces_for(blueprint_, batch).back();
      overruns_[batch] = last.first + last.plan->batch > batch;
    }
  }

  void run(int batch, std::span<const TensorView> inputs, std::span<TensorView> outputs) override {
    enqueue(stream_.handle(), batch, inputs, outputs);
    stream_.synchronize();
    check_overflow();
  }

  void check_overflow() override { overflow_flags_.check(); }

  void enqueue(void* handle, int batch, std::span<const TensorView> inputs, std::span<TensorView> outputs) override {
    check_overflow();  // Of an earlier run that nobody here waited for.
    gpu::Stream stream(network_.device, handle);
    choose_memory(inputs, outputs, overruns_[batch]);
    if (!deserves_graph(batch)) choose_memory(inputs, outputs, true);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (pointers_[i] != inputs[i].data) stream.copy(pointers_[i], inputs[i].data, inputs[i].bytes());
    }
    const std::span<void*> results = std::span(pointers_).subspan(inputs.size());
    graph_for(batch).launch(stream);
    for (std::size_t i = 0; i < blueprint_.ragged.size(); ++i) {
      std::int64_t& size = outputs[blueprint_.ragged[i].output].shape[blueprint_.ragged[i].axis];
      stream.copy(&size, counts_.data() + i * kPortAlignment, sizeof size);
    }
    if (!blueprint_.ragged.empty()) stream.synchronize();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (results[i] != outputs[i].data) stream.copy(outputs[i].data, results[i], outputs[i].bytes());
    }
    const auto on_host = [](const TensorView& tensor) { return tensor.memory != Memory::Cuda; };
    if (std::ranges::any_of(inputs, on_host) || std::ranges::any_of(outputs, on_host)) {
      stream.synchronize();
      check_overflow();
    }
  }

  void record(gpu::GraphBuilder& graph, int batch, std::span<void* const> inputs,
              std::span<void* const> outputs) override {
    for (const Piece& piece : pieces_for(blueprint_, batch)) {
      const auto starts = [&](std::span<void* const> tensors, const std::vector<TensorInfo>& infos) {
        std::vector<std::byte*> pointers(infos.size());
        for (std::size_t i = 0; i < infos.size(); ++i) {
          pointers[i] =
              static_cast<std::byte*>(tensors[i]) + (infos[i].batched ? bytes_at_batch(infos[i], piece.first) : 0);
        }
        return pointers;
      };
      Binding binding{network_.device,
                      network_.modules,
                      network_.weights.data(),
                      arena_.data(),
                      starts(inputs, description_.inputs),
                      starts(outputs, description_.outputs),
                      overflow_flags_.data()};
      for (std::size_t i = 0; i < blueprint_.ragged.size(); ++i)
        binding.outputs.push_back(counts_.data() + i * kPortAlignment);
      binding.record(graph, *piece.plan);
    }
  }

  [[nodiscard]] const std::int64_t* recorded_size(int output) const override {
    const auto found = std::ranges::find(blueprint_.ragged, output, &RaggedOutput::output);
    if (found == blueprint_.ragged.end()) return nullptr;
    return reinterpret_cast<const std::int64_t*>(counts_.data() + (found - blueprint_.ragged.begin()) * kPortAlignment);
  }

  std::vector<LayerTime> time_layers(int batch) override {
    const PortMemory ports(network_.device, blueprint_, description_.max_batch);
    for (const gpu::Allocation& port : ports.allocations) stream_.fill(port.data(), std::byte{0x3c}, port.size());
    const Binding binding = network_.bound_to(arena_, ports);
    std::vector<LayerTime> times;
    for (const Piece& piece : pieces_for(blueprint_, batch)) {
      for (const Layer& layer : piece.plan->layers) {
        const double roofline = roofline_microseconds(layer, network_.device.facts(), description_.precision);
        times.push_back({layer.name, layer.work, layer.recipe.description, layer.flops, layer.bytes,
                         time_recipes(binding, {&layer.recipe, 1}, stream_, roofline < 100 ? 40 : 4)[0], roofline});
      }
    }
    return times;
  }

 private:
  struct RecordedRun {
    int batch;
    std::vector<void*> pointers;
    gpu::Graph graph;
  };

  /// Sets pointers_: a tensor's own memory if the kernels can use it, and else this execution's.
  void choose_memory(std::span<const TensorView> inputs, std::span<const TensorView> outputs, bool stage_all) {
    for (std::size_t port = 0; port < pointers_.size(); ++port) {
      const bool is_input = port < inputs.size();
      const TensorView& tensor = is_input ? inputs[port] : outputs[port - inputs.size()];
      const TensorInfo& info = is_input ? description_.inputs[port] : description_.outputs[port - inputs.size()];
      const bool staged = stage_all || tensor.memory != Memory::Cuda ||
                          reinterpret_cast<std::uintptr_t>(tensor.data) % kPortAlignment != 0;
      if (staged && staging_[port].data() == nullptr) {
        staging_[port] = gpu::Allocation::on_device(network_.device, bytes_at_batch(info, description_.max_batch));
      }
      pointers_[port] = staged ? staging_[port].data() : tensor.data;
    }
  }

  std::list<RecordedRun>::iterator find_run(int batch) {
    return std::ranges::find_if(
        runs_, [&](const RecordedRun& run) { return run.batch == batch && run.pointers == pointers_; });
  }

  /// A graph takes milliseconds to make and a copy microseconds. So after the first few, pointers get a graph only once
  /// they have recurred: a caller may bring new memory to every run.
  bool deserves_graph(int batch) {
    constexpr int kFirstGraphs = 4;  // Covers callers that swap a few buffers.
    constexpr int kRecurrences = 3;  // An allocator gives one address out twice by chance.
    if (find_run(batch) != runs_.end() || std::ranges::count(runs_, batch, &RecordedRun::batch) < kFirstGraphs)
      return true;
    const std::string_view bytes(reinterpret_cast<const char*>(pointers_.data()), pointers_.size() * sizeof(void*));
    const std::size_t key = std::hash<std::string_view>()(bytes) + batch;
    if (std::ranges::count(latest_staged_, key) >= kRecurrences) return true;
    latest_staged_[staged_runs_++ % latest_staged_.size()] = key;
    return false;
  }

  /// A graph holds its pointers, so the latest few are kept for callers that swap buffers or vary the batch.
  const gpu::Graph& graph_for(int batch) {
    const auto found = find_run(batch);
    if (found != runs_.end()) {
      runs_.splice(runs_.begin(), runs_, found);
      return found->graph;
    }
    gpu::GraphBuilder builder(network_.device);
    const std::span<void* const> ports(pointers_);
    record(builder, batch, ports.first(description_.inputs.size()), ports.last(description_.outputs.size()));
    constexpr std::size_t kMostGraphs = 64;  // Each holds memory in the driver. This is two for each batch up to 32.
    if (runs_.size() == kMostGraphs) runs_.pop_back();
    runs_.push_front({batch, pointers_, builder.instantiate()});
    return runs_.front().graph;
  }

  const Network& network_;
  const Blueprint& blueprint_;
  const Description& description_;
  gpu::Stream stream_;
  gpu::Allocation arena_;
  gpu::Allocation counts_;
  OverflowFlags overflow_flags_;
  // Inputs, then outputs.
  std::vector<gpu::Allocation> staging_;
  std::vector<void*> pointers_;
  std::vector<bool> overruns_;  ///< For each batch, whether its pieces run more items than it has.
  std::list<RecordedRun> runs_;
  std::array<std::size_t, 128> latest_staged_{};  ///< Hashes of the pointers that got no graph.
  std::size_t staged_runs_ = 0;
};

class CudaProgram final : public Program {
 public:
  explicit CudaProgram(Network network) : network_(std::move(network)) {
    assign_overflow_flags(network_.blueprint);
    Description& described = network_.blueprint.description;
    described.device = fmt::format("cuda:{}", network_.device.ordinal());
    for (TensorInfo& input : described.inputs) input.memory = Memory::Cuda;
    for (TensorInfo& output : described.outputs) output.memory = Memory::Cuda;
  }

  [[nodiscard]] const Description& description() const override { return network_.blueprint.description; }
  [[nodiscard]] std::unique_ptr<Execution> create_execution() const override {
    return std::make_unique<CudaExecution>(network_);
  }
  [[nodiscard]] const gpu::Device* gpu() const override { return &network_.device; }
  [[nodiscard]] bool records() const override { return true; }

  [[nodiscard]] std::string serialize() const override {
    std::string bytes = cuda::serialize(network_.blueprint);
    const std::span weights = std::span(bytes).last(description().weight_bytes);
    gpu::Stream stream(network_.device);
    stream.copy(weights.data(), network_.weights.data(), weights.size());
    stream.synchronize();
    return bytes;
  }

 private:
  Network network_;
};

}  // namespace

std::unique_ptr<Program> program_of(Network network) { return std::make_unique<CudaProgram>(std::move(network)); }

std::vector<Piece> pieces_for(const Blueprint& blueprint, int batch) {
  const auto exact = std::ranges::find(blueprint.plans, batch, &Plan::batch);
  if (exact != blueprint.plans.end()) return {{&*exact, 0}};

  const Description& description = blueprint.description;
  const auto can_start_at = [&](int first) {
    const auto is_aligned = [&](const TensorInfo& port) {
      return !port.batched || bytes_at_batch(port, first) % kPortAlignment == 0;
    };
    return std::ranges::all_of(description.inputs, is_aligned) && std::ranges::all_of(description.outputs, is_aligned);
  };
  // times[first] is the least for the items from `first` on.
  std::vector<double> times(batch, std::numeric_limits<double>::infinity());
  std::vector<const Plan*> choices(batch);
  for (int first = batch - 1; first >= 0; --first) {
    if (!can_start_at(first)) continue;
    for (const Plan& plan : blueprint.plans) {
      const int next = first + plan.batch;
      if (next > description.max_batch) break;
      const double time = plan.microseconds + (next < batch ? times[next] : 0);
      if (time < times[first]) std::tie(times[first], choices[first]) = std::pair(time, &plan);
    }
  }
  if (choices[0] == nullptr) fail("the GPU program has no plan for a batch of {}", batch);
  std::vector<Piece> pieces;
  for (int first = 0; first < batch; first += choices[first]->batch) pieces.push_back({choices[first], first});
  return pieces;
}

}  // namespace saccade::backends::cuda
