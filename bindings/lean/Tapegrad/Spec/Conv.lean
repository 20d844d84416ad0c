import Tapegrad.Spec.Basic
import Tapegrad.Window

/-!
Convolutions. `x` is on the side that the windows slide over, and `y` has one position per window. A transposed
convolution goes from `y` to `x`, so both ops are made of the same sums.
-/

namespace Tapegrad.Spec
variable {n c o : Nat} {windows : List Window} {sizes : Shape}

/-- Whether a tap meets a cell at a whole number of strides, on every axis. -/
def onStride : {windows : List Window} → {sizes : Shape} → Index sizes → Index (kernelSizes windows) → Bool
  | w :: _, _ :: _, (cell, cells), (tap, taps) =>
    (cell + w.padding) % w.stride == tap * w.dilation % w.stride && onStride cells taps
  | _, _, _, _ => true

/-- Taps in row-major order, and channels within each. Padding is a +0 that is multiplied like any other value. -/
def correlate (fits : Fits windows sizes) (x : Values (n :: c :: sizes))
    (weight : Values (o :: c :: kernelSizes windows)) : Values (n :: o :: outputSizes windows sizes) :=
  .ofFn fun (sample, filter, position) => dot <|
    (Index.all (kernelSizes windows)).flatMap fun tap => (List.finRange c).map fun channel =>
      ((inputCell fits position tap).elim 0 fun cell => x (sample, channel, cell), weight (filter, channel, tap))

/-- Taps in row-major order without those between strides, and filters within each. A window past the edge is +0. -/
def correlateTransposed (y : Values (n :: o :: outputSizes windows sizes))
    (weight : Values (o :: c :: kernelSizes windows)) : Values (n :: c :: sizes) :=
  .ofFn fun (sample, channel, cell) => dot <|
    ((Index.all (kernelSizes windows)).filter (onStride cell)).flatMap fun tap => (List.finRange o).map fun filter =>
      ((reader cell tap).elim 0 fun position => y (sample, filter, position), weight (filter, channel, tap))

/-- The positions in one partial sum of a weight's gradient: whole images, or else whole rows. -/
def weightChunk (samples : Nat) (outputs : Shape) (weights : Nat) : Nat :=
  let image := count outputs
  let row := outputs.getLastD 1
  let sums := 2 ^ (min (min 64 (samples * image / 256)) (2 ^ 19 / weights)).log2
  let least := ceilDiv (samples * image) sums
  let unit := if image ≤ least then image else if row ≤ least then row else 1
  ceilDiv least unit * unit

/-- One sum per chunk of samples and positions in row-major order, and then the sum of those. -/
def weightGradient (fits : Fits windows sizes) (x : Values (n :: c :: sizes))
    (y : Values (n :: o :: outputSizes windows sizes)) : Values (o :: c :: kernelSizes windows) :=
  let outputs := outputSizes windows sizes
  let parts := chunks (weightChunk n outputs (count (o :: c :: kernelSizes windows))) (Index.all (n :: outputs))
  .ofFn fun (filter, channel, tap) => sum <| parts.map fun part => dot <| part.map fun (sample, position) =>
    ((inputCell fits position tap).elim 0 fun cell => x (sample, channel, cell), y (sample, filter, position))

def addBias (x : Values (n :: c :: sizes)) (bias : Values [c]) : Values (n :: c :: sizes) :=
  .ofFn fun (sample, channel, cell) => x (sample, channel, cell) + bias (channel, ())

/-- A channel's values are dealt to lanes in turn. Each lane adds 256 at a time, and those sums are added in f64. -/
def biasGradient (g : Values (n :: c :: sizes)) : Values [c] :=
  let lanes := Nat.max 1 (64 / c)
  let parts := (chunks (256 * lanes) (Index.all (n :: sizes))).flatMap fun chunk =>
    let lines := chunks lanes chunk
    (List.range lanes).map fun lane => lines.filterMap (·[lane]?)
  .ofFn fun (channel, _) =>
    let sums := parts.map fun part => sum <| part.map fun (sample, cell) => g (sample, channel, cell)
    (sums.foldl (· + ·.toFloat) (0 : Float)).toFloat32

def conv (windows : List Window) (fits : Fits windows sizes := by decide) :
    Spec [n :: c :: sizes, o :: c :: kernelSizes windows, [o]] (n :: o :: outputSizes windows sizes) where
  forward := fun each[x, weight, bias] => addBias (correlate fits x weight) bias
  vjp := fun each[x, weight, _] g => each[correlateTransposed g weight, weightGradient fits x g, biasGradient g]

def convTranspose (windows : List Window) (fits : FitsTransposed windows sizes := by decide) :
    Spec [n :: c :: sizes, c :: o :: kernelSizes windows, [o]] (n :: o :: transposedSizes windows sizes) :=
  have same : count (n :: c :: outputSizes windows (transposedSizes windows sizes)) = count (n :: c :: sizes) := by
    rw [outputSizes_transposedSizes fits]
  have fits := fits_transposedSizes fits
  { forward := fun each[y, weight, bias] => addBias (correlateTransposed (y.reshape same.symm) weight) bias
    vjp := fun each[y, weight, _] g =>
      each[(correlate fits g weight).reshape same, weightGradient fits g (y.reshape same.symm), biasGradient g] }

end Tapegrad.Spec
