import Tapegrad.Tensor
import Tapegrad.Window

/-! Typed ops. A geometry that the library would refuse does not compile: `decide` proves the rest. -/

namespace Tapegrad
variable {shape sizes : Shape} {n c o : Nat}

/-- One class out of `classes` for each of `n` samples. -/
structure Labels (n classes : Nat) where
  private mk ::
  buffer : Buffer

def Labels.ofVector (context : Context) (labels : Vector (Fin c) n) : IO (Labels n c) := do
  discard <| narrow "the number of classes" c
  return ⟨← Buffer.ofIntegers context [n] (labels.toArray.map (.ofNat ·.val))⟩

namespace Op

abbrev Unary (shape : Shape) := Op [shape] shape
abbrev Binary (shape : Shape) := Op [shape, shape] shape

def add : Binary shape := { name := "add" }
def sub : Binary shape := { name := "sub" }
def mul : Binary shape := { name := "mul" }
def div : Binary shape := { name := "div" }
def max : Binary shape := { name := "max" }
def min : Binary shape := { name := "min" }

def neg : Unary shape := { name := "neg" }
def abs : Unary shape := { name := "abs" }
def inv : Unary shape := { name := "inv" }
def sqrt : Unary shape := { name := "sqrt" }
def relu : Unary shape := { name := "relu" }
def scale (factor : Float32) : Unary shape := { name := "scale", attributes := [("c", .real factor.toFloat)] }
def leakyRelu (slope : Float32) : Unary shape :=
  { name := "leaky_relu", attributes := [("slope", .real slope.toFloat)] }

def reshape (target : Shape) (_ : count shape = count target := by decide) : Op [shape] target :=
  { name := "reshape", attributes := [("shape", .sizes target)] }

def sum : Op [shape] [] := { name := "sum" }

/-- Takes x, the weight and the bias. -/
def linear : Op [[n, c], [o, c], [o]] [n, o] := { name := "linear" }

/-- The mean over the samples, from their logits. -/
def crossEntropy (labels : Labels n c) : Op [[n, c]] [] := { name := "cross_entropy", constants := #[labels.buffer] }

private def sliding (windows : List Window) : List (String × Attribute) :=
  [("stride", .sizes (windows.map (·.stride))), ("padding", .sizes (windows.map (·.padding)))]

private def dilation (windows : List Window) : String × Attribute := ("dilation", .sizes (windows.map (·.dilation)))
private def kernel (windows : List Window) : String × Attribute := ("kernel", .sizes (kernelSizes windows))

variable (windows : List Window)

/-- Takes x, the weight and the bias. -/
def conv (_ : Fits windows sizes := by decide) :
    Op [n :: c :: sizes, o :: c :: kernelSizes windows, [o]] (n :: o :: outputSizes windows sizes) :=
  { name := "conv", attributes := dilation windows :: sliding windows }

/-- Takes x, the weight and the bias. -/
def convTranspose (_ : FitsTransposed windows sizes := by decide) :
    Op [n :: c :: sizes, c :: o :: kernelSizes windows, [o]] (n :: o :: transposedSizes windows sizes) :=
  { name := "conv_transpose", attributes := dilation windows :: sliding windows }

def maxPool (_ : Fits windows sizes ∧ Poolable windows := by decide) :
    Op [n :: c :: sizes] (n :: c :: outputSizes windows sizes) :=
  { name := "max_pool", attributes := kernel windows :: dilation windows :: sliding windows }

/-- The padding counts. -/
def avgPool (_ : Fits windows sizes ∧ Poolable windows ∧ Undilated windows := by decide) :
    Op [n :: c :: sizes] (n :: c :: outputSizes windows sizes) :=
  { name := "avg_pool", attributes := kernel windows :: sliding windows }

def smoothMaxPool (beta : Float) (_ : Fits windows sizes ∧ Poolable windows ∧ Undilated windows := by decide) :
    Op [n :: c :: sizes] (n :: c :: outputSizes windows sizes) :=
  { name := "smooth_max_pool", attributes := ("beta", .real beta) :: kernel windows :: sliding windows }

end Op

/-! Shorthands for `Op.apply`. -/

namespace Tensor

def add (x y : Tensor shape) := Op.add.apply each[x, y]
def sub (x y : Tensor shape) := Op.sub.apply each[x, y]
def mul (x y : Tensor shape) := Op.mul.apply each[x, y]
def div (x y : Tensor shape) := Op.div.apply each[x, y]
def relu (x : Tensor shape) := Op.relu.apply each[x]
def scale (x : Tensor shape) (factor : Float32) := (Op.scale factor).apply each[x]
def sum (x : Tensor shape) := Op.sum.apply each[x]

/-- One row per sample. -/
def flatten (x : Tensor (n :: shape)) := (Op.reshape [n, count shape] (by simp [count])).apply each[x]

def linear (x : Tensor [n, c]) (weight : Tensor [o, c]) (bias : Tensor [o]) := Op.linear.apply each[x, weight, bias]

def crossEntropy (logits : Tensor [n, c]) (labels : Labels n c) := (Op.crossEntropy labels).apply each[logits]

def conv (x : Tensor (n :: c :: sizes)) (windows : List Window) (weight : Tensor (o :: c :: kernelSizes windows))
    (bias : Tensor [o]) (fits : Fits windows sizes := by decide) :=
  (Op.conv windows fits).apply each[x, weight, bias]

def maxPool (x : Tensor (n :: c :: sizes)) (windows : List Window)
    (fits : Fits windows sizes ∧ Poolable windows := by decide) :=
  (Op.maxPool windows fits).apply each[x]

/-- The column of each row's largest value. -/
def argmax (x : Tensor [n, c]) : IO (Array Nat) := do
  let columns ← (← Call.of "argmax" [("axis", .integer 1)]).run #[x.buffer]
  return (← columns.toIntegers).map Int64.toNatClampNeg

end Tensor
end Tapegrad
