#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/parse_whole.hpp"
#include "engine/names.hpp"
#include "server/kserve.hpp"

namespace saccade::server {
namespace {

using Json = nlohmann::json;
using Event = Json::parse_event_t;

/// Of a request's JSON outside the tensors' data: enough for hundreds of inputs.
constexpr int kMaxItems = 10'000;
constexpr int kMaxDepth = 40;
constexpr std::size_t kMaxRank = 32;
constexpr std::size_t kLongestQuote = 200;

using TakeElement = std::function<void(std::size_t list, const Json& element)>;

/// Gives the elements of each input's "data" to `take`, and leaves in its place a list of one number: that list's own.
/// Kept in the tree, they would take eight times the body's size.
Json parse_without_data(std::string_view text, const TakeElement& take) {
  constexpr int kDataDepth = 3;
  bool follows_data_key = false;
  bool is_in_data = false;
  std::size_t lists = 0;
  int items = 0;
  const auto sift = [&](int depth, Event event, Json& parsed) {
    if (depth > kMaxDepth) fail("the request's JSON is nested more than {} deep", kMaxDepth);
    if (!is_in_data) {
      if (++items > kMaxItems) fail("the request's JSON has more than {} items beside its data", kMaxItems);
      is_in_data = follows_data_key && event == Event::array_start;
      follows_data_key = depth == kDataDepth && event == Event::key && parsed == "data";
      return true;
    }
    if (event == Event::object_start) fail("\"data\" must hold numbers, not objects");
    if (event == Event::value) take(lists, parsed);
    if (event != Event::array_end || depth > kDataDepth) return event == Event::array_start;
    is_in_data = false;
    parsed = Json::array({lists++});
    return true;
  };
  try {
    return Json::parse(text, sift);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail("the request is not JSON: {}", cause.substr(cause.find(' ') + 1, kLongestQuote));
  }
}

/// Null where the key is missing or null.
const Json* member(const Json& object, const char* key, Json::value_t type) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return nullptr;
  if (found->type() == type) return &*found;
  if (type == Json::value_t::number_unsigned) fail("\"{}\" must be a whole number from 0", key);
  fail("\"{}\" must be a JSON {}, not a JSON {}", key, Json(type).type_name(), found->type_name());
}

const Json& required(const Json& object, const char* key, Json::value_t type) {
  const Json* value = member(object, key, type);
  if (value == nullptr) fail("\"{}\" is missing", key);
  return *value;
}

const Json* parameter(const Json& object, const char* key, Json::value_t type) {
  const Json* parameters = member(object, "parameters", Json::value_t::object);
  return parameters != nullptr ? member(*parameters, key, type) : nullptr;
}

/// Calls `read` with each item of a list of inputs or outputs, and the index of the port that it names.
template <typename Read>
void read_named(const Json& list, const std::vector<graph::Port>& ports, std::string_view kind, Read read) {
  std::vector<bool> seen(ports.size());
  for (const Json& item : list) {
    const auto& name = required(item, "name", Json::value_t::string).get_ref<const std::string&>();
    const std::optional<std::size_t> index = engine::index_named(ports, name);
    if (!index)
      fail("the model has no {} '{}'; it has {}", kind, name.substr(0, kLongestQuote), engine::names_of(ports));
    if (seen[*index]) fail("{} '{}' is named twice", kind, name);
    seen[*index] = true;
    try {
      for (const char* extension : {"shared_memory_region", "classification"}) {
        if (item.contains("parameters") && item["parameters"].contains(extension)) {
          fail("this server has no parameter \"{}\"", extension);
        }
      }
      read(item, *index);
    } catch (const Error& error) {
      fail("{} '{}': {}", kind, name, error.what());
    }
  }
}

Shape read_shape(const Json& item, const graph::Port& port) {
  Shape shape;
  for (const Json& size : required(item, "shape", Json::value_t::array)) {
    if (!size.is_number_unsigned() || size.get<std::int64_t>() < 0 || shape.size() == kMaxRank) {
      fail("\"shape\" must be at most {} whole numbers from 0", kMaxRank);
    }
    shape.push_back(size.get<std::int64_t>());
  }
  const auto fits = [](std::int64_t given, std::int64_t declared) { return declared < 0 || given == declared; };
  if (port.has_shape && !std::ranges::equal(shape, port.shape, fits)) {
    fail("the model takes the shape {}, not {}", to_string(port.shape), to_string(shape));
  }
  return shape;
}

Tensor tensor_of(DType dtype, Shape shape, std::string_view bytes) {
  const auto* first = reinterpret_cast<const std::byte*>(bytes.data());
  Tensor tensor{dtype, std::move(shape), {first, first + bytes.size()}};
  if (const std::size_t wanted = tensor.view().bytes(); wanted != bytes.size()) {
    fail("{} {} takes {} bytes, not {}", datatype_of(dtype), to_string(tensor.shape), wanted, bytes.size());
  }
  if (dtype == DType::Bool) std::ranges::replace_if(tensor.bytes, std::to_integer<bool>, std::byte{1});
  return tensor;
}

/// False where the type cannot hold it.
bool set_element(Tensor& tensor, std::int64_t position, const Json& element) {
  if (tensor.dtype == DType::Bool && element.is_boolean())
    return set_element(tensor, position, int{element.get<bool>()});
  if (!element.is_number()) return false;
  const auto real = element.get<double>();
  if (tensor.dtype == DType::Float64) {
    std::memcpy(tensor.bytes.data() + position * sizeof real, &real, sizeof real);
    return true;
  }
  if (is_float(tensor.dtype)) {
    tensor.set_float(position, static_cast<float>(real));
    return std::isfinite(tensor.float_at(position));
  }
  if (element.is_number_float() && (real != std::floor(real) || std::abs(real) >= 0x1p63)) return false;
  const auto whole = element.get<std::int64_t>();
  tensor.set_integer(position, whole);
  const bool sign_holds = tensor.dtype == DType::UInt64 ? real >= 0 : (whole < 0) == (real < 0);
  return sign_holds && tensor.integer_at(position) == whole;
}

/// A list of "data" as one type. The JSON may name its input only after it, so it is read as each of the model's types.
struct TypedData {
  void add(const Json& element) {
    const std::int64_t position = length++;
    if (!misfit.empty()) return;
    tensor.bytes.resize(length * size_of(tensor.dtype));
    if (set_element(tensor, position, element)) return;
    misfit = fmt::format("element {} is {}, which {} cannot hold", position, element.dump().substr(0, kLongestQuote),
                         datatype_of(tensor.dtype));
    tensor.bytes = std::vector<std::byte>();
  }

