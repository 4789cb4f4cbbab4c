// Writes the kernel of a MapStep. Loads and stores that turn out to be neighbours become one wide access.
#include "backends/cuda/codegen/map_kernel.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <set>
#include <unordered_set>

#include "backends/cuda/codegen/code_writer.hpp"
#include "backends/cuda/codegen/codes.hpp"
#include "backends/cuda/codegen/map_thread.hpp"
#include "core/error.hpp"
#include "core/numeric.hpp"
#include "graph/analysis/formulas.hpp"

namespace saccade::backends::cuda {
namespace {

using graph::Expr;
using graph::Op;

/// The addresses that a thread uses in one tensor.
class Accesses {
 public:
  struct Run {
    Expr start;
    int width;
    int position;  ///< Of the address that was asked for.
  };

  explicit Accesses(const graph::View& view)
      : widest_(std::gcd<std::int64_t>(view.offset, static_cast<std::int64_t>(16 / size_of(view.dtype)))) {}

  void add(const Expr& address, const Expr& is_wanted) {
    const Expr base = address - constant_of(address);
    bases_.push_back(base);
    constants_[{base.node(), is_wanted.node()}].insert(constant_of(address));
  }

  /// The widest aligned run around an address, all of which is used under the same condition.
  [[nodiscard]] Run run_around(const Expr& address, const Expr& is_wanted) const {
    const std::int64_t constant = constant_of(address);
    const Expr base = address - constant;
    const std::set<std::int64_t>& used = constants_.at({base.node(), is_wanted.node()});
    std::int64_t width = base->op == Op::Literal || base->op == Op::Linear ? widest_ : 1;
    for (const std::int64_t coefficient : base->coefficients) width = std::gcd(width, coefficient % widest_);
    while (std::distance(used.lower_bound(constant & -width), used.lower_bound((constant & -width) + width)) < width)
      width /= 2;
    return {base + (constant & -width), static_cast<int>(width), static_cast<int>(constant & (width - 1))};
  }

 private:
  static std::int64_t constant_of(const Expr& x) {
    return x->op == Op::Literal || x->op == Op::Linear ? x->integer : 0;
  }

  std::int64_t widest_;
  std::vector<Expr> bases_;  ///< Keeps the keys below alive.
  std::map<std::pair<const graph::ExprNode*, const graph::ExprNode*>, std::set<std::int64_t>> constants_;
};

/// Whether x is always one of the FP16 elements that it reads, zero or infinite.
bool only_picks_halves(const Expr& x) {
  bool picks = true;
  visit(x, [&](const Expr& node) {
    const Op op = node->op;
    picks = picks && (node->type != graph::Scalar::Float || op == Op::Select || op == Op::ReduceMax ||
                      op == Op::ReduceMin || (op == Op::Load && node->dtype == DType::Float16) ||
                      (op == Op::Literal && (node->real == 0 || std::isinf(node->real))));
  });
  return picks;
}

class MapWriter final : public CodeWriter {
 public:
  MapWriter(const CodegenContext& context, const graph::MapStep& step, const MapTiling& tiling, const Expr& is_wanted)
      : CodeWriter(context.is_coarse(step.result) && jumps_in(step.body).empty()),
        context_(context),
        step_(step),
        tiling_(tiling),
        thread_(thread_of(step, tiling, is_wanted)),
        writes_(step.result),
        can_overflow_(!only_picks_halves(step.body)) {
    for (const graph::View& operand : step.operands) reads_.emplace_back(operand);
    for (const Store& store : thread_.stores) {
      writes_.add(store.address, store.is_wanted);
      survey(store.value);
    }
  }

  /// Small steps get small blocks, which spread over more multiprocessors.
  [[nodiscard]] int threads() const {
    const int span = tiling_.team * tiling_.team_stride;
    return span > 32 ? span : rows() * tiling_.team > 1 << 17 ? 256 : 128;
  }
  [[nodiscard]] std::int64_t rows() const { return graph::extent_of(thread_.row); }
  [[nodiscard]] std::int64_t blocks() const { return ceil_div(rows(), threads() / tiling_.team); }

