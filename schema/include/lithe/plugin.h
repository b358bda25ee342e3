/* The Lithe plugin ABI, for generated kernels and for users' operators.
 *
 * A plugin is a shared library that exports one function, `lithe_plugin_query`. Every struct
 * starts with its own size and grows only at the end. */
#ifndef LITHE_PLUGIN_H_
#define LITHE_PLUGIN_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LITHE_PLUGIN_ABI_VERSION 1
#define LITHE_PLUGIN_QUERY_SYMBOL "lithe_plugin_query"

/* One element of a string tensor is a pointer to this. A null pointer is the empty string. */
typedef struct LitheString {
  size_t length;
  const char* text;
} LitheString;

/* Runs the work items [begin, end) of a job. `scratch` is private to the executing thread and
 * aligned to 64 bytes. Returns 0, a positive error code, or the result of a nonzero `poll`. */
typedef int32_t (*LitheTask)(const void* closure, int64_t begin, int64_t end, void* scratch);

/* `count` independent work items. `flops` and `bytes` are estimates for the entire job: they
 * determine the thread count, and are reported to the profiler. */
typedef struct LitheJob {
  uint64_t size;
  LitheTask task;
  const void* closure;
  int64_t count;
  int64_t scratch_bytes;
  int64_t flops;
  int64_t bytes;
} LitheJob;

typedef struct LitheThreads LitheThreads;
struct LitheThreads {
  uint64_t size;
  /* Returns 0 after every work item has run, the largest error code that a task returned, or a
   * negative value if the host stopped the job. The caller propagates a nonzero result. */
  int32_t (*parallel_for)(const LitheThreads* threads, const LitheJob* job);
  /* Returns 0, or a negative value if the host has stopped the run, after a timeout or a
   * cancellation. The caller should then return at once: the host discards its results and reports
   * the cause. An operator's `run` and the tasks of a job may call it, and should do so every few
   * milliseconds. It costs one read of the clock. Present if `size` exceeds its offset. */
  int32_t (*poll)(const LitheThreads* threads);
};

/* A generated kernel. Buffers need only the alignment of their elements. */
typedef int32_t (*LitheKernel)(void* const* buffers, const int64_t* integers,
                               const LitheThreads* threads);

/* Numbered as ONNX's TensorProto.DataType. A sub-byte element occupies the low bits of a byte. */
typedef enum LitheDType {
  LITHE_FLOAT32 = 1,
  LITHE_UINT8 = 2,
  LITHE_INT8 = 3,
  LITHE_UINT16 = 4,
  LITHE_INT16 = 5,
  LITHE_INT32 = 6,
  LITHE_INT64 = 7,
  LITHE_STRING = 8,
  LITHE_BOOL = 9,
  LITHE_FLOAT16 = 10,
  LITHE_FLOAT64 = 11,
  LITHE_UINT32 = 12,
  LITHE_UINT64 = 13,
  LITHE_BFLOAT16 = 16,
  LITHE_FLOAT8_E4M3FN = 17,
  LITHE_FLOAT8_E4M3FNUZ = 18,
  LITHE_FLOAT8_E5M2 = 19,
  LITHE_FLOAT8_E5M2FNUZ = 20,
  LITHE_UINT4 = 21,
  LITHE_INT4 = 22,
  LITHE_FLOAT4_E2M1FN = 23,
  LITHE_FLOAT8_E8M0FNU = 24,
  LITHE_UINT2 = 25,
  LITHE_INT2 = 26
} LitheDType;

/* `count` elements in row-major order. */
typedef struct LitheTensor {
  uint64_t size;
  int32_t dtype; /* a LitheDType */
  uint32_t rank;
  const int64_t* shape;
  int64_t count;
  void* data;
} LitheTensor;

/* An attribute is a tensor: a number or a string has rank 0, and a list has rank 1. Integers are
 * LITHE_INT64 and floats are LITHE_FLOAT32. */
typedef struct LitheAttribute {
  uint64_t size;
  const char* name;
  const LitheTensor* value;
} LitheAttribute;

/* One call site of an operator in a model. It outlives the state prepared from it. */
typedef struct LitheNode {
  uint64_t size;
  const char* name;
  int64_t version; /* of the operator's domain, as the model imports it */
  uint64_t attribute_count;
  const LitheAttribute* const* attributes;
  uint64_t output_count;
} LitheNode;

/* A handle to an integer: symbolic at compile time, concrete at run time. It is valid only with the
 * functions of the LitheShapes that returned it. */
