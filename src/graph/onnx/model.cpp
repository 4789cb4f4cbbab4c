#include "graph/model.hpp"

#include <algorithm>
#include <limits>
#include <locale>
#include <set>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/hash.hpp"
#include "graph/onnx/contents.hpp"
#include "graph/onnx/foreign_formats.hpp"
#include "graph/onnx/node_order.hpp"
#include "graph/onnx/plugin_spellings.hpp"

namespace saccade::graph {
namespace {

constexpr std::size_t kMaxMessageBytes = std::numeric_limits<int>::max();

bool is_utf8(const std::string& text) {
  using Decoder = std::codecvt<char32_t, char8_t, std::mbstate_t>;
  const std::u8string bytes(text.begin(), text.end());
  std::u32string points(bytes.size(), 0);
  std::mbstate_t state{};
  const char8_t* read = nullptr;
  char32_t* written = nullptr;
  return std::use_facet<Decoder>(std::locale::classic())
                 .in(state, bytes.data(), bytes.data() + bytes.size(), read, points.data(),
                     points.data() + points.size(), written) == Decoder::ok &&
         std::ranges::none_of(points, [](char32_t point) { return point >= 0xd800 && point < 0xe000; });
}

/// Names end up in messages and JSON. One in another encoding stays usable, spelled with escapes.
void make_text(std::string* name) {
  const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
  if (std::ranges::all_of(*name, is_ascii) || is_utf8(*name)) return;
  std::string escaped;
  for (const unsigned char byte : *name) {
    escaped += is_ascii(byte) ? std::string(1, static_cast<char>(byte)) : fmt::format("\\x{:02x}", byte);
  }
  *name = std::move(escaped);
}

/// Visits a model to make its names text and to list its tensors, always in the same order.
class Survey {
 public:
  static std::vector<proto::TensorProto*> of(proto::ModelProto& model) {
    Survey survey;
    survey.visit(*model.mutable_graph());
    for (proto::FunctionProto& function : *model.mutable_functions()) {
      survey.visit_body(function);
      survey.visit_all(*function.mutable_attribute_proto());
    }
    return std::move(survey.tensors_);
  }

 private:
  template <typename Items>
  void visit_all(Items& items) {
    for (auto& item : items) visit(item);
  }

  template <typename Body>
  void visit_body(Body& body) {
    make_text(body.mutable_name());
    visit_all(*body.mutable_input());
    visit_all(*body.mutable_output());
    visit_all(*body.mutable_node());
  }

  static void visit(std::string& name) { make_text(&name); }
  static void visit(proto::ValueInfoProto& info) { make_text(info.mutable_name()); }

  void visit(proto::TensorProto& tensor) {
    make_text(tensor.mutable_name());
    tensors_.push_back(&tensor);
  }

  void visit(proto::SparseTensorProto& sparse) {
    visit(*sparse.mutable_values());
    visit(*sparse.mutable_indices());
  }

  void visit(proto::AttributeProto& attribute) {
    make_text(attribute.mutable_name());
    if (attribute.has_t()) visit(*attribute.mutable_t());
    if (attribute.has_g()) visit(*attribute.mutable_g());
    if (attribute.has_sparse_tensor()) visit(*attribute.mutable_sparse_tensor());
    visit_all(*attribute.mutable_tensors());
    visit_all(*attribute.mutable_graphs());
    visit_all(*attribute.mutable_sparse_tensors());
  }

  void visit(proto::NodeProto& node) {
    for (std::string* name : {node.mutable_name(), node.mutable_op_type(), node.mutable_domain()}) make_text(name);
    visit_all(*node.mutable_input());
    visit_all(*node.mutable_output());
    visit_all(*node.mutable_attribute());
  }

  void visit(proto::GraphProto& graph) {
    visit_body(graph);
    visit_all(*graph.mutable_value_info());
    visit_all(*graph.mutable_initializer());
    visit_all(*graph.mutable_sparse_initializer());
  }

