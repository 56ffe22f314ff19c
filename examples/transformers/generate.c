// Answers a question, or continues a text, with SmolLM2-135M-Instruct. It takes
// the likeliest token each time, and prints the tokens' ids to standard error.
// It can also score a text, to show what quantized weights cost.

#include "smollm2.h"
#include "text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { Layers = 30, Heads = 3, Depth = 64, Vocabulary = 49152 };
enum { TurnStart = 1, TurnEnd = 2 };
// The most tokens in one call, which bounds the logits and the workspace.
enum { Chunk = 64 };

// Keys and values have room for every token, so their strides never change.
static float cache[Layers][2][Heads][MaxTokens][Depth];
static float logits[Chunk][Vocabulary];
static int64_t mask[MaxTokens], positions[MaxTokens];

// A pointer and three strides for each of the 60 arrays.
#define ARRAY(x) &x[0][0][0], 0, (MaxTokens * Depth), Depth
#define LAYER(i) ARRAY(cache[i][0]), ARRAY(cache[i][1])
#define THREE(i) LAYER(i), LAYER(i + 1), LAYER(i + 2)
#define CACHE                                                                  \
  THREE(0), THREE(3), THREE(6), THREE(9), THREE(12), THREE(15), THREE(18),     \
      THREE(21), THREE(24), THREE(27)

/// Runs `count` new tokens after `past` old ones. The cache is both an operand
/// and a result, so only the new keys and values are written.
static void step(const void *weights, const int64_t *ids, int64_t past,
                 int64_t count) {
  static void *workspace;
  static size_t workspaceBytes;
  size_t needed = smollm2_workspace_size(1, count, past, 1);
  if (needed > workspaceBytes) {
    free(workspace);
    workspace = allocate(workspaceBytes = needed);
  }
  // clang-format off
  int status = smollm2(1, count, past, weights,
                       ids + past, 0, mask, 0, positions + past, 0, CACHE,
                       logits[0], 0, Vocabulary, CACHE,
                       workspace, workspaceBytes, NULL);
  // clang-format on
  if (status != EPIFUSE_OK)
    fail("the model returned status %d", status);
}

/// Catches the cache up with the tokens, and returns the likeliest next one.
static int64_t predict(const void *weights, const Tokens *tokens,
                       int64_t *past) {
  int64_t count = 0;
  for (; *past < tokens->count; *past += count) {
    count = tokens->count - *past < Chunk ? tokens->count - *past : Chunk;
    step(weights, tokens->ids, *past, count);
  }
  const float *last = logits[count - 1];
  int64_t best = 0;
  for (int64_t id = 1; id < Vocabulary; ++id)
    best = last[id] > last[best] ? id : best;
  return best;
}

/// e to the mean surprise at each token but the first, given those before it.
static double perplexity(const void *weights, const Tokens *tokens) {
  const int64_t predicted = tokens->count - 1;
  double surprise = 0;
  for (int64_t past = 0; past < predicted; past += Chunk) {
    const int64_t count = predicted - past < Chunk ? predicted - past : Chunk;
    step(weights, tokens->ids, past, count);
    for (int64_t row = 0; row < count; ++row) {
      const double actual = logits[row][tokens->ids[past + row + 1]];
      double odds = 0;
      for (int64_t id = 0; id < Vocabulary; ++id)
        odds += exp(logits[row][id] - actual);
      surprise += log(odds);
    }
  }
  return exp(surprise / (double)predicted);
}

/// Starts a turn of the model's chat template, and with a text also ends it.
static void appendTurn(const BytePairs *tokenizer, const char *role,
                       const char *text, Tokens *tokens) {
  char *turn = allocate(strlen(role) + strlen(text ? text : "") + 2);
  sprintf(turn, "%s\n%s", role, text ? text : "");
  append(tokens, TurnStart);
  appendBytePairs(tokenizer, turn, tokens);
  free(turn);
  if (text) {
    append(tokens, TurnEnd);
    appendBytePairs(tokenizer, "\n", tokens);
  }
}

int main(int argc, char **argv) {
  const int asks = argc == 5 && strcmp(argv[2], "ask") == 0;
  const int continues = argc == 5 && strcmp(argv[2], "continue") == 0;
  const int scores = argc == 4 && strcmp(argv[2], "score") == 0;
  const char *input = argv[argc - 1];
  if (!(scores || ((asks || continues) && atoi(argv[3]) > 0)) || !*input)
    fail("usage: generate FOLDER ask|continue MOST_TOKENS TEXT\n"
         "       generate FOLDER score TEXT");

  const Bytes weights = mapFile(argv[1], "smollm2.weights");
  if (smollm2_check_weights(weights.data, weights.size) != EPIFUSE_OK)
    fail("smollm2.weights is damaged, or belongs to another build");
  for (int i = 0; i < MaxTokens; ++i) {
    mask[i] = 1;
    positions[i] = i;
  }

  const BytePairs tokenizer = loadBytePairs(argv[1]);
  static Tokens tokens;
  if (asks) {
    appendTurn(&tokenizer, "system",
               "You are a helpful AI assistant named SmolLM, trained by "
               "Hugging Face",
               &tokens);
    appendTurn(&tokenizer, "user", input, &tokens);
    appendTurn(&tokenizer, "assistant", NULL, &tokens);
  } else {
    appendBytePairs(&tokenizer, input, &tokens);
  }
  if (tokens.count == 0)
    fail("the text has no tokens");
  if (scores) {
    if (tokens.count < 2)
      fail("a text needs two tokens to have a perplexity");
    printf("perplexity %.2f over %" PRId64 " tokens\n",
           perplexity(weights.data, &tokens), tokens.count);
    return EXIT_SUCCESS;
  }

  int64_t past = 0;
  for (int left = atoi(argv[3]); left > 0 && tokens.count < MaxTokens; --left) {
    const int64_t id = predict(weights.data, &tokens, &past);
    append(&tokens, id);
    if (id == TurnEnd)
      break;
    const Bytes text = tokenizer.vocabulary.strings[id];
    fwrite(text.data, 1, text.size, stdout);
    fflush(stdout);
  }
  putchar('\n');
  for (int64_t i = 0; i < tokens.count; ++i)
    fprintf(stderr, "%" PRId64 "%c", tokens.ids[i],
            i + 1 < tokens.count ? ' ' : '\n');
  return EXIT_SUCCESS;
}