  std::string kernel_source() {
    name_tensors("arguments.tensors");
    write_position();
    load_constants_early();
    line("begin_layer();");
    line("OverflowWatch watch;");
    write_laps();
    line("watch.report(arguments.overflow);");
    return fmt::format(
        "#include \"gpu/overflow.cuh\"\n#include \"kernels/pack.cuh\"\n#include \"kernels/scalar.cuh\"\n"
        "struct Arguments {{ void* tensors[{}]; float* overflow; i64 rows; }};\n"
        "extern \"C\" __global__ void __launch_bounds__({}) map(const Arguments arguments) {{\n{}}}\n",
        step_.operands.size() + 1, threads(), text());
  }

  std::string function_source(std::string_view name) {
    name_tensors("tensors");
    define(thread_.row, "row");
    std::string parameters;
    for (int axis = 0; axis < tiling_.given; ++axis) {
      define(graph::variable(axis, step_.result.shape[axis]), fmt::format("given{}", axis));
      parameters += fmt::format(", int given{}", axis);
    }
    write_laps();
    return fmt::format(
        "struct {} {{\n  static constexpr int kRows = {};\n"
        "  SACCADE_DEVICE static void run(void* const* tensors, void* shared, OverflowWatch& watch, int row{}) {{\n{}  "
        "}}\n}};\n",
        name, rows(), parameters, text());
  }

 private:
  void name_tensors(std::string_view list) {
    const auto pointer = [&](const graph::View& view, std::size_t number) {
      return view.storage < 0 ? "shared" : fmt::format("{}[{}]", list, number);
    };
    for (std::size_t i = 0; i < step_.operands.size(); ++i) {
      line(fmt::format("const auto* operand{} = static_cast<const {}*>({});", i, type_name(step_.operands[i]),
                       pointer(step_.operands[i], i)));
    }
    line(fmt::format("auto* result = static_cast<{}*>({});", type_name(step_.result),
                     pointer(step_.result, step_.operands.size())));
  }

  void write_laps() {
    if (thread_.lap->op == Op::Variable) {
      for (const Store& store : thread_.stores) hoist(store.value);
      open_loop(thread_.lap);
    }
    write_stores();
    if (thread_.lap->op == Op::Variable) close_loop(thread_.lap);
  }

  /// Notes the loads and reductions in x, and gives the depth to which its reductions nest.
  int survey(const Expr& x) {
    if (const auto found = depths_.find(x.node()); found != depths_.end()) return found->second;
    int depth = 0;
    for (const Expr& argument : x->arguments) depth = std::max(depth, survey(argument));
    if (x->op == Op::Load) {
      reads_[x->value].add(x->arguments[0], x->arguments[1]);
      loads_.push_back(x);
    }
    if (is_reduction(x->op)) reductions_.push_back(x);
    return depths_[x.node()] = depth + (is_reduction(x->op) ? 1 : 0);
  }

  void define(const Expr& variable, std::string name) {
    if (variable->op != Op::Variable) return;
    give_name(variable, std::move(name));
    defined_.insert(static_cast<int>(variable->integer));
  }

  void write_position() {
    const char* type = rows() + threads() < std::int64_t{1} << 31 ? "int" : "i64";
    const int stride = tiling_.team_stride;
    line(fmt::format("{0} row = static_cast<{0}>(blockIdx.x) * {1} + threadIdx.x / {2} * {3} + threadIdx.x % {3};",
                     type, threads() / tiling_.team, tiling_.team * stride, stride));
    if (tiling_.team > 1) {
      // A team past the end must still take part in its warp's shuffles, so it repeats the last row.
      line(fmt::format("row = least<{}>(row, arguments.rows - 1);", type));
      line(fmt::format("const int member = threadIdx.x / {} % {};", stride, tiling_.team));
    } else {
      line(fmt::format("if (row >= static_cast<{}>(arguments.rows)) return;", type));
    }
    define(thread_.row, "row");
    define(thread_.member, "member");
  }

  [[nodiscard]] bool is_computable(const Expr& x) const {
    return std::ranges::all_of(x->free_variables, [&](int number) { return defined_.contains(number); });
  }

  /// As many weights as registers allow are read while the layer before still runs.
  void load_constants_early() {
    std::int64_t bytes_left = 192;
    for (const Expr& x : loads_) {
      const bool is_constant = context_.storage_of(step_.operands[x->value]).kind == graph::Storage::Kind::Constant;
      if (!is_constant || !is_computable(x) || depths_.at(x.node()) > 0 || loads_in(x).size() > 1) continue;
      if ((bytes_left -= static_cast<std::int64_t>(size_of(x->dtype))) < 0) return;
      pack_around(x);
    }
  }

