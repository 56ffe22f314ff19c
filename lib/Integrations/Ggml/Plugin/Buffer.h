// The plug-in's type of buffer. It is ordinary memory, but tells ggml that it
// is not, since it holds each matrix of weights as a PackedMatrix. So ggml
// reaches every tensor through this file, and sees only its own layout.

#ifndef EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_BUFFER_H
#define EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_BUFFER_H

#include "PackedMatrix.h"

#include "ggml-backend.h"

namespace epifuse::ggml {

ggml_backend_buffer_type_t bufferTypeOf(ggml_backend_dev_t device);
bool isOurs(ggml_backend_buffer_type_t type);

/// What `tensor` is, or is a view of. Null for a tensor in ggml's layout.
PackedMatrix *packedMatrixOf(const ggml_tensor &tensor);

} // namespace epifuse::ggml

#endif // EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_BUFFER_H
