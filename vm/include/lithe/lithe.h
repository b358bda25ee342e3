/* The Lithe runtime: loads compiled models and runs them.
 *
 * Every function may be called from any thread, and one model may be run concurrently. A
 * struct starts with its own size and grows only at the end. Options default to zero:
 *
 *     LitheLoadOptions options = {.size = sizeof options, .threads = 2};
 */
#ifndef LITHE_LITHE_H_
#define LITHE_LITHE_H_

#include <lithe/plugin.h>
#include <stddef.h>
#include <stdint.h>

#define LITHE_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum LitheStatus {
  LITHE_OK,
  LITHE_FAILED,
  LITHE_CANCELLED,
  LITHE_TIMED_OUT,
  LITHE_OUT_OF_MEMORY
} LitheStatus;

/* Returns the message of this thread's last error, which is valid until its next error. */
LITHE_API const char* lithe_last_error(void);
LITHE_API const char* lithe_version(void);
/* Returns the name in NumPy and ml_dtypes, or null if `dtype` is not a LitheDType. */
LITHE_API const char* lithe_dtype_name(int32_t dtype);
/* Returns the element size in bytes, or 0 if `dtype` is not a LitheDType. */
LITHE_API size_t lithe_dtype_size(int32_t dtype);

/* Values ----------------------------------------------------------------------------------------
 * A value is a tensor or a tuple. A sequence is a tuple of any length, an optional is a tuple of
 * zero or one fields, and a data type's value is a tuple whose tag is its constructor's index.
 * Values are reference-counted, and independent of any model. */

typedef struct LitheValue LitheValue;

/* Creates a tensor over the caller's memory, which is not copied and must outlive the value. Its
 * contents may change between runs. The elements of a string tensor are `const LitheString*`. */
LITHE_API LitheStatus lithe_value_wrap(int32_t dtype, size_t rank, const int64_t* shape,
                                       const void* data, LitheValue** value);
/* Creates a tuple, and retains each field. */
LITHE_API LitheStatus lithe_value_tuple(uint32_t tag, size_t field_count,
                                        const LitheValue* const* fields, LitheValue** value);
LITHE_API LitheValue* lithe_value_retain(const LitheValue* value);
/* Accepts null. */
LITHE_API void lithe_value_release(LitheValue* value);

/* Null for a tuple. */
LITHE_API const LitheTensor* lithe_value_tensor(const LitheValue* value);
LITHE_API uint32_t lithe_value_tag(const LitheValue* value);
LITHE_API size_t lithe_value_field_count(const LitheValue* value);
/* Borrowed from the tuple. Null past the last field. */
LITHE_API const LitheValue* lithe_value_field(const LitheValue* value, size_t index);

/* Signatures ------------------------------------------------------------------------------------
 * The model owns all of these structs. The text of their LitheStrings is also null-terminated. */

typedef enum LitheTypeKind {
  LITHE_TENSOR,
  LITHE_TUPLE,
  LITHE_SEQUENCE,
  LITHE_OPTIONAL,
  LITHE_DATA,
  LITHE_CLOSURE /* has no LitheValue, so can be neither passed nor returned */
} LitheTypeKind;

typedef struct LitheType LitheType;

typedef struct LitheConstructor {
  uint64_t size;
  LitheString name;
  size_t field_count;
  const LitheType* const* fields; /* may refer to the data type itself */
} LitheConstructor;

struct LitheType {
  uint64_t size;
  LitheTypeKind kind;
  LitheString text; /* informational: "float32[batch, 3]", or a data type's name */
  /* A tensor. An extent of -1 is dynamic. A dimension's name is a hint, and may be empty. */
  int32_t dtype;
  int32_t rank; /* -1 for any, which only a sequence's or an optional's element may have */
  const int64_t* extents;
  const LitheString* dimension_names;
  /* A tuple's fields, or the element of a sequence or an optional. */
  size_t child_count;
  const LitheType* const* children;
  /* A data type. */
  size_t constructor_count;
  const LitheConstructor* const* constructors;
};

