#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <thread>

#include "call.hpp"
#include "core/error.hpp"
#include "core/tensor.hpp"
#include "engine/profile.hpp"
#include "engine/program.hpp"
#include "models.hpp"
#include "models/locate.hpp"

namespace saccade::python {
namespace {

/// An engine with a context for each run in progress.
class SharedEngine {
 public:
  SharedEngine(const engine::ModelFile& file, const EngineOptions& options)
      : engine_(engine::engine_of(engine::load_program(file, options))) {}

  [[nodiscard]] const Engine& engine() const { return engine_; }

  /// Arrays are in the order of the engine's inputs and outputs.
  nb::list run(const nb::list& arrays) {
    Call call;
    std::vector<TensorView> inputs;
    for (const TensorInfo& info : engine_.inputs()) inputs.push_back(input_for(call, arrays[inputs.size()], info));
    check_reach(call.gpu(), engine_.device());

    Lease lease(*this, lane_of(call));
    Context& context = lease.context();
    std::int64_t batch = 1;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const TensorInfo& info = engine_.inputs()[i];
      context.bind(info.name, inputs[i]);
      if (info.batched && info.shape[0] > 0) batch = inputs[i].shape[0] / info.shape[0];
    }
    std::vector<Result> results(engine_.outputs().size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      TensorInfo info = engine_.outputs()[i];
      if (std::ranges::count(info.shape, -1) > 0) continue;
      if (info.batched) info.shape[0] *= batch;
      results[i] = call.result(info.dtype, info.shape);
      context.bind(info.name, results[i].tensor);
    }
    call.run([&] { call.gpu() == kHost ? context.run() : context.enqueue(call.stream()); });

    nb::list outputs;
    for (Result& result : results) {
      const TensorView& output = context.output(engine_.outputs()[outputs.size()].name);
      if (!result.array.is_valid() || output.shape != result.tensor.shape) {
        result = call.result(output.dtype, output.shape);
        call.run([&] { call.read(result.tensor.data, output.data, output.bytes()); });
      }
      outputs.append(result.array);
    }
    return outputs;
  }

 private:
  /// A context may still be at work after its run returns, so it serves only runs that are ordered after that one.
  struct Lane {
    bool is_stream = false;
    void* stream = nullptr;
    std::thread::id thread;  ///< Only for the handle that means another stream on each thread.
    bool operator==(const Lane&) const = default;
  };
  using Contexts = std::list<std::pair<Lane, Context>>;

  class Lease {
   public:
    Lease(SharedEngine& owner, const Lane& lane) : owner_(owner) {
      {
        const std::scoped_lock lock(owner_.mutex_);
        const auto found = std::ranges::find(owner_.idle_, lane, &Contexts::value_type::first);
        if (found != owner_.idle_.end()) leased_.splice(leased_.begin(), owner_.idle_, found);
      }
      if (!leased_.empty()) return;
      const WithoutGil released;
      leased_.emplace_back(lane, Context(owner_.engine_));
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      const std::scoped_lock lock(owner_.mutex_);
      owner_.idle_.splice(owner_.idle_.begin(), leased_);
      if (owner_.idle_.size() > kMostIdleContexts) owner_.idle_.pop_back();
    }

    Context& context() { return leased_.front().second; }

   private:
    SharedEngine& owner_;
    Contexts leased_;
  };

  static constexpr std::size_t kMostIdleContexts = 16;

  static Lane lane_of(const Call& call) {
    constexpr std::uintptr_t kPerThreadStream = 2;
    const bool per_thread = reinterpret_cast<std::uintptr_t>(call.stream()) == kPerThreadStream;
    return {call.gpu() != kHost, call.stream(), per_thread ? std::this_thread::get_id() : std::thread::id()};
  }

  /// NumPy makes float64 and int64 unless told otherwise, so widths are converted. Nothing else is: nothing says how
  /// pixels should be scaled.
  static TensorView input_for(Call& call, nb::handle array, const TensorInfo& info) {
    const DType given = call.strided_input(array, info.name).tensor.dtype;
    const auto is_index = [](DType dtype) { return dtype == DType::Int32 || dtype == DType::Int64; };
    if (given != info.dtype && !(is_float(given) && is_float(info.dtype)) &&
        !(is_index(given) && is_index(info.dtype))) {
      fail("input '{}' is {}, not {}: convert it as the model expects", info.name, name_of(info.dtype), name_of(given));
    }
    return call.input(array, info.name, {info.dtype});
  }

