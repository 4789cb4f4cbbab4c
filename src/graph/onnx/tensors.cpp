#include "graph/onnx/tensors.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <fstream>

#include "core/error.hpp"
#include "core/numeric.hpp"
#include "graph/quantisation.hpp"

namespace saccade::graph::onnx {
namespace {

namespace fs = std::filesystem;
using proto::TensorProto;

constexpr std::uint64_t kMaxExternalBytes = std::uint64_t{16} << 30;

struct FileRegion {
  fs::path file;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};

Shape declared_shape(const TensorProto& tensor) {
  Shape shape(tensor.dims().begin(), tensor.dims().end());
  if (shape.size() > kMaxRank) fail("it has {} axes; the limit is {}", shape.size(), kMaxRank);
  element_count(shape);
  return shape;
}

void check_amount(const TensorProto& tensor, std::uint64_t found, std::uint64_t needed, std::string_view unit) {
  if (found == needed) return;
  fail("it holds {} {}, but {} {} needs {}", found, unit, type_name(tensor.data_type()),
       to_string(declared_shape(tensor)), needed);
}

std::uint64_t byte_count(const std::string& key, const std::string& text) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) fail("its {} '{}' is not a number of bytes", key, text);
  return count;
}

bool lies_within(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

// Where the model is a link, the folder of its target counts as its own too: in a Hugging Face cache, a model and its
// data are both links into one folder of blobs.
fs::path find_data_file(const fs::path& location, const fs::path& model_path) {
  const fs::path folder = fs::canonical(fs::absolute(model_path).parent_path());
  const fs::path target_folder = fs::canonical(model_path).parent_path();
  const auto refuse = [&] { fail("its external data '{}' lies outside the model's folder", location.string()); };
  if (location.empty()) fail("its external data has no location");
  if (location.is_absolute() || *location.lexically_normal().begin() == "..") refuse();

  std::error_code error;
  fs::path file = fs::canonical(folder / location, error);
  if (error) file = fs::canonical(target_folder / location, error);
  if (error) fail("cannot read its external data {}: {}", (folder / location).string(), error.message());
  if (!lies_within(file, folder) && !lies_within(file, target_folder)) refuse();
  if (!fs::is_regular_file(file)) fail("its external data {} is not a regular file", file.string());
  return file;
}

FileRegion find_external_data(const TensorProto& tensor, const std::optional<fs::path>& model_path) {
  if (!model_path) fail("its data is external, but the model was not read from a file");
  fs::path location;
  std::optional<std::uint64_t> length;
  FileRegion region;
  for (const proto::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") region.offset = byte_count(entry.key(), entry.value());
    if (entry.key() == "length") length = byte_count(entry.key(), entry.value());
  }
  region.file = find_data_file(location, *model_path);
  const std::uint64_t size = fs::file_size(region.file);
  region.length = length.value_or(size - std::min(size, region.offset));
  if (const std::optional<DType> dtype = dtype_of(tensor.data_type())) {
    const std::uint64_t needed = element_count(declared_shape(tensor)) * size_of(*dtype);
    if (length) check_amount(tensor, *length, needed, "bytes");
    region.length = needed;
  }
  if (region.offset > size || region.length > size - region.offset) {
    fail("its {} bytes at offset {} lie past the end of {}, which has {} bytes", region.length, region.offset,
         region.file.string(), size);
  }
  return region;
}

void read_region(const FileRegion& region, void* destination) {
  std::ifstream file(region.file, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(region.offset));
  file.read(static_cast<char*>(destination), static_cast<std::streamsize>(region.length));
  if (!file) fail("cannot read its external data {}", region.file.string());
}

/// The typed fields hold narrow types in the low bytes of wider words.
template <typename Word>
Tensor from_words(const TensorProto& source, DType dtype, const google::protobuf::RepeatedField<Word>& words) {
  check_amount(source, words.size(), element_count(declared_shape(source)), "values");
  Tensor tensor = Tensor::zeros(dtype, declared_shape(source));
  const std::size_t width = size_of(dtype);
  for (int i = 0; i < words.size(); ++i) std::memcpy(tensor.bytes.data() + i * width, words.data() + i, width);
  return tensor;
}

Tensor read_embedded(const TensorProto& source, DType dtype) {
  if (source.has_segment()) fail("it is one segment of a larger tensor, which is not supported");
  if (const std::string& raw = source.raw_data(); !raw.empty()) {
    check_amount(source, raw.size(), element_count(declared_shape(source)) * size_of(dtype), "bytes");
    const auto* first = reinterpret_cast<const std::byte*>(raw.data());
    return {dtype, declared_shape(source), {first, first + raw.size()}};
  }
  switch (dtype) {
    case DType::Float32:
      return from_words(source, dtype, source.float_data());
    case DType::Float64:
      return from_words(source, dtype, source.double_data());
    case DType::Int64:
      return from_words(source, dtype, source.int64_data());
    case DType::UInt32:
    case DType::UInt64:
      return from_words(source, dtype, source.uint64_data());
    default:
      return from_words(source, dtype, source.int32_data());
  }
}

/// Swapping frees the data, where clearing would keep its memory.
void keep_description_only(TensorProto& tensor) {
  TensorProto description;
  description.set_name(tensor.name());
  description.set_data_type(tensor.data_type());
  *description.mutable_dims() = tensor.dims();
  tensor.Swap(&description);
}

template <typename Work>
void naming_tensor(const TensorProto& tensor, const Work& work) {
  try {
    work();
  } catch (const std::runtime_error& error) {
    fail("tensor '{}': {}", tensor.name(), error.what());
  }
}

constexpr std::array<std::pair<TensorProto::DataType, DType>, 13> kTypes{{{TensorProto::FLOAT, DType::Float32},
                                                                          {TensorProto::FLOAT16, DType::Float16},
                                                                          {TensorProto::BFLOAT16, DType::BFloat16},
                                                                          {TensorProto::DOUBLE, DType::Float64},
                                                                          {TensorProto::INT8, DType::Int8},
                                                                          {TensorProto::INT16, DType::Int16},
                                                                          {TensorProto::INT32, DType::Int32},
                                                                          {TensorProto::INT64, DType::Int64},
                                                                          {TensorProto::UINT8, DType::UInt8},
                                                                          {TensorProto::UINT16, DType::UInt16},
                                                                          {TensorProto::UINT32, DType::UInt32},
                                                                          {TensorProto::UINT64, DType::UInt64},
                                                                          {TensorProto::BOOL, DType::Bool}}};

}  // namespace

