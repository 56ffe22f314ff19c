// `run_model MODEL LOGITS THREADS [ADAPTER]` reads a prompt of fixed tokens,
// decodes two more one by one, and writes the logits of those three steps.

#include "llama.h"

#include <fstream>
#include <numeric>
#include <string>
#include <vector>

int main(int argc, char **argv) {
  if (argc < 4)
    return 2;
  // As llama.cpp's tools do, it leaves the loading of back ends to this.
  llama_backend_init();
  llama_model *model =
      llama_model_load_from_file(argv[1], llama_model_default_params());
  if (!model)
    return 1;
  llama_context_params parameters = llama_context_default_params();
  parameters.n_threads = parameters.n_threads_batch = std::stoi(argv[3]);
  // As a server with many users has it.
  parameters.n_seq_max = 8;
  parameters.kv_unified = true;
  llama_context *context = llama_init_from_model(model, parameters);
  if (!context)
    return 1;

  if (argc > 4) {
    llama_adapter_lora *adapter = llama_adapter_lora_init(model, argv[4]);
    float scale = 1;
    if (!adapter || llama_set_adapters_lora(context, &adapter, 1, &scale) != 0)
      return 1;
  }

  std::ofstream logits(argv[2], std::ios::binary);
  int words = llama_vocab_n_tokens(llama_model_get_vocab(model));
  for (int count : {41, 1, 1}) {
    std::vector<llama_token> tokens(count);
    std::iota(tokens.begin(), tokens.end(), 3);
    if (llama_decode(context, llama_batch_get_one(tokens.data(), count)) != 0)
      return 1;
    logits.write(reinterpret_cast<char *>(llama_get_logits_ith(context, -1)),
                 words * sizeof(float));
  }
  llama_free(context);
  llama_model_free(model);
}
