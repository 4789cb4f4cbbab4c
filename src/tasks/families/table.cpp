#include "tasks/families/table.hpp"

#include <algorithm>
#include <cmath>

#include "core/tensor.hpp"

namespace saccade::tasks {
namespace {

/// With four numbers for the box of each, indices stay within 32 bits.
constexpr std::int64_t kMostRows = 1 << 26;

std::optional<ops::Stored> stored_as(DType dtype, bool integers) {
  if (dtype == DType::Float32) return ops::Stored::Float32;
  if (dtype == DType::Float16) return ops::Stored::Float16;
  if (dtype == DType::Int32 && integers) return ops::Stored::Int32;
  if (dtype == DType::Int64 && integers) return ops::Stored::Int64;
  return std::nullopt;
}

std::span<const float> sample_of(const Signature& signature, int output) {
  return signature.sample(*std::ranges::find(signature.outputs, output, &Output::index));
}

}  // namespace

std::optional<Table> Table::of(const Signature& signature, const Output* output, std::size_t rank, bool integers) {
  if (output == nullptr) return std::nullopt;
  const std::optional<Shape> shape = signature.item_shape(*output, rank);
  const std::optional<ops::Stored> type = stored_as(output->dtype, integers);
  if (!shape || !type) return std::nullopt;
  const Shape row(shape->begin() + 1, shape->end());
  if (!is_bounded(row)) return std::nullopt;
  const std::int64_t columns = element_count(row);
  if (columns < 1 || std::max(columns, shape->front()) > kMostRows) return std::nullopt;
  return Table{output, *type, shape->front(), columns};
}

std::optional<Table> Table::only(const Signature& signature) {
  // Older YOLOv5 exports also give their undecoded levels, which have rank 5.
  const auto counts = [](const Output& output) { return output.shape.size() != 5; };
  if (std::ranges::count_if(signature.outputs, counts) != 1) return std::nullopt;
  return of(signature, &*std::ranges::find_if(signature.outputs, counts));
}

ops::Field Table::from_column(std::int64_t column) const {
  const std::int64_t column_stride = transposed ? rows : 1;
  return {output->index, type, column * column_stride, transposed ? 1 : columns, column_stride};
}

ops::Head Table::head(const Signature& signature, ops::BoxCoding coding) const {
  return {.boxes = from_column(0),
          .box_coding = coding,
          .rows = static_cast<int>(std::max<std::int64_t>(rows, 0)),
          .input_width = signature.input.width,
          .input_height = signature.input.height};
}

ops::Head Table::listing_head(const Signature& signature, ops::BoxCoding coding, const ops::Field& scores,
                              const ops::Field& classes) const {
  ops::Head listing = head(signature, coding);
  listing.objectness = scores;
  listing.classes = classes;
  listing.class_coding = ops::ClassCoding::Index;
  listing.class_count = kMostClasses;
  return listing;
}

ops::Field sampled(const Signature& signature, ops::Field field) {
  if (field.output < 0) return field;
  field.type = ops::Stored::Float32;
  field.data = sample_of(signature, field.output).data();
  return field;
}

ops::Head sampled(const Signature& signature, ops::Head head) {
  head.rows = ops::listed_rows(head, [&](int output) { return std::ssize(sample_of(signature, output)); });
  for (ops::Field* field : ops::fields_of(head)) *field = sampled(signature, *field);
  return head;
}

double sampled_share(const Signature& signature, const ops::Head& head, const ops::Field& field, int columns,
                     const std::function<bool(float)>& test) {
  const ops::Field values = sampled(signature, field);
  const int rows = sampled(signature, head).rows;
  int passed = 0;
  for (int row = 0; row < rows; ++row) {
    bool passes = false;
    for (int column = 0; column < columns && !passes; ++column) {
      const float value = ops::read_as<float>(values, row, column);
      passes = std::isfinite(value) && test(value);
    }
    passed += passes ? 1 : 0;
  }
  return 1.0 * passed / std::max(rows, 1);
}

bool is_no_probability(float value) { return value < -ops::kProbabilitySlack || value > 1 + ops::kProbabilitySlack; }

bool holds_fractions(const Signature& signature, const ops::Head& head, const ops::Field& field, int columns) {
  return !any_sampled(signature, head, field, columns, [](float x) { return std::abs(x) > ops::kLargestFraction; }) &&
         any_sampled(signature, head, field, columns, [](float x) { return x != std::floor(x); });
}

}  // namespace saccade::tasks
