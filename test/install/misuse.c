// What only a C caller can get wrong.

#include <epifuse.h>
#include <stdio.h>
#include <string.h>

static int failures = 0;

static void refused(int status, const char *message) {
  if (status == EPIFUSE_BAD_INPUT && strstr(epifuse_last_error(), message))
    return;
  fprintf(stderr, "status %d, not '%s': %s\n", status, message,
          epifuse_last_error());
  ++failures;
}

int main(void) {
  epifuse_kernel *kernel = NULL;
  refused(epifuse_compile(NULL, NULL, &kernel), "NULL");
  refused(epifuse_compile("x", &(epifuse_options){0}, &kernel), "size");
  struct {
    epifuse_options known;
    int64_t added;
  } newer = {{.size = sizeof newer}, 1};
  refused(epifuse_compile("x", &newer.known, &kernel), "newer");
  newer.added = 0;
  failures += epifuse_compile("x", &newer.known, &kernel);
  epifuse_free(kernel);
  const char text[] = "func.func @f(%x: tensor<1xf32>) -> tensor<1xf32> {"
                      "return %x : tensor<1xf32> }";
  epifuse_file files[] = {{NULL, text, sizeof text - 1}, {NULL, "", 0}};
  epifuse_options held = {.size = sizeof held, .file_count = 2};
  refused(epifuse_compile("none.mlir", &held, &kernel), "NULL");
  held.files = files;
  refused(epifuse_compile("x", &held, &kernel), "files are given");
  refused(epifuse_compile("none.mlir", &held, &kernel), "a name of its own");
  held.file_count = 1;
  failures += epifuse_compile("none.mlir", &held, &kernel);
  failures += epifuse_program_file(kernel, 0)->bytes != sizeof text - 1;
  failures += epifuse_program_file(kernel, 1) != NULL;
  epifuse_free(kernel);
  files[0].contents = NULL;
  refused(epifuse_compile("none.mlir", &held, &kernel), "are NULL");
  epifuse_options older = {.size = sizeof older.size, .edges = "not read"};
  failures += epifuse_compile("x + 1", &older, &kernel);

  float value = 1;
  int64_t one = 1;
  epifuse_array good = epifuse_dense(&value, EPIFUSE_F32, 1, &one);
  epifuse_array bad = epifuse_dense(&value, 0, 1, &one);
  refused(epifuse_run(kernel, &bad, 1, &good, 1, NULL), "'x' has no known");
  bad = epifuse_dense(&value, EPIFUSE_F32, 99, &one);
  refused(epifuse_run(kernel, &bad, 1, &good, 1, NULL), "'x' must have");
  bad = epifuse_dense(&value, EPIFUSE_F32, 1, (int64_t[]){-1});
  refused(epifuse_run(kernel, &bad, 1, &good, 1, NULL), "negative");
  bad = epifuse_dense(&value, EPIFUSE_F32, 1, (int64_t[]){INT64_MAX});
  refused(epifuse_run(kernel, &bad, 1, &good, 1, NULL), "too large");
  bad = epifuse_dense(NULL, EPIFUSE_F32, 1, &one);
  refused(epifuse_run(kernel, &good, 1, &bad, 1, NULL), "'out' has no data");
  refused(epifuse_run(kernel, &good, 0, &good, 1, NULL), "takes 1 operand");
  refused(epifuse_run(NULL, &good, 1, &good, 1, NULL), "NULL");
  epifuse_threads threads = {.count = 2};
  refused(epifuse_run(kernel, &good, 1, &good, 1, &threads), "parallel_for");
  epifuse_kernel *layer = NULL;
  refused(epifuse_pack(kernel, (const char *[]){"w"}, &good, 1, &layer),
          "'w' is no operand");
  refused(epifuse_borrow(kernel, (const char *[]){"w"}, &good, 1, &layer),
          "'w' is no operand");
  refused(epifuse_share(kernel, "x", kernel, "x", &layer), "'x' is not bound");
  refused(epifuse_share(kernel, "x", kernel, "w", &layer), "'w' is no operand");

  failures += epifuse_run(kernel, &good, 1, &good, 1, NULL);
  epifuse_free(kernel);

  failures += epifuse_compile("a @ b", NULL, &kernel);
  int64_t huge = INT64_C(1) << 40;
  epifuse_array empty[] = {
      epifuse_dense(NULL, EPIFUSE_F32, 2, (int64_t[]){huge, 0}),
      epifuse_dense(NULL, EPIFUSE_F32, 2, (int64_t[]){0, huge})};
  failures += epifuse_describe_results(kernel, empty, 2, &bad, &(size_t){1}) !=
              EPIFUSE_OUT_OF_MEMORY;
  failures += !strstr(epifuse_last_error(), "too large for any memory");
  epifuse_free(kernel);

  epifuse_options chosen = {
      .size = sizeof chosen, .output_count = 1, .type_count = 2};
  const char *pick = "y = x[i]; x, y";
  refused(epifuse_compile(pick, &chosen, &kernel), "NULL");
  chosen.outputs = (const char *[]){"y"};
  refused(epifuse_compile(pick, &chosen, &kernel), "NULL");
  chosen.types = (const char *[]){"x=Nxf32", "i=1xi64"};
  failures += epifuse_compile(pick, &chosen, &kernel);
  epifuse_array beyond[] = {good, epifuse_dense(&one, EPIFUSE_I64, 1, &one)};
  bad = epifuse_dense(&(float){0}, EPIFUSE_F32, 1, &one);
  failures +=
      epifuse_run(kernel, beyond, 2, &bad, 1, NULL) != EPIFUSE_BAD_INDEX;
  epifuse_free(kernel);
  epifuse_free(NULL);
  return failures != 0 || value != 2;
}
