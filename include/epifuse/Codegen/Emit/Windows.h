// Where the elements of an epifuse.windows on buffers lie in its image.

#ifndef EPIFUSE_CODEGEN_EMIT_WINDOWS_H
#define EPIFUSE_CODEGEN_EMIT_WINDOWS_H

#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/WindowOps.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace epifuse {

struct WindowGeometry {
  struct Axis {
    Axis(Emitter &b, WindowsOp op, unsigned axis)
        : length(sizeOf(b, op.getImage(), axis + 1)),
          pitch(strideOf(b, op.getImage(), axis + 1)),
          places(sizeOf(b, op, axis + 1)), size(b, op.getWindow()[axis]),
          stride(op.getStrides()[axis]), dilation(op.getDilations()[axis]),
          before(op.getBefore()[axis]), after(op.getAfter()[axis]) {}

    /// The pixel under one tap of the window at `place`.
    Index pixelAt(Index place, Index tap) const {
      return place * stride + tap * dilation - before;
    }
    /// Whether `count` pixels from one of `pixelAt` are all inside the image.
    Condition holds(Index pixel, Index count = 1) const {
      return (before ? pixel >= 0 : Condition(true)) &&
             (after ? pixel + count <= length : Condition(true));
    }

    /// The pixels of the image, and the elements from one to the next.
    Index length, pitch;
    /// The windows, and the taps of one.
    Index places, size;
    int64_t stride, dilation, before, after;
  };

  WindowGeometry(Emitter &b, WindowsOp op)
      : b(b), image(op.getImage()), fill(op.getFill()), down(b, op, 0),
        across(b, op, 1), channels(b, op.getWindow()[2]),
        channelPitch(strideOf(b, image, 3)) {
    if (isView(fill))
      fill = mlir::memref::LoadOp::create(b, fill, mlir::ValueRange());
  }

  /// A line along the channels, at the first pixel of one row of one image.
  mlir::Value rowOf(Index batch, Index row) const {
    return reshapeView(
        b, advance(b, image, batch * strideOf(b, image, 0) + row * down.pitch),
        sizeOf(b, image, 3), channelPitch);
  }

  Emitter &b;
  mlir::Value image;
  /// A scalar.
  mlir::Value fill;
  Axis down, across;
  /// Of one group.
  Index channels, channelPitch;
};

} // namespace epifuse

#endif // EPIFUSE_CODEGEN_EMIT_WINDOWS_H