typedef struct LitheDim {
  int64_t handle;
} LitheDim;

typedef enum LitheArithmetic {
  LITHE_ADD,
  LITHE_SUBTRACT,
  LITHE_MULTIPLY,
  LITHE_DIVIDE, /* rounds down */
  LITHE_MIN,
  LITHE_MAX
} LitheArithmetic;

typedef enum LitheRelation { LITHE_EQUAL, LITHE_AT_MOST, LITHE_AT_LEAST } LitheRelation;

typedef struct LitheShape {
  uint64_t size;
  int32_t dtype; /* a LitheDType */
  uint32_t rank;
  const LitheDim* dims;
} LitheShape;

/* The interface of a shape function. When one of these functions fails, the host records the error
 * and reports it after the shape function returns. */
typedef struct LitheShapes LitheShapes;
struct LitheShapes {
  uint64_t size;
  uint64_t input_count;
  const LitheShape* const* inputs; /* null for an omitted optional input */
  LitheDim (*constant)(LitheShapes* shapes, int64_t value);
  LitheDim (*compute)(LitheShapes* shapes, LitheArithmetic op, LitheDim left, LitheDim right);
  /* Returns the element at a flat index of an integer input. */
  LitheDim (*element)(LitheShapes* shapes, uint64_t input, int64_t index);
  /* Returns an extent that is known only after the operator has run. */
  LitheDim (*data_dependent)(LitheShapes* shapes);
  /* If `dim` is a known constant, stores it in `value` and returns 1. Otherwise returns 0. */
  int32_t (*known)(LitheShapes* shapes, LitheDim dim, int64_t* value);
  /* Fails unless `left relation right` is true. `what` names `left` in the error message. */
  void (*require)(LitheShapes* shapes, LitheDim left, LitheRelation relation, LitheDim right,
                  const char* what);
  /* Declares the next output. A node may use fewer outputs than are declared. */
  void (*output)(LitheShapes* shapes, int32_t dtype, uint32_t rank, const LitheDim* dims);
};

/* One invocation of an operator. Only the calling thread may call its functions, not tasks. They
 * return null on failure; the operator should then return any message, and the host reports the
 * actual cause. */
typedef struct LitheCall LitheCall;
struct LitheCall {
  uint64_t size;
  uint64_t input_count;
  const LitheTensor* const* inputs; /* read-only; null for an omitted optional input */
  uint64_t output_count;
  /* Every declared output, to be filled. String elements are initially empty, and other elements
   * uninitialized. `data` is null for an output with a data-dependent extent. */
  const LitheTensor* const* outputs;
  const LitheThreads* threads;
  /* Allocates an output that has a data-dependent extent, given its full shape. Returns its
   * `data`. */
  void* (*allocate_output)(LitheCall* call, uint64_t output, const int64_t* shape);
  /* Returns memory aligned to 64 bytes, which is valid until the operator returns. */
  void* (*scratch)(LitheCall* call, uint64_t size_bytes);
  /* Copies `text` into a new element for a string output. Input elements need no copy. */
  const LitheString* (*make_string)(LitheCall* call, const char* text, size_t length);
};

/* The functions return null on success, or an error message, which the host copies immediately and
 * prefixes with the node's name. `shape` and `run` may be called concurrently. */
typedef struct LitheOperator {
  uint64_t size;
  const char* domain;
  const char* name;
  int64_t first_version;
  int64_t last_version; /* 0 for no limit */
  /* Called by the compiler, and before every `run`. */
  const char* (*shape)(const void* state, LitheShapes* shapes);
  const char* (*run)(const void* state, LitheCall* call);
  /* Optional. Creates a node's state when its model is compiled or loaded. If `prepare` is null,
   * the state is the LitheNode. */
  const char* (*prepare)(const LitheNode* node, void** state);
  void (*release)(void* state);
} LitheOperator;

typedef struct LithePlugin {
  uint64_t size;
  uint64_t abi_version;
  /* For generated kernels, the identity that their executable records. */
  const char* name;
  uint64_t kernel_count;
  const LitheKernel* kernels;
  uint64_t operator_count;
  const LitheOperator* const* operators;
} LithePlugin;

/* The type of `lithe_plugin_query`. The result lives as long as the library. */
typedef const LithePlugin* (*LithePluginQuery)(uint64_t host_abi_version);

__attribute__((visibility("default"))) const LithePlugin* lithe_plugin_query(
    uint64_t host_abi_version);

#ifdef __cplusplus
}
#endif

#endif /* LITHE_PLUGIN_H_ */
