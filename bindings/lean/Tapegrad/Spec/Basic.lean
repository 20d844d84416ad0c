import Tapegrad.Shape

/-! What the specifications are written in. Nothing under `Tapegrad.Spec` calls the library. -/

namespace Tapegrad

/-- The bits that an op and its VJP give in strict mode, a NaN's payload aside. -/
structure Spec (inputs : List Shape) (output : Shape) where
  forward : Each Values inputs → Values output
  vjp : Each Values inputs → (cotangent : Values output) → Each Values inputs

namespace Spec
open Float.Model

/-- a·b + c, rounded once. Lean has no FMA, so this works on the exact product in Lean's model of IEEE 754. -/
def fma (a b c : Float32) : Float32 :=
  match a.toModel.unpack, b.toModel.unpack, c.toModel.unpack with
  | .finite sa ma ea ha, .finite sb mb eb hb, addend@(.finite ..) =>
    .ofModel (.pack (UnpackedFloat.add .binary32 (.finite (sa * sb) (ma * mb) (ea + eb) (Nat.mul_pos ha hb)) addend))
  | .finite .., .finite .., .zero _ => a * b -- An underflow keeps the product's sign.
  | .finite .., .finite .., _ => c -- An overflow of the product does not count.
  | _, _, _ => a * b + c -- The product is exact.

/-- Adds from the left, starting at +0. -/
def sum (terms : List Float32) : Float32 := terms.foldl (· + ·) 0

/-- Adds products from the left, starting at +0, with one rounding each. -/
def dot (factors : List (Float32 × Float32)) : Float32 := factors.foldl (fun total (a, b) => fma a b total) 0

def ceilDiv (a b : Nat) : Nat := (a + b - 1) / b

/-- Consecutive runs of `size` items. The last may be short. -/
def chunks {α : Type} (size : Nat) (items : List α) : List (List α) :=
  (List.range (ceilDiv items.length size)).map fun i => (items.drop (i * size)).take size

end Spec
end Tapegrad
