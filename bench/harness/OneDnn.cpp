// oneDNN through its C API, whose calls cost less than those of its C++ one.

#include "Adapter.h"
#include "Contender.h"
#include "Problem.h"
#include "Support.h"

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_common.h>
#include <oneapi/dnnl/dnnl_common_types.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <oneapi/dnnl/dnnl_types.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

using namespace bench;

static void check(dnnl_status_t status) {
  if (status != dnnl_success)
    fail(std::string("oneDNN: ") + dnnl_status2str(status));
}

/// Calls a function that returns a new handle through its first parameter.
template <typename Handle, typename... Parameters, typename... Arguments>
static Handle create(dnnl_status_t (*function)(Handle *, Parameters...),
                     Arguments... arguments) {
  Handle handle{};
  check(function(&handle, arguments...));
  return handle;
}

namespace {
enum class Layout : uint8_t { RowMajor, ColumnMajor, Any };

/// `out = activation(a @ weights + bias + addend) * factor`; all but `weights`
/// and `out` are optional.
struct Layer {
  const float *weights;
  float *out;
  const float *addend = nullptr;
  dnnl_alg_kind_t activation = dnnl_alg_kind_undef;
  const float *factor = nullptr;
};

struct Step {
  void run(dnnl_stream_t stream) const {
    check(dnnl_primitive_execute(primitive, stream,
                                 static_cast<int>(arguments.size()),
                                 arguments.data()));
  }

  dnnl_primitive_t primitive = nullptr;
  std::vector<dnnl_exec_arg_t> arguments;
  const char *implementation = nullptr;
};

class StepBuilder {
public:
  StepBuilder(const Problem &problem, bool reorderWeights)
      : problem(problem), reorderWeights(reorderWeights),
        engine(create(dnnl_engine_create, dnnl_cpu, 0)),
        stream(create(dnnl_stream_create, engine, dnnl_stream_default_flags)) {}

  Step build(const Layer &layer) const;
  dnnl_stream_t getStream() const { return stream; }

private:
  dnnl_memory_desc_t describe(int64_t batch, int64_t rows, int64_t columns,
                              dnnl_data_type_t type = dnnl_f32,
                              Layout layout = Layout::RowMajor) const;
  dnnl_memory_t wrap(const_dnnl_memory_desc_t type, const void *data) const {
    return create(dnnl_memory_create, type, engine, const_cast<void *>(data));
  }
  dnnl_memory_t allocate(const_dnnl_memory_desc_t type) const {
    return wrap(type, allocateBytes(dnnl_memory_desc_get_size(type)));
  }
  dnnl_memory_t reorder(const float *data, const_dnnl_memory_desc_t from,
                        const_dnnl_memory_desc_t to) const;
  dnnl_primitive_attr_t fuseEpilogue(const Layer &layer,
                                     const_dnnl_memory_desc_t outType,
                                     Step &step) const;

  const Problem &problem;
  bool reorderWeights;
  dnnl_engine_t engine;
  dnnl_stream_t stream;
};
} // namespace

dnnl_memory_desc_t StepBuilder::describe(int64_t batch, int64_t rows,
                                         int64_t columns, dnnl_data_type_t type,
                                         Layout layout) const {
  const bool batched = problem.call.batch > 1;
  dnnl_format_tag_t tag = dnnl_format_tag_any;
  if (layout == Layout::RowMajor)
    tag = batched ? dnnl_abc : dnnl_ab;
  if (layout == Layout::ColumnMajor)
    tag = batched ? dnnl_acb : dnnl_ba;
  const std::array<dnnl_dim_t, 3> sizes = {batch, rows, columns};
  return create(dnnl_memory_desc_create_with_tag, batched ? 3 : 2,
                &sizes[batched ? 0 : 1], type, tag);
}

dnnl_memory_t StepBuilder::reorder(const float *data,
                                   const_dnnl_memory_desc_t from,
                                   const_dnnl_memory_desc_t to) const {
  dnnl_memory_t result = allocate(to);
  const Step step{
      .primitive = create(dnnl_primitive_create,
                          create(dnnl_reorder_primitive_desc_create, from,
                                 engine, to, engine, nullptr)),
      .arguments = {{DNNL_ARG_FROM, wrap(from, data)}, {DNNL_ARG_TO, result}}};
  step.run(stream);
  return result;
}