  Tensor tensor;
  std::int64_t length = 0;
  std::string misfit{};
};

class RequestReader {
 public:
  RequestReader(const ModelMetadata& model, std::string_view json, std::string_view binary)
      : model_(model), json_(json), binary_(binary) {}

  InferRequest read() {
    const Json root = parse_without_data(json_, [&](std::size_t list, const Json& element) {
      for (auto& [dtype, data] : data_in(list)) data.add(element);
    });
    if (!root.is_object()) fail("the request must be a JSON object with \"inputs\", not a JSON {}", root.type_name());
    if (const Json* id = member(root, "id", Json::value_t::string)) request_.id = id->get<std::string>();
    read_inputs(required(root, "inputs", Json::value_t::array));
    read_outputs(root);
    return std::move(request_);
  }

 private:
  std::map<DType, TypedData>& data_in(std::size_t list) {
    const auto [entry, is_new] = data_.try_emplace(list);
    if (is_new) {
      for (const graph::Port& port : model_.inputs) entry->second.try_emplace(port.dtype, TypedData{{port.dtype}});
    }
    return entry->second;
  }

  void read_inputs(const Json& list) {
    request_.inputs.resize(model_.inputs.size());
    read_named(list, model_.inputs, "input", [&](const Json& item, std::size_t index) { read_input(item, index); });
    if (list.size() < model_.inputs.size())
      fail("the model needs all of its inputs: {}", engine::names_of(model_.inputs));
    if (!binary_.empty()) fail("{} bytes follow the last binary tensor", binary_.size());
  }

