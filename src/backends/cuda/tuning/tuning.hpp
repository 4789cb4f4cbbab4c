#pragma once

#include "backends/cuda/codegen/recipes.hpp"
#include "backends/cuda/runtime/binding.hpp"
#include "backends/cuda/tuning/launch_options.hpp"

namespace saccade::backends::cuda {

/// How much of the choice is made by timing inside the network, where a layer depends on its neighbours.
enum class Effort : std::uint8_t {
  Least,  ///< Only the launch options that all layers share.
  Some,   ///< Also the best few recipes of each kind of layer.
  Full,   ///< More recipes and all options, and then again for each layer between other neighbours.
};

/// Makes the picks that are not settled, and gives the plan its layers, their order and its time.
void tune_plan(Plan& plan, const std::vector<Choice>& choices, std::vector<Pick>& picks, const Binding& binding,
               Precision precision, Effort effort);

/// The work of the layers before and after one.
std::string neighbours_of(const std::vector<Choice>& choices, std::size_t layer);

}  // namespace saccade::backends::cuda
