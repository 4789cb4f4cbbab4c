#include <algorithm>
#include <map>
#include <mutex>

#include "ops/kernels.hpp"
#include "ops/paf/arguments.hpp"
#include "ops/paf/filters.hpp"
#include "ops/paf/paf.hpp"

namespace saccade::ops::paf {
namespace {

struct Kernels {
  gpu::Kernel find_peaks;
  gpu::Kernel match_limbs;
  gpu::Kernel assemble_people;
  gpu::Allocation filters;
};

Kernels load_kernels(const gpu::Device& device, DType dtype) {
  const gpu::Module module(device, kernel_source("ops/paf/paf.cuh", dtype));
  Kernels kernels{module.kernel("find_peaks"), module.kernel("match_limbs"), module.kernel("assemble_people"),
                  gpu::Allocation::on_device(device, sizeof(Filters))};
  gpu::Stream stream(device);
  stream.copy(kernels.filters.data(), &filters(), sizeof(Filters));
  stream.synchronize();
  return kernels;
}

const Kernels& kernels_for(const gpu::Device& device, DType dtype) {
  static std::mutex mutex;
  // Never destroyed: a caller's graph may outlive it, and the driver may be gone by then.
  static auto& loaded = *new std::map<std::pair<int, DType>, Kernels>;
  const std::lock_guard lock(mutex);
  const std::pair key(device.ordinal(), dtype);
  if (!loaded.contains(key)) loaded.emplace(key, load_kernels(device, dtype));
  return loaded.at(key);
}

/// The kernels' own shared memory, which is mostly kKeptScores.
constexpr int kStaticSharedBytes = 18 * 1024;
/// That of sm_75. A workspace's size does not depend on the GPU, so it has room for any scratch that this cannot hold.
constexpr int kLeastSharedBytes = 64 * 1024;
/// That of sm_86. A block that took more would crowd the others out of a larger GPU's multiprocessor.
constexpr int kMostSharedBytes = 99 * 1024;

Scratch carve_scratch(std::int64_t blocks, std::int64_t bytes, Carver& carver) {
  bytes = round_up(bytes, 16);
  return {bytes + kStaticSharedBytes > kLeastSharedBytes ? carver.take<u8>(blocks * bytes) : nullptr, bytes};
}

Arguments carve_arguments(const PafPlan& plan, Carver& carver) {
  const Problem& problem = plan.problem;
  const std::int64_t maps = std::int64_t{problem.images} * problem.part_count;
  const std::int64_t fields = problem.images * std::ssize(plan.limbs);
  return {.problem = problem,
          .limb_count = static_cast<int>(plan.limbs.size()),
          .peak_scratch = carve_scratch(maps, peak_scratch_bytes(problem), carver),
          .limb_scratch = carve_scratch(fields, limb_scratch_bytes(problem), carver),
          .peak_counts = carver.take<int>(maps),
          .peaks = carver.take<Peak>(maps * most_peaks(problem)),
          .links = carver.take<Link>(fields * most_peaks(problem)),
          .members = carver.take<Member>(maps * most_peaks(problem)),
          .places = carver.take<int>(maps * most_peaks(problem)),
          .ranking = carver.take<Rank>(std::int64_t{problem.images} * most_people(problem))};
}

}  // namespace

void preload_kernels(const gpu::Device& device) { kernels_for(device, DType::Float32); }

std::size_t cuda_workspace_bytes(const PafPlan& plan) {
  Carver carver(nullptr);
  carve_arguments(plan, carver);
  return carver.used();
}

void enqueue(const gpu::Device& device, gpu::Queue& queue, const PafPlan& plan, std::span<void* const> outputs,
             void* workspace, const PeopleBuffer& results) {
  const Kernels& kernels = kernels_for(device, plan.dtype);
  Carver carver(workspace);
  Arguments arguments = carve_arguments(plan, carver);
  for (MapField* field : {&arguments.problem.confidence, &arguments.problem.affinity}) {
    field->data = outputs[field->output];
  }
  const int shared_bytes = std::min(device.facts().shared_bytes_per_block, kMostSharedBytes);
  for (Scratch* scratch : {&arguments.peak_scratch, &arguments.limb_scratch}) {
    if (scratch->bytes_per_block + kStaticSharedBytes <= shared_bytes) scratch->blocks = nullptr;
  }
  arguments.filters = reinterpret_cast<const Filters*>(kernels.filters.data());
  arguments.results = results;
  PackedLimb* packed = arguments.limbs;
  for (const Limb& limb : plan.limbs) {
    *packed++ = {static_cast<u8>(limb.from), static_cast<u8>(limb.to), limb.starts_person,
                 static_cast<std::uint16_t>(limb.x_channel), static_cast<std::uint16_t>(limb.y_channel)};
  }

  const auto launch = [&](const gpu::Kernel& kernel, int blocks_per_image, unsigned threads, const Scratch& scratch) {
    queue.launch({.kernel = kernel,
                  .grid = {static_cast<unsigned>(plan.problem.images * blocks_per_image), 1, 1},
                  .threads = threads,
                  .shared_bytes = static_cast<unsigned>(scratch.blocks == nullptr ? scratch.bytes_per_block : 0),
                  .arguments = gpu::bytes_of(arguments)});
  };
  launch(kernels.find_peaks, plan.problem.part_count, kMapThreads, arguments.peak_scratch);
  launch(kernels.match_limbs, arguments.limb_count, kMapThreads, arguments.limb_scratch);
  launch(kernels.assemble_people, 1, kAssemblyThreads, {});
}

}  // namespace saccade::ops::paf