dnnl_primitive_attr_t
StepBuilder::fuseEpilogue(const Layer &layer, const_dnnl_memory_desc_t outType,
                          Step &step) const {
  dnnl_post_ops_t postOps = create(dnnl_post_ops_create);
  auto appendBinary = [&](dnnl_alg_kind_t kind, const float *operand) {
    const int position = dnnl_post_ops_len(postOps);
    step.arguments.push_back(
        {DNNL_ARG_ATTR_MULTIPLE_POST_OP(position) | DNNL_ARG_SRC_1,
         wrap(outType, operand)});
    check(dnnl_post_ops_append_binary(postOps, kind, outType));
  };
  if (layer.addend)
    appendBinary(dnnl_binary_add, layer.addend);
  if (layer.activation != dnnl_alg_kind_undef) {
    const float alpha = layer.activation == dnnl_eltwise_swish ? 1 : 0;
    check(dnnl_post_ops_append_eltwise(postOps, layer.activation, alpha, 0));
  }
  if (layer.factor)
    appendBinary(dnnl_binary_mul, layer.factor);

  dnnl_primitive_attr_t attributes = create(dnnl_primitive_attr_create);
  check(dnnl_primitive_attr_set_post_ops(attributes, postOps));
  if (const float *scales = problem.call.scales) {
    constexpr int eachColumn = 1 << 1;
    check(dnnl_primitive_attr_set_scales_mask(attributes, DNNL_ARG_WEIGHTS,
                                              eachColumn));
    step.arguments.push_back({DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS,
                              wrap(create(dnnl_memory_desc_create_with_tag, 1,
                                          &problem.call.n, dnnl_f32, dnnl_a),
                                   scales)});
  }
  check(dnnl_primitive_attr_set_scratchpad_mode(attributes,
                                                dnnl_scratchpad_mode_user));
  return attributes;
}

Step StepBuilder::build(const Layer &layer) const {
  const BenchCall &call = problem.call;
  const bool isQuantized = problem.program == Program::Quantized;
  const dnnl_data_type_t floats =
      problem.program == Program::Bf16 ? dnnl_bf16 : dnnl_f32;
  const dnnl_data_type_t element = isQuantized ? dnnl_s8 : floats;
  auto *aType =
      describe(call.batch, call.m, call.k, isQuantized ? dnnl_u8 : floats,
               problem.transposes.a ? Layout::ColumnMajor : Layout::RowMajor);
  auto *outType =
      describe(call.batch, call.m, call.n, isQuantized ? dnnl_u8 : dnnl_f32);
  auto *biasType = call.bias ? describe(1, 1, call.n) : nullptr;
  auto *plainType =
      describe(call.batch, call.k, call.n, element,
               problem.transposes.b ? Layout::ColumnMajor : Layout::RowMajor);
  auto *weightType = reorderWeights ? describe(call.batch, call.k, call.n,
                                               element, Layout::Any)
                                    : plainType;

  Step step;
  auto *plan =
      create(dnnl_matmul_primitive_desc_create, engine, aType, weightType,
             biasType, outType, fuseEpilogue(layer, outType, step));
  auto query = [&](dnnl_query_t what) {
    return dnnl_primitive_desc_query_md(plan, what, 0);
  };
  step.primitive = create(dnnl_primitive_create, plan);
  check(dnnl_primitive_desc_query(plan, dnnl_query_impl_info_str, 0,
                                  static_cast<void *>(&step.implementation)));

  dnnl_memory_t weights = reorderWeights ? reorder(layer.weights, plainType,
                                                   query(dnnl_query_weights_md))
                                         : wrap(plainType, layer.weights);
  step.arguments.push_back({DNNL_ARG_SRC, wrap(aType, call.a)});
  step.arguments.push_back({DNNL_ARG_WEIGHTS, weights});
  step.arguments.push_back({DNNL_ARG_DST, wrap(outType, layer.out)});
  if (call.bias)
    step.arguments.push_back({DNNL_ARG_BIAS, wrap(biasType, call.bias)});
  const auto *scratchType = query(dnnl_query_scratchpad_md);
  if (dnnl_memory_desc_get_size(scratchType) != 0)
    step.arguments.push_back({DNNL_ARG_SCRATCHPAD, allocate(scratchType)});
  return step;
}

static dnnl_alg_kind_t getActivation(Program program) {
  switch (program) {
  case Program::Relu:
  case Program::Residual:
  case Program::Quantized:
  case Program::Bf16:
    return dnnl_eltwise_relu;
  case Program::Gelu:
    return dnnl_eltwise_gelu_erf;
  case Program::Silu:
  case Program::Gated:
    return dnnl_eltwise_swish;
  case Program::Product:
    break;
  }
  return dnnl_alg_kind_undef;
}

static std::vector<Layer> splitIntoLayers(const Problem &problem,
                                          bool gateFirst) {
  const BenchCall &call = problem.call;
  const Layer activated{.weights = call.weights[0],
                        .out = call.out,
                        .addend = call.residual,
                        .activation = getActivation(problem.program)};
  if (problem.program != Program::Gated)
    return {activated};

  const Layer up{.weights = call.weights[1], .out = call.out};
  Layer first = gateFirst ? activated : up;
  Layer second = gateFirst ? up : activated;
  first.out = allocateFloats(problem.resultSize());
  second.factor = first.out;
  return {first, second};
}

Contender bench::makeOneDnn(const Problem &problem, bool reorderWeights,
                            bool gateFirst) {
  const StepBuilder builder(problem, reorderWeights);
  std::vector<Step> steps;
  for (const Layer &layer : splitIntoLayers(problem, gateFirst))
    steps.push_back(builder.build(layer));
  // On OpenMP a primitive has finished when its call returns: nothing to await.
  auto run = [steps, stream = builder.getStream()] {
    for (const Step &step : steps)
      step.run(stream);
  };
  return {.run = run,
          .flops = problem.flops(),
          .implementation = steps.back().implementation};
}