  Engine engine_;
  std::mutex mutex_;
  Contexts idle_;  ///< The last used first.
};

struct BoundEngine {
  std::shared_ptr<SharedEngine> shared;
};

nb::list describe_tensors(const std::vector<TensorInfo>& tensors) {
  nb::list rows;
  for (const TensorInfo& tensor : tensors) {
    rows.append(nb::make_tuple(text_of(tensor.name), name_of(tensor.dtype), tuple_of(tensor.shape), tensor.batched));
  }
  return rows;
}

/// A tensor of unknown rank has the shape (-1,).
nb::list describe_ports(const std::vector<graph::Port>& ports) {
  std::vector<TensorInfo> tensors;
  tensors.reserve(ports.size());
  for (const graph::Port& port : ports)
    tensors.push_back({port.name, port.dtype, port.has_shape ? port.shape : Shape{-1}});
  return describe_tensors(tensors);
}

}  // namespace

void log_notice(std::string_view text) {
  with_gil([&] {
    nb::module_::import_("logging").attr("getLogger")("saccade").attr("warning")("saccade: %s", text_of(text));
  });
}

void stop_pull_if_interrupted(std::string_view /*name*/, std::uint64_t /*done*/, std::uint64_t /*total*/) {
  if (is_interrupted()) with_gil(raise_if_interrupted);
}

EngineOptions engine_options(const std::string& device, const std::optional<std::string>& precision) {
  const std::optional<Precision> known = precision ? engine::precision_named(*precision) : Precision::Default;
  if (!known) fail("the precision is fp16, bf16, fp32, int8 or fp8, not '{}'", precision.value_or(""));
  return {.device = device, .precision = *known, .on_notice = log_notice};
}

void bind_engine(nb::module_& module) {
  module.def(
      "shape_of",
      [](nb::handle array, std::string_view name) { return tuple_of(Call().strided_input(array, name).tensor.shape); },
      nb::arg("array").none(), nb::arg("name"));
  nb::class_<engine::ModelFile>(module, "Model")
      .def("__init__",
           [](engine::ModelFile* self, const std::filesystem::path& model) {
             const WithoutGil released;
             new (self) engine::ModelFile(models::locate(model, {log_notice, stop_pull_if_interrupted}));
           })
      .def("inputs", [](const engine::ModelFile& self) { return describe_ports(self.inputs()); })
      .def("outputs", [](const engine::ModelFile& self) { return describe_ports(self.outputs()); })
      .def("has_sizes", [](const engine::ModelFile& self) {
        return std::ranges::all_of(self.inputs(), [](const graph::Port& port) {
          return port.has_shape &&
                 (port.shape.empty() || std::count(port.shape.begin() + 1, port.shape.end(), -1) == 0);
        });
      });
  nb::class_<BoundEngine>(module, "Engine")
      .def(
          "__init__",
          [](BoundEngine* self, const engine::ModelFile& model, const std::string& device,
             const std::optional<std::string>& precision, int max_batch, std::map<std::string, Shape> shapes) {
            EngineOptions options = engine_options(device, precision);
            options.max_batch = max_batch;
            options.shapes = std::move(shapes);
            new (self) BoundEngine{load<SharedEngine>(model, options)};
          },
          nb::arg("model"), nb::arg("device"), nb::arg("precision").none(), nb::arg("max_batch"), nb::arg("shapes"))
      .def("inputs", [](const BoundEngine& self) { return describe_tensors(self.shared->engine().inputs()); })
      .def("outputs", [](const BoundEngine& self) { return describe_tensors(self.shared->engine().outputs()); })
      .def("device", [](const BoundEngine& self) { return self.shared->engine().device(); })
      .def("precision",
           [](const BoundEngine& self) { return engine::precision_name(self.shared->engine().precision()); })
      .def("max_batch", [](const BoundEngine& self) { return self.shared->engine().max_batch(); })
      .def("run", [](BoundEngine& self, const nb::list& arrays) { return self.shared->run(arrays); });
}

}  // namespace saccade::python