  /// Writes those parts of x that need no variable of a loop still to come.
  void hoist(const Expr& x) {
    std::unordered_set<const graph::ExprNode*> seen;
    const std::function<void(const Expr&)> descend = [&](const Expr& part) {
      if (!seen.insert(part.node()).second) return;
      is_computable(part) ? static_cast<void>(name_of(part))
                          : static_cast<void>(std::ranges::for_each(part->arguments, descend));
    };
    descend(x);
  }

  void open_loop(const Expr& variable) {
    const std::string name = new_name();
    line("#pragma unroll 1");
    open_scope(fmt::format("for ({0} {1} = 0; {1} < {2}; ++{1})", type_of(variable), name, graph::extent_of(variable)));
    define(variable, name);
  }

  void close_loop(const Expr& variable) {
    close_scope();
    defined_.erase(static_cast<int>(variable->integer));
  }

  /// The name of the pack that holds a load's element, and the element's position in it.
  std::pair<std::string, int> pack_around(const Expr& x) {
    const Accesses::Run run = reads_[x->value].run_around(x->arguments[0], x->arguments[1]);
    const Expr pack = graph::load(x->value, x->dtype, {run.start, x->arguments[1], run.width});
    if (known_name(pack) == nullptr) {
      const std::string start = name_of(run.start);
      const std::string is_wanted = name_of(x->arguments[1]);
      give_name(pack, new_name());
      line(fmt::format("const auto {} = load_pack<{}>(operand{} + {}, {});", *known_name(pack), run.width, x->value,
                       start, is_wanted));
    }
    return {*known_name(pack), run.position};
  }

  std::string print_special(const Expr& x) override {
    if (x->op == Op::Load) {
      const auto [pack, position] = pack_around(x);
      return fmt::format("{}.get({})", pack, position);
    }
    // The unrolled elements' copies of one reduction share a loop.
    std::vector<Expr> group;
    std::ranges::copy_if(reductions_, std::back_inserter(group), [&](const Expr& other) {
      return other->op == x->op && other->arguments[1] == x->arguments[1] && type_of(other) == type_of(x) &&
             depths_.at(other.node()) == depths_.at(x.node()) && is_computable(other) && known_name(other) == nullptr;
    });
    const std::string results = x->arguments[1] == thread_.member ? combine_team(group) : accumulate(group);
    for (std::size_t i = 0; i < group.size(); ++i) give_name(group[i], fmt::format("{}[{}]", results, i));
    return {};
  }

  static std::string combiner_of(const Expr& x) {
    const char* name = x->op == Op::ReduceSum       ? "sum"
                       : x->op == Op::ReduceProduct ? "product"
                       : x->op == Op::ReduceMin     ? "least"
                                                    : "greatest";
    return x->type == graph::Scalar::Float ? name : fmt::format("{}<{}>", name, type_of(x));
  }

  std::string declare_array(std::string_view type, const std::vector<Expr>& elements) {
    std::vector<std::string> names;
    names.reserve(elements.size());
    for (const Expr& element : elements) names.push_back(fmt::format("static_cast<{}>({})", type, name_of(element)));
    std::string array = new_name();
    line(fmt::format("{} {}[] = {{{}}};", type, array, fmt::join(names, ", ")));
    return array;
  }

  std::string combine_team(std::vector<Expr> group) {
    const Expr first = group[0];
    for (Expr& x : group) x = Expr(x->arguments[0]);
    std::string array = declare_array(type_of(first), group);
    line(fmt::format("combine_across_threads<{0}, {1}>({2}, []({3} a, {3} b) {{ return {4}(a, b); }});", tiling_.team,
                     tiling_.team_stride, array, type_of(first), combiner_of(first)));
    return array;
  }

  std::string accumulate(const std::vector<Expr>& group) {
    std::vector<Expr> starts;
    for (const Expr& x : group) {
      hoist(x->arguments[0]);
      starts.push_back(neutral_term(x->op, x->arguments[0]));
    }
    std::string array = declare_array(type_of(group[0]), starts);
    open_loop(group[0]->arguments[1]);
    for (std::size_t i = 0; i < group.size(); ++i) {
      line(fmt::format("{0}[{1}] = {2}({0}[{1}], {3});", array, i, combiner_of(group[i]),
                       name_of(group[i]->arguments[0])));
    }
    close_loop(group[0]->arguments[1]);
    return array;
  }

