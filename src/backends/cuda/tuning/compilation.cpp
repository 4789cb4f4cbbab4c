#include "backends/cuda/tuning/compilation.hpp"

#include <exception>
#include <ranges>

#include "core/parallel.hpp"
#include "core/trace.hpp"

namespace saccade::backends::cuda {

CompiledKernels compile_recipes(std::span<std::vector<Choice>> lists, const KernelAssets& assets,
                                const gpu::Device& device) {
  const trace::Span span("compile kernels");
  const std::size_t count = assets.sources().size();
  // Kernels for the tensor cores take several times as long as others. With those first, all cores end together.
  std::vector<bool> is_listed(count);
  std::vector<std::size_t> order;
  for (const bool multiplies : {true, false}) {
    for (const Choice& choice : std::views::join(lists)) {
      for (const Recipe& recipe : choice.recipes) {
        if (is_listed[recipe.module] || (choice.layer.flops > 0) != multiplies) continue;
        is_listed[recipe.module] = true;
        order.push_back(recipe.module);
      }
    }
  }
  CompiledKernels kernels{std::vector<std::string>(count), Modules(count)};
  std::vector<std::exception_ptr> failures(count);
  parallel_for(order.size(), [&](std::size_t turn) {
    const std::size_t i = order[turn];
    try {
      kernels.codes[i] = gpu::compile(assets.sources()[i], device.facts());
    } catch (const Error&) {
      failures[i] = std::current_exception();
      return;
    }
    kernels.modules[i].emplace(device, kernels.codes[i]);
  });
  for (Choice& choice : std::views::join(lists)) {
    const std::exception_ptr first_failure = failures[choice.recipes.at(0).module];
    std::erase_if(choice.recipes, [&](const Recipe& recipe) { return failures[recipe.module] != nullptr; });
    if (choice.recipes.empty()) std::rethrow_exception(first_failure);
  }
  return kernels;
}

}  // namespace saccade::backends::cuda
