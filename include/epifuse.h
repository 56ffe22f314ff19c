/* The C interface of libepifuse, which compiles and runs kernels in the calling
   process. It is valid C99 and C++.

   Every function may be called from any thread, and in the child of a fork. One
   that returns an int returns EPIFUSE_SUCCESS or a reason for failure, and then
   epifuse_last_error() has the message. A struct of options starts as zeros
   with its `size` set, so that later versions can add fields at its end. */

#ifndef EPIFUSE_H
#define EPIFUSE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming) */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum {
  EPIFUSE_SUCCESS = 0,
  EPIFUSE_FAILURE = 1,
  EPIFUSE_BAD_INPUT = 2,
  EPIFUSE_OUT_OF_MEMORY = 3,
  /* An index is outside its table. The results may be partly written. */
  EPIFUSE_BAD_INDEX = 4
};

/* The message of the calling thread's latest failure. */
const char *epifuse_last_error(void);
const char *epifuse_version(void);

/* Element types. An I4 is an int8_t from -8 to 7, and a U4 a uint8_t from 0 to
   15. They are for matrices of weights, and one that is not bound is packed in
   every call. */
enum {
  EPIFUSE_F32 = 1,
  EPIFUSE_F16 = 2,
  EPIFUSE_BF16 = 3,
  EPIFUSE_I32 = 4,
  EPIFUSE_I8 = 5,
  EPIFUSE_U8 = 6,
  EPIFUSE_I4 = 7,
  EPIFUSE_I64 = 8,
  EPIFUSE_U4 = 9
};

enum { EPIFUSE_MAX_RANK = 16 };

/* A view of the caller's memory. A scalar has rank 0. Any address and any
   strides will do; an array is used where it is if it is aligned to its element
   and its last axis is contiguous. */
typedef struct epifuse_array {
  void *data;
  int32_t type;
  int32_t rank;
  int64_t shape[EPIFUSE_MAX_RANK];
  int64_t strides[EPIFUSE_MAX_RANK]; /* In bytes. */
} epifuse_array;

/* The view of a row-major array with no gaps. */
epifuse_array epifuse_dense(void *data, int32_t type, int32_t rank,
                            const int64_t *shape);

/* Generated headers declare the same struct. */
#ifndef EPIFUSE_THREADS_DECLARED
#define EPIFUSE_THREADS_DECLARED
typedef struct epifuse_threads {
  int count;
  void *pool;
  /* Calls task(argument, i) for every i below n, on any threads or one after
     another, then returns. n is at most count. */
  void (*parallel_for)(void *pool, void (*task)(void *argument, size_t i),
                       void *argument, size_t n);
} epifuse_threads;
#endif

/* The library's own threads: at most `count`, and at most one for each core
   that the process may use. 0 means all of those. Tasks run on the threads
   that can be started, in the floating-point mode of parallel_for's caller. */
epifuse_threads epifuse_own_threads(int count);
/* The same for the OpenMP runtime that the process has loaded, up to its
   omp_get_max_threads(). Where there is none, and in the child of a fork, this
   is epifuse_own_threads. */
epifuse_threads epifuse_openmp_threads(int count);

/* A program at every size, perhaps with some operands bound. */
typedef struct epifuse_kernel epifuse_kernel;

/* The max_workspace for a cap of 0 bytes, since 0 itself means no cap. */
enum { EPIFUSE_NO_WORKSPACE = -1 };

/* A program's file, or one that holds its external data. The name of the latter
   is its location in the model. */
typedef struct epifuse_file {
  const char *name;
  const void *contents;
  size_t bytes;
} epifuse_file;

typedef struct epifuse_options {
  size_t size;
  /* The order of an expression's operands, if not that of first appearance. */
  const char *const *operands;
  size_t operand_count;
  /* The rest are the command line's options. NULL and 0 are the defaults. */
  const char *function;
  const char *edges;
  int64_t tile_rows;
  int64_t tile_columns;
  int64_t max_workspace;
  int64_t reassociate;
  /* The program's file and then its external data, which are copied in place of
     any on disk. The first one's name is not used. */
  const epifuse_file *files;
  size_t file_count;
  /* The names of the results to compute, in this order. None means all. */
  const char *const *outputs;
  size_t output_count;
  /* Such as "a=Mx768xf32": for every operand of an expression, or for any of a
     file. Calls must then fit them, and one piece of code serves them all. */
  const char *const *types;
  size_t type_count;
  /* "i8" or "i4", as --quantize, for the weights that a file holds. */
  const char *quantize;
} epifuse_options;

