#include "backends/cpu/backend.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>

#include "backends/cpu/forks.hpp"
#include "backends/cpu/network.hpp"
#include "backends/cpu/primitive_cache.hpp"
#include "backends/cpu/traffic.hpp"
#include "backends/items.hpp"
#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/trace.hpp"
#include "graph/onnx/batch.hpp"

namespace saccade::backends::cpu {
namespace {

/// A small network on all cores runs about this many times as fast as on one, so a batch that would leave a larger
/// share of them idle is quicker one item after the other.
constexpr int kGainOfAllCores = 4;

/// Whether a model with a dynamic batch is, formula for formula, its graph for one item applied to each. Arithmetic on
/// shapes could make that depend on the batch, so it is checked for an even one, an odd one and the largest.
bool treats_items_alone(const BuildRequest& request) try {
  const graph::Graph item = request.lower(1);
  const std::set<int> batches{2, std::min(3, request.max_batch), request.max_batch};
  return graph::has_stackable_outputs(item) && std::ranges::all_of(batches, [&](int batch) {
           return graph::have_same_formulas(graph::widen(item, request.batched, batch), request.lower(batch));
         });
} catch (const Error&) {
  return false;  // OpenVINO takes some models that the importer does not.
}

BuildRequest for_one_item(BuildRequest request) {
  request.max_batch = 1;
  request.batched.assign(request.batched.size(), false);
  return request;
}

Aim under_load(Aim aim) { return aim == Aim::ByLoad ? Aim::Throughput : aim; }

class CpuExecution final : public Execution {
 public:
  CpuExecution(const Network& network, const Description& description, Aim aim)
      : network_(network),
        description_(description),
        whole_(network, under_load(aim)),
        item_inputs_(description.inputs.size()),
        item_outputs_(description.outputs.size()),
        least_side_by_side_(std::max(2, usable_cores() / kGainOfAllCores)) {
    if (aim == Aim::ByLoad) on_all_cores_.emplace(network, Aim::Latency);
  }

  void run(int batch, std::span<const TensorView> inputs, std::span<TensorView> outputs) override try {
    const WorkOnThreadPool work;
    const RunInTraffic traffic(batch);
    if (batch > network_.description().max_batch) return run_items(batch, inputs, outputs);
    const bool takes_all_cores = on_all_cores_ && traffic.is_calm();
    Run& run = takes_all_cores ? *on_all_cores_ : whole_;
    const trace::Span span("run", takes_all_cores ? "alone, on all cores" : "");
    run.start(batch, inputs);
    run.finish(outputs);
  } catch (const ov::Exception& error) {
    fail("the run failed on the CPU: {}", cause_of(error));
  }

 private:
  std::span<Run> lanes_for(int batch) {
    if (batch < least_side_by_side_) return {&whole_, 1};
    if (lanes_.empty()) {
      const int shares = network_.compiled_for(Aim::Throughput).get_property(ov::optimal_number_of_infer_requests);
      // As many again wait in the queue, so that no core idles while this thread copies.
      const int count = std::min(2 * shares, description_.max_batch);
      for (int lane = 0; lane < count; ++lane) lanes_.emplace_back(network_, Aim::Throughput);
    }
    return lanes_;
  }

  void run_items(int batch, std::span<const TensorView> inputs, std::span<TensorView> outputs) {
    const trace::Span span("run items");
    const std::span<Run> lanes = lanes_for(batch);
    const int count = static_cast<int>(lanes.size());
    for (int item = 0; item < batch + count; ++item) {
      Run& lane = lanes[item % count];
      if (item >= count) {
        view_item(outputs, description_.outputs, item - count, item_outputs_);
        lane.finish(item_outputs_);
        check_item_sizes(item_outputs_, description_.outputs);
      }
      if (item < batch) {
        view_item(inputs, description_.inputs, item, item_inputs_);
        lane.start(1, item_inputs_);
      }
    }
  }

  const Network& network_;
  const Description& description_;
  Run whole_;
  std::optional<Run> on_all_cores_;
  std::vector<Run> lanes_;
  std::vector<TensorView> item_inputs_;
  std::vector<TensorView> item_outputs_;
  int least_side_by_side_;
};

/// Where items are known not to affect each other, they go side by side through the network for one. That needs no
/// work for a new size of batch, and keeps each item's tensors in one core's cache.
class CpuProgram final : public Program {
 public:
  CpuProgram(const BuildRequest& request, bool runs_items)
      : network_(runs_items ? for_one_item(request) : request),
        description_(runs_items ? stack_items(network_.description(), request.batched, request.max_batch)
                                : network_.description()),
        aim_(request.aim == Aim::ByLoad && usable_cores() == 1 ? Aim::Latency : request.aim) {
    const ov::CompiledModel compiled = network_.compiled_for(under_load(aim_));
    if (aim_ == Aim::ByLoad) std::ignore = network_.compiled_for(Aim::Latency);
    description_.parallel_runs = static_cast<int>(compiled.get_property(ov::optimal_number_of_infer_requests));
    const bool has_bf16 = compiled.get_property(ov::hint::inference_precision) == ov::element::bf16;
    description_.precision = has_bf16 ? Precision::Bf16 : Precision::Fp32;
    if (request.precision == Precision::Bf16 && !has_bf16) {
      request.on_notice("this CPU has no bf16 arithmetic, so it computes in fp32");
    }
    if (request.precision == Precision::Fp16) request.on_notice("the CPU computes in fp32, not in fp16");
    if (network_.quantised_layers() == QuantisedLayers::WouldSaturate) {
      request.on_notice("this CPU has no VNNI, without which 8-bit sums saturate, so it computes in floats");
    }
  }

  [[nodiscard]] const Description& description() const override { return description_; }

  [[nodiscard]] std::unique_ptr<Execution> create_execution() const override try {
    const WorkOnThreadPool work;
    return std::make_unique<CpuExecution>(network_, description_, aim_);
  } catch (const ov::Exception& error) {
    fail("cannot make a context on the CPU: {}", cause_of(error));
  }

 private:
  Network network_;
  Description description_;
  Aim aim_;
};

std::vector<DeviceStatus> devices() try {
  std::string name = core().get_property("CPU", ov::device::full_name);
  name.erase(name.find_last_not_of(' ') + 1);
  return {{"cpu", true, name}};
} catch (const std::exception& error) {
  return {{"cpu", false, "OpenVINO's CPU plugin does not load: " + cause_of(error)}};
}

std::unique_ptr<Program> build(const BuildRequest& request) try {
  const WorkOnThreadPool work;
  turn_off_primitive_cache(core());
  return std::make_unique<CpuProgram>(request,
                                      request.max_batch > 1 && (request.is_widened || treats_items_alone(request)));
} catch (const std::exception& error) {
  fail("the CPU back end cannot run {}: {}", request.model.name(), cause_of(error));
}

}  // namespace

const Backend& backend() {
  static const Backend instance{.name = "cpu", .devices = devices, .build = build, .widens = true};
  return instance;
}

}  // namespace saccade::backends::cpu
