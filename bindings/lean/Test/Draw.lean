import Tapegrad.Window

/-! Seeded inputs, chosen to tell one order of operations from another. -/

namespace Test
open Tapegrad

abbrev Draw := StateT StdGen IO

def between (low high : Nat) : Draw Nat := modifyGet (randNat · low high)

def oneOf {α : Type} [Inhabited α] (choices : Array α) : Draw α := return choices[← between 0 (choices.size - 1)]!

inductive Palette
  /-- Full mantissas, whose sums show their order. -/
  | ordinary
  /-- A few values, so that maxima tie and sums cancel. -/
  | ties
  /-- Sums and products that fall on, or just beside, the middle between two floats. -/
  | halfway
  /-- Subnormals, and factors whose products are subnormal. -/
  | tiny
  /-- Zeros of both signs, and products that underflow to them. -/
  | zeros
  /-- Ordinary values among infinities, NaNs and the largest floats. -/
  | extreme
  deriving Repr

def palettes : List Palette := [.ordinary, .ties, .halfway, .tiny, .zeros, .extreme]

/-- The bits of a positive float with a biased exponent in this range. -/
private def withExponent (low high : Nat) : Draw Nat :=
  return (← between low high) * 2 ^ 23 + (← between 0 (2 ^ 23 - 1))

private def power (exponent : Int) : Nat := (127 + exponent).toNat * 2 ^ 23

def Palette.draw (palette : Palette) : Draw Float32 := do
  let magnitude ← match palette with
    | .ordinary => withExponent 122 130
    | .ties => oneOf #[0, power 0, power 1]
    | .halfway =>
      oneOf #[power 0, power 0 + 1, power 0 + 2 ^ 11, power 0 - 1, power (-24), power (-24) + 1, power (-12)]
    | .tiny => do ← oneOf #[withExponent 0 0, withExponent 0 1, withExponent 54 62, withExponent 54 62]
    | .zeros => oneOf #[0, 0, 1, power (-1)]
    | .extreme => do
      if (← between 0 15) > 0 then withExponent 122 130 else oneOf #[0x7f800000, 0x7fc00000, 0x7f7fffff, 0x7f7fffff, 0]
  return .ofBits (magnitude + (← between 0 1) * 2 ^ 31).toUInt32

def Palette.values (palette : Palette) (shape : Shape) : Draw (Values shape) :=
  return ⟨← Vector.ofFnM fun _ => palette.draw⟩

/-- One to three axes. The result need not fit. -/
def geometry (dilated : Bool) : Draw (List Window × Shape) := do
  let axes ← between 1 3
  List.unzip <$> (List.range axes).mapM fun _ => do
    let window := { kernel := ← between 1 (if axes = 3 then 2 else 4), stride := ← between 1 3,
                    padding := ← between 0 2, dilation := ← between 1 (if dilated then 3 else 1) }
    return (window, ← between 1 (if axes = 1 then 20 else 12 / axes))

/-- Draws geometries until one has the property. -/
def withGeometry (dilated : Bool) (property : List Window → Shape → Prop) [DecidableRel property]
    (body : ∀ windows sizes, property windows sizes → Draw Unit) : Draw Unit := do
  repeat
    let (windows, sizes) ← geometry dilated
    if holds : property windows sizes then return ← body windows sizes holds

end Test