  void read_input(const Json& item, std::size_t index) {
    const graph::Port& port = model_.inputs[index];
    const auto& datatype = required(item, "datatype", Json::value_t::string).get_ref<const std::string&>();
    if (datatype != datatype_of(port.dtype)) {
      fail("the model takes {}, not {}", datatype_of(port.dtype), datatype.substr(0, kLongestQuote));
    }
    Shape shape = read_shape(item, port);
    const Json* data = member(item, "data", Json::value_t::array);
    const Json* binary_size = parameter(item, "binary_data_size", Json::value_t::number_unsigned);
    if ((data == nullptr) == (binary_size == nullptr)) fail("it needs either \"data\" or \"binary_data_size\"");
    if (binary_size != nullptr) {
      const auto size = binary_size->get<std::size_t>();
      if (size > binary_.size()) fail("\"binary_data_size\" is {}, but {} bytes remain", size, binary_.size());
      request_.inputs[index] = tensor_of(port.dtype, std::move(shape), binary_.substr(0, size));
      binary_.remove_prefix(size);
      return;
    }
    auto& [tensor, length, misfit] = data_in(data->front().get<std::size_t>()).at(port.dtype);
    if (length != element_count(shape)) {
      fail("the shape {} has {} elements, and \"data\" {}", to_string(shape), element_count(shape), length);
    }
    if (!misfit.empty()) fail("{}", misfit);
    request_.inputs[index] = {port.dtype, std::move(shape), std::move(tensor.bytes)};
  }

  void read_outputs(const Json& root) {
    const Json* all_binary = parameter(root, "binary_data_output", Json::value_t::boolean);
    const bool usual = all_binary != nullptr && all_binary->get<bool>();
    const Json* list = member(root, "outputs", Json::value_t::array);
    if (list == nullptr || list->empty()) {
      for (std::size_t index = 0; index < model_.outputs.size(); ++index) request_.outputs.push_back({index, usual});
      return;
    }
    read_named(*list, model_.outputs, "output", [&](const Json& item, std::size_t index) {
      const Json* binary = parameter(item, "binary_data", Json::value_t::boolean);
      request_.outputs.push_back({index, binary != nullptr ? binary->get<bool>() : usual});
    });
  }

  const ModelMetadata& model_;
  std::string_view json_;
  std::string_view binary_;                                 ///< What no input has taken yet.
  std::map<std::size_t, std::map<DType, TypedData>> data_;  ///< By the number of the list.
  InferRequest request_;
};

/// With no JSON at all, the body is the only input, whose size must tell its shape.
InferRequest read_raw_request(const ModelMetadata& model, std::string_view body) {
  if (model.inputs.size() != 1 || !model.inputs[0].has_shape || std::ranges::count(model.inputs[0].shape, -1) > 1) {
    fail("a request without JSON is only for a model of one input, with at most one dynamic size");
  }
  const graph::Port& port = model.inputs[0];
  Shape shape = port.shape;
  if (const auto dynamic = std::ranges::find(shape, -1); dynamic != shape.end()) {
    *dynamic = 1;
    *dynamic = std::ssize(body) / std::max<std::int64_t>(element_count(shape) * size_of(port.dtype), 1);
  }
  InferRequest request;
  request.inputs.push_back(tensor_of(port.dtype, std::move(shape), body));
  for (std::size_t index = 0; index < model.outputs.size(); ++index) request.outputs.push_back({index, true});
  return request;
}

}  // namespace

InferRequest parse_request(const ModelMetadata& model, std::string_view body, const char* json_length) {
  std::size_t length = body.size();
  if (json_length != nullptr && (!parse_whole(json_length, length) || length > body.size())) {
    fail("{} must be a whole number up to the body's {} bytes", kJsonLengthHeader, body.size());
  }
  if (json_length != nullptr && length == 0) return read_raw_request(model, body);
  return RequestReader(model, body.substr(0, length), body.substr(length)).read();
}

}  // namespace saccade::server
