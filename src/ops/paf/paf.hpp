#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "gpu/queue.hpp"
#include "ops/paf/pairs.hpp"
#include "ops/paf/people.hpp"
#include "saccade/paf.hpp"

// From a network's maps to people, best first, laid out as decode_paf() says.
namespace saccade::ops::paf {

struct PafPlan {
  Problem problem;
  DType dtype = DType::Float32;  ///< Of both maps: Float32 or Float16.
  std::vector<Limb> limbs;       ///< In the order of assembly.
};

std::span<const Limb> coco18_limbs();
std::span<const Limb> body25_limbs();

class CpuDecoder {
 public:
  explicit CpuDecoder(PafPlan plan) : plan_(std::move(plan)) {}
  /// The result lasts until the next call. Memory is allocated only for a larger crowd than any before.
  std::span<const float> run(std::span<void* const> outputs, int image = 0);

 private:
  void find_peaks(int image);
  void join_limb(int image, const Limb& limb);
  void list_people();

  PafPlan plan_;
  std::vector<float> planes_[2];
  std::vector<Peak> peaks_;  ///< Part after part.
  std::vector<int> starts_;  ///< Where each part's peaks begin.
  std::vector<Member> members_;
  std::vector<float> ends_;
  std::vector<Pairing> pairings_;
  std::vector<bool> linked_;
  std::vector<Rank> ranking_;
  std::vector<int> places_;
  std::vector<float> people_;
};

/// Loads the kernels for Float32 maps ahead of their first use.
void preload_kernels(const gpu::Device& device);

std::size_t cuda_workspace_bytes(const PafPlan& plan);

/// The results may be in pinned memory. The first call for a device and a dtype loads the kernels, which then stay.
void enqueue(const gpu::Device& device, gpu::Queue& queue, const PafPlan& plan, std::span<void* const> outputs,
             void* workspace, const PeopleBuffer& results);

}  // namespace saccade::ops::paf
