// What ONNX's RNN, GRU and LSTM compute at one point in time. Each is a product
// of the hidden state with the weights of all gates, and one loop that applies
// the gates and updates the states in place.

#ifndef EPIFUSE_LIB_FRONTEND_ONNX_CELLS_H
#define EPIFUSE_LIB_FRONTEND_ONNX_CELLS_H

#include "../RecurrenceBuilder.h"
#include "Ops.h"
#include "epifuse/Dialect/Scalar.h"

namespace epifuse::onnx_import {

using Activation = std::function<scalar::Scalar(scalar::Scalar)>;

/// The node's activations for one direction after the other. `defaults` are
/// those of one direction. Empty after a failure.
std::vector<Activation>
readActivations(const Call &call, llvm::ArrayRef<llvm::StringRef> defaults,
                int64_t directions);

/// One direction of a layer.
struct Cell {
  using Buffer = RecurrenceBuilder::Buffer;

  const Call &call;
  RecurrenceBuilder &steps;
  int64_t hiddenSize;
  llvm::ArrayRef<Activation> activations;
  /// Adds an f32 temporary, with `hiddenSize` columns for each of `gates`.
  llvm::function_ref<Buffer(int64_t gates)> addTemporary;
  /// Adds the recurrent weights of `count` gates, from `first` on.
  llvm::function_ref<Buffer(int64_t first, int64_t count)> addWeights;

  /// x @ W.T + Wb, for all gates.
  Buffer projected;
  /// The hidden state, and then an LSTM's cell state.
  llvm::SmallVector<Buffer, 2> states;

  // These may be absent.

  /// The recurrent one, Rb.
  Buffer bias;
  Buffer peepholes;
  /// A byte for each row, which is 0 beyond the end of its sequence.
  Buffer isActive;
  /// Where the hidden state is also written.
  Buffer output;
};

void buildRnnCell(const Cell &cell);
void buildGruCell(const Cell &cell);
void buildLstmCell(const Cell &cell);

} // namespace epifuse::onnx_import

#endif // EPIFUSE_LIB_FRONTEND_ONNX_CELLS_H