/* Checks `program`, an expression or the path of a .mlir or .onnx file. Machine
   code is generated, or read from the cache, on first use with each combination
   of types, ranks and broadcast axes. `options` may be NULL. The kernel
   holds a copy of the file and its external data, and never reads them again.
 */
int epifuse_compile(const char *program, const epifuse_options *options,
                    epifuse_kernel **kernel);

/* The name of an operand that calls take, or NULL past the last. It lasts as
   long as the kernel. */
const char *epifuse_operand_name(const epifuse_kernel *kernel, size_t index);

/* One of the files that a kernel holds, in the order of epifuse_options.files,
   or NULL past the last. It lasts as long as the kernel. */
const epifuse_file *epifuse_program_file(const epifuse_kernel *kernel,
                                         size_t index);

/* Makes a new kernel that holds copies of the named operands, in place of any
   that were bound before, and takes only the others. It packs its matrices
   once, on first use. The two kernels may be freed in either order. */
int epifuse_pack(const epifuse_kernel *kernel, const char *const *names,
                 const epifuse_array *values, size_t count,
                 epifuse_kernel **layer);

/* As epifuse_pack, but makes no plain copies. The values must stay where they
   are, unchanged, whenever `layer` or a kernel that is made from it is used. */
int epifuse_borrow(const epifuse_kernel *kernel, const char *const *names,
                   const epifuse_array *values, size_t count,
                   epifuse_kernel **layer);

/* As epifuse_pack, but binds `name` to the very copy that `source` holds as
   `source_name`. Kernels that pack it alike share the packed form too. */
int epifuse_share(const epifuse_kernel *kernel, const char *name,
                  const epifuse_kernel *source, const char *source_name,
                  epifuse_kernel **layer);

/* The name of a bound operand, or NULL past the last. `value` becomes a
   read-only view of its plain copy, which lasts as long as the kernel. */
const char *epifuse_bound_operand(const epifuse_kernel *kernel, size_t index,
                                  epifuse_array *value);

/* Describes the results for these operands as dense arrays with NULL data.
   `result_count` comes in as the room in `results`, and goes out as the number
   of results that the program has, which may be more. */
int epifuse_describe_results(const epifuse_kernel *kernel,
                             const epifuse_array *operands,
                             size_t operand_count, epifuse_array *results,
                             size_t *result_count);

/* Writes the results. They may overlap the operands, which are read as they
   were before the call. A result that appends to an operand may be a longer
   view of it, with its address and strides; then only the new part is written.
   `threads` is NULL for the calling thread alone. */
int epifuse_run(const epifuse_kernel *kernel, const epifuse_array *operands,
                size_t operand_count, const epifuse_array *results,
                size_t result_count, const epifuse_threads *threads);

/* Takes NULL too. No call on this kernel may still be running. */
void epifuse_free(epifuse_kernel *kernel);

enum {
  EPIFUSE_EMIT_OBJECT = 0,
  EPIFUSE_EMIT_ASSEMBLY = 1,
  EPIFUSE_EMIT_EXPLANATION = 2,
  /* With every step in full, however many there are. */
  EPIFUSE_EMIT_VERBOSE_EXPLANATION = 3
};

typedef struct epifuse_emit_options {
  size_t size;
  int64_t kind;
  /* Such as "a=MxKxf32", for every operand that calls take. With none, sizes
     are left to run time, and ranks are those of the code that was last loaded
     for the kernel, or else a guess. */
  const char *const *types;
  size_t type_count;
  /* The rest are the command line's options. NULL is the default. */
  const char *const *pack;
  size_t pack_count;
  const char *name;
  const char *target;
  const char *cpu;
  const char *march;
  const char *mabi;
  /* Where an object also goes after it is received, with its header beside it
     as .h. Both files are replaced, or neither, and only if they are empty or
     earlier outputs. */
  const char *path;
} epifuse_emit_options;

/* Both strings end in a zero byte and last until it returns. An explanation has
   an empty header. */
typedef void epifuse_receiver(void *context, const char *contents, size_t bytes,
                              const char *header);

/* Compiles ahead of time, for any target, and calls `receive` once with the
   output. Bound operands become constants. */
int epifuse_emit(const epifuse_kernel *kernel,
                 const epifuse_emit_options *options, epifuse_receiver *receive,
                 void *context);

/* Calls `receive` with the name of each file that the file `program` keeps its
   external data in, relative to its folder, and an empty header. */
int epifuse_data_files(const char *program, epifuse_receiver *receive,
                       void *context);

/* The `epifuse` command, for a launcher's main(). It takes over the process's
   handlers for signals and for lack of memory, so it is for no other use. */
int epifuse_main(int argc, const char *const *argv);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif /* EPIFUSE_H */
