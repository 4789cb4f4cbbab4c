#pragma once

#include "backends/cuda/codegen/recipes.hpp"
#include "backends/cuda/runtime/binding.hpp"

namespace saccade::backends::cuda {

/// By the numbers of the sources. Those that no recipe uses stay empty.
struct CompiledKernels {
  std::vector<std::string> codes;
  Modules modules;
};

/// Compiles and loads, on all cores, what the lists' recipes use. The assembler gives up on a rare kernel, so a recipe
/// that does not compile is dropped, unless its layer has no other.
CompiledKernels compile_recipes(std::span<std::vector<Choice>> lists, const KernelAssets& assets,
                                const gpu::Device& device);

}  // namespace saccade::backends::cuda