typedef struct LithePort {
  uint64_t size;
  LitheString name;
  const LitheType* type;
} LithePort;

/* An exported function. */
typedef struct LitheEntry {
  uint64_t size;
  LitheString name;
  size_t input_count;
  const LithePort* const* inputs;
  size_t output_count;
  const LithePort* const* outputs;
} LitheEntry;

typedef struct LitheModelInfo {
  uint64_t size;
  size_t entry_count;
  const LitheEntry* const* entries; /* the first is the default */
  size_t metadata_count;
  const LitheString* metadata_keys;
  const LitheString* metadata_values;
  const char* target; /* the target of the selected kernels; empty without kernels */
  int32_t threads;
  const char* signer; /* the public key whose signature was verified; empty if none was */
} LitheModelInfo;

/* Models ------------------------------------------------------------------------------------- */

typedef struct LitheModel LitheModel;

typedef struct LitheLoadOptions {
  uint64_t size;
  /* The maximum thread count of one run, including its caller. 0 selects the CPU count that the
   * process's affinity mask and cgroup quota allow. */
  int32_t threads;
  /* Public keys to accept in addition to the user's trusted ones, or "any". */
  size_t trust_count;
  const char* const* trust;
  /* Directories to search for plugins before LITHE_PLUGIN_PATH and the installed directory. */
  size_t plugin_path_count;
  const char* const* plugin_path;
} LitheLoadOptions;

/* `options` may be null. */
LITHE_API LitheStatus lithe_model_load(const char* path, const LitheLoadOptions* options,
                                       LitheModel** model);
/* The bytes are not needed after the call. */
LITHE_API LitheStatus lithe_model_load_memory(const void* data, size_t size_bytes,
                                              const LitheLoadOptions* options, LitheModel** model);
/* Accepts null. No run may be in progress. Outputs stay valid. */
LITHE_API void lithe_model_free(LitheModel* model);
LITHE_API const LitheModelInfo* lithe_model_info(const LitheModel* model);
/* Finds an entry's index. The error for an unknown name lists the entries. */
LITHE_API LitheStatus lithe_model_find_entry(const LitheModel* model, const char* name,
                                             size_t* entry);

/* Runs --------------------------------------------------------------------------------------- */

/* One call of a kernel or of a plugin's operator. */
typedef struct LitheProfileEvent {
  uint64_t size;
  const char* nodes;         /* the source nodes that it computes; owned by the model */
  const char* operator_name; /* null for a generated kernel; owned by the model */
  uint32_t site;             /* call site index, unique across kernels and operators */
  int64_t start_ns;          /* since the run began */
  int64_t duration_ns;
  int64_t flops;
  int64_t bytes;
} LitheProfileEvent;

/* The callbacks are called on the thread that called lithe_model_run. */
typedef struct LitheRunOptions {
  uint64_t size;
  size_t entry;
  int64_t timeout_ns;          /* 0 for none */
  uint64_t memory_limit_bytes; /* on the run's live memory, outputs included; 0 for none */
  void* context;               /* for the callbacks */
  /* A nonzero result cancels the run. Called only while work remains, and at most once per
   * `poll_interval_ns` (0 means 1 ms). */
  int32_t (*should_cancel)(void* context);
  int64_t poll_interval_ns;
  void (*on_profile)(void* context, const LitheProfileEvent* event);
  /* One for each output: null, or a wrapped tensor with the result's dtype and shape, which
   * receives the result. That output is then a new reference to the same value. */
  const LitheValue* const* output_buffers;
} LitheRunOptions;

/* Inputs and outputs are in the order of the entry's ports. Inputs are never written. On success
 * the caller releases each output. Its memory is writable, and shared with no input or other
 * tensor. On failure the outputs are null, and the model remains usable. `options` may be null. */
LITHE_API LitheStatus lithe_model_run(const LitheModel* model, const LitheRunOptions* options,
                                      const LitheValue* const* inputs, size_t input_count,
                                      LitheValue** outputs, size_t output_count);

#ifdef __cplusplus
}
#endif

#endif /* LITHE_LITHE_H_ */
