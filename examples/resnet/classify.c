// Prints the five likeliest of ImageNet's classes for a picture, by ResNet-18.

#include "resnet18.h"

#include <ctype.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { Colours = 3, Classes = 1000, Shown = 5, LongestSide = 4096 };

static const char *const labels[Classes] = {
#include "labels.inc"
};

static _Noreturn void fail(const char *reason) {
  fprintf(stderr, "classify: %s\n", reason);
  exit(EXIT_FAILURE);
}

static void *allocate(size_t bytes) {
  void *memory = malloc(bytes);
  if (!memory)
    fail("out of memory");
  return memory;
}

/// Reads a number of a PPM header, with the space and comments before it and
/// the one space after it.
static int readNumber(FILE *file) {
  int next = getc(file), number = 0;
  for (; isspace(next) || next == '#'; next = getc(file))
    if (next == '#')
      while (next != '\n' && next != EOF)
        next = getc(file);
  for (; isdigit(next) && number <= LongestSide; next = getc(file))
    number = 10 * number + next - '0';
  if (!isspace(next) || number < 1 || number > LongestSide)
    fail("the header must hold three numbers from 1 to 4096");
  return number;
}

/// A plane for each colour, scaled as the pictures were in training.
typedef struct {
  int64_t height, width;
  float *planes;
} Picture;

static Picture readPicture(const char *path) {
  static const float mean[Colours] = {0.485F, 0.456F, 0.406F};
  static const float deviation[Colours] = {0.229F, 0.224F, 0.225F};
  FILE *file = fopen(path, "rb");
  if (!file)
    fail("cannot open the picture");
  if (getc(file) != 'P' || getc(file) != '6')
    fail("the picture is not a binary PPM file");
  const int64_t width = readNumber(file), height = readNumber(file);
  if (readNumber(file) != 255)
    fail("the picture must have eight bits for each colour");

  const int64_t pixels = height * width;
  float *planes = allocate(Colours * pixels * sizeof *planes);
  for (int64_t pixel = 0; pixel < pixels; ++pixel)
    for (int colour = 0; colour < Colours; ++colour) {
      const int byte = getc(file);
      if (byte == EOF)
        fail("the picture is cut short");
      planes[colour * pixels + pixel] =
          ((float)byte / 255 - mean[colour]) / deviation[colour];
    }
  fclose(file);
  return (Picture){height, width, planes};
}

static void classify(Picture picture, float logits[Classes]) {
  const int64_t height = picture.height, width = picture.width;
  const size_t workspaceBytes = resnet18_workspace_size(height, width, 1);
  void *workspace = allocate(workspaceBytes);
  if (resnet18(height, width, picture.planes, Colours * height * width,
               height * width, width, logits, Classes, workspace,
               workspaceBytes, NULL) != EPIFUSE_OK)
    fail("the network refuses a picture of this size");
  free(workspace);
}

static int likeliest(const float logits[Classes]) {
  int best = 0;
  for (int i = 1; i < Classes; ++i)
    best = logits[i] > logits[best] ? i : best;
  return best;
}

int main(int argc, char **argv) {
  if (argc != 2)
    fail("usage: classify PICTURE.ppm");
  const Picture picture = readPicture(argv[1]);
  float logits[Classes];
  classify(picture, logits);
  free(picture.planes);

  const double largest = logits[likeliest(logits)];
  double total = 0;
  for (int i = 0; i < Classes; ++i)
    total += exp(logits[i] - largest);
  for (int rank = 0; rank < Shown; ++rank) {
    const int best = likeliest(logits);
    printf("%.6f  %s\n", exp(logits[best] - largest) / total, labels[best]);
    logits[best] = -INFINITY;
  }
  return EXIT_SUCCESS;
}