std::optional<DType> dtype_of(std::int64_t onnx_type) {
  const auto* found = std::ranges::find_if(kTypes, [&](const auto& pair) { return pair.first == onnx_type; });
  return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

int onnx_type_of(DType dtype) {
  return std::ranges::find_if(kTypes, [&](const auto& pair) { return pair.second == dtype; })->first;
}

std::string type_name(std::int64_t onnx_type) {
  if (onnx_type < TensorProto::DataType_MIN || onnx_type > TensorProto::DataType_MAX) return std::to_string(onnx_type);
  return TensorProto::DataType_Name(static_cast<TensorProto::DataType>(onnx_type));
}

Tensor read_float8(const TensorProto& tensor) {
  std::array<std::uint16_t, 256> halves{};
  for (std::size_t bits = 0; bits < halves.size(); ++bits) {
    halves[bits] = to_float16(from_float8(static_cast<std::uint8_t>(bits)));
  }
  Tensor codes;
  naming_tensor(tensor, [&] { codes = read_embedded(tensor, DType::UInt8); });
  Tensor widened = Tensor::zeros(DType::Float16, codes.shape);
  for (std::size_t i = 0; i < codes.bytes.size(); ++i) {
    std::memcpy(&widened.bytes[i * 2], &halves[std::to_integer<std::size_t>(codes.bytes[i])], 2);
  }
  return widened;
}

Weights extract_weights(const std::vector<TensorProto*>& tensors, const std::optional<fs::path>& model_path) {
  // All regions are checked before any is read.
  std::unordered_map<const TensorProto*, FileRegion> regions;
  std::uint64_t total = 0;
  for (const TensorProto* tensor : tensors) {
    if (tensor->data_location() != TensorProto::EXTERNAL) continue;
    naming_tensor(*tensor, [&] { regions[tensor] = find_external_data(*tensor, model_path); });
    total += regions[tensor].length;
    if (total > kMaxExternalBytes) fail("its external data exceeds the limit of {} GiB", kMaxExternalBytes >> 30);
  }

  Weights weights;
  for (TensorProto* tensor : tensors) {
    naming_tensor(*tensor, [&] {
      const Shape shape = declared_shape(*tensor);
      const auto region = regions.find(tensor);
      const bool external = region != regions.end();
      if (const std::optional<DType> dtype = dtype_of(tensor->data_type())) {
        Tensor data = external ? Tensor::zeros(*dtype, shape) : read_embedded(*tensor, *dtype);
        if (external) read_region(region->second, data.bytes.data());
        weights[tensor] = std::make_shared<const Tensor>(std::move(data));
        keep_description_only(*tensor);
      } else if (external) {
        keep_description_only(*tensor);
        tensor->mutable_raw_data()->resize(region->second.length);
        read_region(region->second, tensor->mutable_raw_data()->data());
      }
    });
  }
  return weights;
}

}  // namespace saccade::graph::onnx