  std::vector<proto::TensorProto*> tensors_;
};

void parse_message(std::string_view bytes, const std::string& name, proto::ModelProto& message) {
  if (bytes.empty()) fail("{} is empty", name);
  if (bytes.size() > kMaxMessageBytes) fail("{} exceeds ONNX's limit of 2 GiB for one file", name);
  // The opsets follow the graph, so a file that was cut between two fields lacks them.
  if (message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) && message.has_graph() &&
      message.opset_import_size() > 0) {
    return;
  }
  if (const auto description = onnx::describe_foreign_file(bytes, name)) {
    fail("{} is not an ONNX model, but {}", name, *description);
  }
  if (bytes.starts_with('\x08') && message.ir_version() > 0) {
    fail("{} starts like an ONNX model, but is truncated or damaged: download or export it again", name);
  }
  fail("{} is not an ONNX model", name);
}

Port read_port(const proto::ValueInfoProto& info, bool is_input) {
  const char* role = is_input ? "input" : "output";
  if (info.name().empty()) fail("an {} has no name", role);
  if (!info.type().has_tensor_type() && info.type().value_case() != proto::TypeProto::VALUE_NOT_SET) {
    fail("the {} '{}' is not a tensor; sequences, maps and optionals are not supported there", role, info.name());
  }
  const proto::TypeProto::Tensor& type = info.type().tensor_type();
  const std::optional<DType> dtype = onnx::dtype_of(type.elem_type());
  if (!dtype && (is_input || type.elem_type() != proto::TensorProto::UNDEFINED)) {
    fail("the {} '{}' has the element type {}, which is not supported", role, info.name(),
         onnx::type_name(type.elem_type()));
  }
  Port port{info.name(), dtype.value_or(DType::Float32), {}, type.has_shape()};
  for (const proto::TensorShapeProto::Dimension& size : type.shape().dim()) {
    port.shape.push_back(size.has_dim_value() && size.dim_value() >= 0 ? size.dim_value() : -1);
  }
  if (port.shape.size() > onnx::kMaxRank) {
    fail("the {} '{}' has {} axes; the limit is {}", role, port.name, port.shape.size(), onnx::kMaxRank);
  }
  return port;
}

std::vector<Port> read_inputs(const proto::GraphProto& graph) {
  std::set<std::string_view> initialized;
  for (const proto::TensorProto& tensor : graph.initializer()) initialized.insert(tensor.name());
  std::set<std::string_view> seen;
  std::vector<Port> ports;
  for (const proto::ValueInfoProto& input : graph.input()) {
    if (!seen.insert(input.name()).second) fail("the input '{}' is listed twice", input.name());
    if (!initialized.contains(input.name())) ports.push_back(read_port(input, true));
  }
  return ports;
}

}  // namespace

Model::Contents::Contents(std::string_view bytes, std::string name, const std::optional<std::filesystem::path>& path)
    : name(std::move(name)) {
  parse_message(bytes, this->name, message);
  try {
    Survey::of(message);
    if (message.graph().output().empty()) fail("the graph has no outputs");
    inputs = read_inputs(message.graph());
    for (const proto::ValueInfoProto& output : message.graph().output()) outputs.push_back(read_port(output, false));
    onnx::order_nodes(message);
    onnx::respell_plugin_nodes(message);
    tensors = Survey::of(message);
    weights = onnx::extract_weights(tensors, path);
  } catch (const Error& error) {
    fail("{}: {}", this->name, error.what());
  }
  for (proto::StringStringEntryProto& entry : *message.mutable_metadata_props()) {
    make_text(entry.mutable_key());
    make_text(entry.mutable_value());
    metadata[entry.key()] = entry.value();
  }
  producer = message.producer_name() + (message.producer_version().empty() ? "" : " ") + message.producer_version();
  make_text(&producer);
  for (const proto::OperatorSetIdProto& set : message.opset_import()) {
    if (onnx::is_standard_domain(set.domain())) opset = static_cast<int>(set.version());
  }
}

Model Model::load(const std::filesystem::path& path) {
  return Model(std::make_shared<const Contents>(read_file(path, kMaxMessageBytes), path.string(), path));
}

Model Model::parse(std::string_view bytes, std::string name) {
  return Model(std::make_shared<const Contents>(bytes, std::move(name), std::nullopt));
}

const std::string& Model::name() const { return contents_->name; }
const std::vector<Port>& Model::inputs() const { return contents_->inputs; }
const std::vector<Port>& Model::outputs() const { return contents_->outputs; }
const std::map<std::string, std::string>& Model::metadata() const { return contents_->metadata; }
const std::string& Model::producer() const { return contents_->producer; }
int Model::opset() const { return contents_->opset; }

std::map<std::string, int> Model::operator_counts() const {
  std::map<std::string, int> counts;
  for (const proto::NodeProto& node : contents_->message.graph().node()) ++counts[onnx::qualified_type(node)];
  return counts;
}

std::string Model::serialize() const {
  proto::ModelProto whole = contents_->message;
  const std::vector<proto::TensorProto*> copies = Survey::of(whole);
  for (std::size_t i = 0; i < copies.size(); ++i) {
    const auto weight = contents_->weights.find(contents_->tensors[i]);
    if (weight == contents_->weights.end()) continue;
    const std::vector<std::byte>& bytes = weight->second->bytes;
    copies[i]->mutable_raw_data()->assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  if (whole.ByteSizeLong() > kMaxMessageBytes) fail("{} with its weights exceeds ONNX's limit of 2 GiB", name());
  return whole.SerializeAsString();
}

std::string Model::fingerprint() const {
  std::string parts = contents_->message.SerializeAsString();
  for (const proto::TensorProto* tensor : contents_->tensors) {
    const auto weight = contents_->weights.find(tensor);
    if (weight != contents_->weights.end()) parts += content_hash(weight->second->bytes);
  }
  return content_hash(parts);
}

}  // namespace saccade::graph
