/* com.example.Scale multiplies a float32 tensor by its attribute `factor`. */
#include <lithe/plugin.h>
#include <string.h>

/* With no `prepare` function, the state is the node. */
static const float* find_factor(const LitheNode* node) {
  for (uint64_t i = 0; i < node->attribute_count; ++i) {
    const LitheTensor* value = node->attributes[i]->value;
    if (strcmp(node->attributes[i]->name, "factor") != 0) continue;
    return value->dtype == LITHE_FLOAT32 && value->count == 1 ? value->data : NULL;
  }
  return NULL;
}

static const char* shape(const void* state, LitheShapes* shapes) {
  const LitheShape* x = shapes->input_count == 1 ? shapes->inputs[0] : NULL;
  if (x == NULL || x->dtype != LITHE_FLOAT32) return "expected one float32 input";
  if (find_factor(state) == NULL) return "expected a float attribute 'factor'";
  shapes->output(shapes, x->dtype, x->rank, x->dims);
  return NULL;
}

static const char* run(const void* state, LitheCall* call) {
  const float factor = *find_factor(state);
  const float* x = call->inputs[0]->data;
  float* y = call->outputs[0]->data;
  for (int64_t i = 0; i < call->inputs[0]->count; ++i) y[i] = factor * x[i];
  return NULL;
}

static const LitheOperator kScale = {.size = sizeof kScale,
                                     .domain = "com.example",
                                     .name = "Scale",
                                     .first_version = 1,
                                     .shape = shape,
                                     .run = run};
static const LitheOperator* const kOperators[] = {&kScale};
static const LithePlugin kPlugin = {.size = sizeof kPlugin,
                                    .abi_version = LITHE_PLUGIN_ABI_VERSION,
                                    .name = "scale",
                                    .operator_count = 1,
                                    .operators = kOperators};

const LithePlugin* lithe_plugin_query(uint64_t host_abi_version) {
  return host_abi_version >= LITHE_PLUGIN_ABI_VERSION ? &kPlugin : NULL;
}
