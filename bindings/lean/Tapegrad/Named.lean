import Tapegrad.Tensor
import Tapegrad.Window

/-! The flat ABI's named convolutions and pools, which have no batch axis, no dilation and no tape. -/

namespace Tapegrad

structure Named (inputs : List Shape) (output : Shape) where
  private mk ::
  entry : Native.Entry
  (inChannels outChannels : Nat)
  sizes : Shape
  windows : List Window
  beta : Float

namespace Named
variable {inputs : List Shape} {output sizes : Shape} {c o : Nat}

private def geometry (op : Named inputs output) : IO (Array UInt32) := do
  let lists := [("size", op.sizes), ("kernel", kernelSizes op.windows), ("stride", op.windows.map (·.stride)),
    ("padding", op.windows.map (·.padding))]
  let all ← lists.toArray.flatMapM fun (name, list) => narrowAll name list
  discard <| narrow "the geometry's length" all.size
  return all

def forward (op : Named inputs output) (arguments : Each Tensor inputs) : IO (Tensor output) := do
  let some first := arguments.buffers.findSome? id | refuse "an op needs at least one input"
  first.context.checkOwns arguments.buffers
  Tensor.ofBuffer (← Native.namedForward first.context op.entry (← narrow "channels" op.inChannels)
    (← narrow "channels" op.outChannels) (← op.geometry) op.beta arguments.buffers)

def vjp (op : Named inputs output) (arguments : Each Tensor inputs) (cotangent : Tensor output) :
    IO (Each Tensor inputs) := do
  cotangent.buffer.context.checkOwns arguments.buffers
  Each.ofGradients (← Native.namedBackward op.entry (← narrow "channels" op.inChannels)
    (← narrow "channels" op.outChannels) (← op.geometry) op.beta arguments.buffers cotangent.buffer)

variable (windows : List Window)

def conv (_ : Fits windows sizes ∧ Undilated windows := by decide) :
    Named [c :: sizes, o :: c :: kernelSizes windows, [o]] (o :: outputSizes windows sizes) :=
  ⟨.conv, c, o, sizes, windows, 0⟩

def convTranspose (_ : FitsTransposed windows sizes ∧ Undilated windows := by decide) :
    Named [c :: sizes, c :: o :: kernelSizes windows, [o]] (o :: transposedSizes windows sizes) :=
  ⟨.convTranspose, c, o, sizes, windows, 0⟩

def maxPool (_ : Fits windows sizes ∧ Poolable windows ∧ Undilated windows := by decide) :
    Named [c :: sizes] (c :: outputSizes windows sizes) :=
  ⟨.maxPool, c, c, sizes, windows, 0⟩

def avgPool (_ : Fits windows sizes ∧ Poolable windows ∧ Undilated windows := by decide) :
    Named [c :: sizes] (c :: outputSizes windows sizes) :=
  ⟨.avgPool, c, c, sizes, windows, 0⟩

def smoothMaxPool (beta : Float) (_ : Fits windows sizes ∧ Poolable windows ∧ Undilated windows := by decide) :
    Named [c :: sizes] (c :: outputSizes windows sizes) :=
  ⟨.smoothMaxPool, c, c, sizes, windows, beta⟩

end Named
end Tapegrad
