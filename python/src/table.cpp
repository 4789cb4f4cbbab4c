// saccade::Results as _core.Table. Its columns come from for_each_column(), so a new one needs nothing here unless its
// cells are of a new type.
#include "table.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "core/error.hpp"
#include "core/tensor.hpp"
#include "gil.hpp"

namespace saccade::python {
namespace {

using Texts = std::vector<std::string>;
using SkeletonFields = std::tuple<std::string, Texts, std::vector<std::pair<int, int>>>;
using MaskFields = std::tuple<int, int, std::vector<std::uint32_t>>;

/// Every cell but a mask is so many numbers of one type.
template <typename Cell>
using NumberIn = std::conditional_t<std::is_same_v<Cell, int>, int, float>;
constexpr std::size_t kNumberBytes = 4;
template <typename Cell>
constexpr std::size_t kNumbersIn = sizeof(Cell) / kNumberBytes;

/// [rows, width, numbers], over the table's own memory.
template <typename Cell>
nb::object stored(Column<Cell>& column, std::size_t rows, nb::handle table) {
  static Cell no_rows{};  // NumPy wants an address.
  void* data = rows > 0 ? column.values.data() : &no_rows;
  return nb::ndarray<nb::numpy, NumberIn<Cell>>(data, {rows, column.width, kNumbersIn<Cell>}, table)
      .cast(nb::rv_policy::reference);
}

nb::object stored(Column<Mask>& column, std::size_t /*rows*/, nb::handle /*table*/) {
  std::vector<MaskFields> masks;
  for (const Mask& mask : column.values) masks.emplace_back(mask.width, mask.height, mask.runs);
  return nb::cast(masks);
}

template <typename Cell>
void restore(Column<Cell>& column, const char* name, nb::handle given) {
  const auto array = nb::cast<nb::ndarray<const NumberIn<Cell>, nb::ndim<3>, nb::c_contig, nb::device::cpu>>(given);
  if (array.shape(2) != kNumbersIn<Cell>)
    fail("each of the {} has {} numbers, not {}", name, kNumbersIn<Cell>, array.shape(2));
  column.width = array.shape(1);
  column.values.resize(array.shape(0) * column.width);
  if (array.size() > 0) std::memcpy(static_cast<void*>(column.values.data()), array.data(), array.nbytes());
}

void restore(Column<Mask>& column, const char* /*name*/, nb::handle given) {
  column.width = 1;
  for (auto& [width, height, runs] : nb::cast<std::vector<MaskFields>>(given)) {
    column.values.push_back({width, height, std::move(runs)});
  }
}

nb::object column_of(nb::pointer_and_handle<Results> table, std::string_view plural) {
  nb::object found = nb::none();
  for_each_column([&](ColumnName name, auto column) {
    if (plural == name.plural && table.p->*column) found = stored(table.p->*column, table.p->size(), table.h);
  });
  return found;
}

bool has_column(const Results& table, std::string_view plural) {
  bool found = false;
  for_each_column([&](ColumnName name, auto column) { found = found || (plural == name.plural && table.*column); });
  return found;
}

/// The reverse of column_of() and of the legend's fields.
void make_table(Results* self, const nb::dict& columns, std::string row, std::string rows, Texts labels,
                SkeletonFields skeleton, int width, int height) {
  Results results{std::make_shared<const Legend>(Legend{std::move(row), std::move(rows), std::move(labels),
                                                        std::make_from_tuple<Skeleton>(std::move(skeleton))}),
                  width, height};
  for_each_column([&](ColumnName name, auto column) {
    if (columns.contains(name.plural)) restore(results.*column, name.plural, columns[name.plural]);
  });
  for_each_column([&](ColumnName name, auto column) {
    const auto& [cells, values] = results.*column;
    if (values.size() != cells * results.size()) {
      fail("there are {} {} for {} scores", values.size() / cells, name.plural, results.size());
    }
  });
  new (self) Results(std::move(results));
}

/// The rows of them all, which have the columns of `first`.
Results joined(const Results& first, const std::vector<const Results*>& others) {
  const WithoutGil released;
  Results all = first;
  for_each_column([&](ColumnName, auto column) {
    for (const Results* other : others)
      std::ranges::copy((other->*column).values, std::back_inserter((all.*column).values));
  });
  return all;
}

auto corners_of(const Results& table) {
  std::vector<float> numbers;
  for (const TurnedBox& box : table.turned_boxes.values) {
    for (const auto& [x, y] : box.corners()) numbers.insert(numbers.end(), {x, y});
  }
  return numpy_array(std::move(numbers), {table.turned_boxes.values.size(), 4, 2});
}

auto mask_pixels(const Results& table) {
  const auto width = static_cast<std::size_t>(table.width);
  const auto height = static_cast<std::size_t>(table.height);
  std::vector<std::uint8_t> pixels;
  {
    const WithoutGil released;
    pixels.reserve(table.masks.values.size() * width * height);
    for (const Mask& mask : table.masks.values) {
      if (mask.width != table.width || mask.height != table.height) fail("a mask has another size than its picture");
      const std::vector<std::uint8_t> own = mask.pixels();
      pixels.insert(pixels.end(), own.begin(), own.end());
    }
  }
  return numpy_array(std::move(pixels), {table.masks.values.size(), height, width});
}

Texts mask_counts(const Results& table) {
  const WithoutGil released;
  Texts texts;
  for (const Mask& mask : table.masks.values) texts.push_back(mask.counts());
  return texts;
}

nb::list row_labels(const Results& table) {
  nb::list labels;
  for (const int index : table.class_indices.values) labels.append(text_of(table.legend->label(index)));
  return labels;
}

nb::tuple skeleton_of(const Results& table) {
  const Skeleton& skeleton = table.legend->skeleton;
  return nb::make_tuple(text_of(skeleton.name), texts_of(skeleton.parts), nb::tuple(nb::cast(skeleton.bones)));
}

}  // namespace

nb::tuple texts_of(const std::vector<std::string>& names) {
  nb::list texts;
  for (const std::string& name : names) texts.append(text_of(name));
  return nb::tuple(texts);
}

void bind_table(nb::module_& module) {
  module.def("column_names", [] {
    std::vector<std::pair<std::string, std::string>> names;
    for_each_column([&](ColumnName name, auto /*column*/) { names.emplace_back(name.key, name.plural); });
    return names;
  });
  nb::class_<Results>(module, "Table")
      .def("__init__", make_table)
      .def("__len__", &Results::size)
      .def_ro("width", &Results::width)
      .def_ro("height", &Results::height)
      .def("has", has_column)
      .def("column", column_of, nb::sig("def column(self, plural: str, /) -> typing.Any"))
      .def("corners", corners_of)
      .def("mask_pixels", mask_pixels)
      .def("mask_counts", mask_counts)
      .def("row_labels", row_labels)
      .def("labels", [](const Results& table) { return texts_of(table.legend->labels); })
      .def("skeleton", skeleton_of)
      .def("joined", joined)
      .def("select", [](const Results& table, const std::vector<std::size_t>& rows) { return table.select(rows); });
}

}  // namespace saccade::python