  void write_stores() {
    // All loads come first: the compiler could move none above a store.
    std::map<std::pair<const graph::ExprNode*, const graph::ExprNode*>, Expr> values;
    for (const Store& store : thread_.stores) {
      name_of(store.value);
      values[{store.address.node(), store.is_wanted.node()}] = store.value;
    }
    for (const Store& store : thread_.stores) {
      const Accesses::Run run = writes_.run_around(store.address, store.is_wanted);
      if (run.position != 0) continue;
      std::vector<Expr> elements(run.width);
      for (int i = 0; i < run.width; ++i) elements[i] = values.at({(run.start + i).node(), store.is_wanted.node()});
      const std::string array =
          declare_array(is_float(step_.result.value_dtype()) ? "float" : type_name(step_.result.dtype), elements);
      const std::string is_wanted = name_of(store.is_wanted);
      line(fmt::format("if ({}) store_values<{}, true>(result + {}, 1, {}, {});", is_wanted, run.width,
                       name_of(run.start), array, run.width));
      if (step_.result.dtype == DType::Float16 && can_overflow_)
        line(fmt::format("if ({}) watch.see({});", is_wanted, array));
    }
  }

  const CodegenContext& context_;
  const graph::MapStep& step_;
  const MapTiling& tiling_;
  MapThread thread_;
  std::vector<Accesses> reads_;
  Accesses writes_;
  bool can_overflow_;
  std::vector<Expr> loads_;
  std::vector<Expr> reductions_;
  std::unordered_map<const graph::ExprNode*, int> depths_;
  std::set<int> defined_;
};

std::string describe_work(const graph::MapStep& step) {
  const std::int64_t terms = terms_of(step);
  const std::string kind = terms > 0 ? fmt::format("reduce {} to", terms) : step.body->op == Op::Load ? "copy" : "map";
  return fmt::format("{} {}", kind, fmt::join(step.result.shape, "x"));
}

}  // namespace

std::int64_t terms_of(const graph::MapStep& step) {
  std::int64_t terms = 0;
  for (const Expr& x : graph::reductions_in(step.body)) terms = std::max(terms, graph::extent_of_reduction(x));
  return terms;
}

std::string map_function(const CodegenContext& context, std::string_view name, const graph::MapStep& step,
                         const MapTiling& tiling, const Expr& is_wanted) {
  return MapWriter(context, step, tiling, is_wanted).function_source(name);
}

Choice choice_for(const CodegenContext& context, const graph::MapStep& given) {
  const graph::MapStep step = widened_to_padding(in_codes(context, given));
  Call call{.kernel = "map", .arguments = std::vector<std::byte>((step.operands.size() + 3) * sizeof(void*))};
  for (const graph::View& view : step.operands)
    call.pointers.push_back({call.pointers.size() * sizeof(void*), context.address_of(view)});
  call.pointers.push_back({call.pointers.size() * sizeof(void*), context.address_of(step.result)});
  call.pointers.push_back({call.pointers.size() * sizeof(void*), {Address::Space::Overflow}});

  Choice choice{{.work = describe_work(given)}};
  for (const MapTiling& tiling : map_tilings(step)) {
    MapWriter writer(context, step, tiling, true);
    if (writer.blocks() >= std::int64_t{1} << 31) fail("its result of {} is too large", to_string(step.result.shape));
    call.grid[0] = static_cast<unsigned>(writer.blocks());
    call.threads = writer.threads();
    // As an argument, the number of rows lets the plans of several batches share a kernel.
    const std::int64_t rows = writer.rows();
    std::memcpy(&call.arguments[call.pointers.size() * sizeof(void*)], &rows, sizeof rows);
    const std::string description = tiling.team > 1 ? fmt::format("teams of {}", tiling.team)
                                                    : fmt::format("{} a thread", fmt::join(tiling.unroll, "x"));
    choice.recipes.push_back({description, context.assets.add_source(writer.kernel_source()), {call}});
  }
  for (Recipe& recipe : depthwise_recipes(context, given)) choice.recipes.push_back(std::move(recipe));
  return choice;
}

}  // namespace saccade::backends::cuda
