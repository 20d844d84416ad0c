import Tapegrad.Shape

/-! The output sizes of convolutions and pools, without ceil mode, and the proofs that their windows stay in bounds. -/

namespace Tapegrad

/-- How a window slides along one axis. -/
structure Window where
  kernel : Nat
  stride := 1
  padding := 0
  dilation := 1
  deriving Repr

namespace Window
variable (w : Window) (size : Nat)

/-- The distance that one window covers. -/
def span : Nat := (w.kernel - 1) * w.dilation + 1

def paddedSize : Nat := size + 2 * w.padding

def outputSize : Nat := (w.paddedSize size - w.span) / w.stride + 1

/-- The output size of a transposed convolution. -/
def transposedSize : Nat := (size - 1) * w.stride + w.span - 2 * w.padding

/-- The cell of the padded input that a tap of a window reads. -/
def cell (window tap : Nat) : Nat := window * w.stride + tap * w.dilation

abbrev Positive : Prop := 0 < w.kernel ∧ 0 < w.stride ∧ 0 < w.dilation

/-- What a convolution asks of an axis. -/
abbrev Fits : Prop := 0 < size ∧ w.Positive ∧ w.span ≤ w.paddedSize size

/-- What a transposed convolution asks of an axis. -/
abbrev FitsTransposed : Prop := 0 < size ∧ w.Positive ∧ 0 < w.transposedSize size

variable {w size}

/-- The formula counts exactly the windows that end inside the padded input. -/
theorem lt_outputSize_iff (fits : w.Fits size) {window : Nat} :
    window < w.outputSize size ↔ window * w.stride + w.span ≤ w.paddedSize size := by
  obtain ⟨_, ⟨_, stride, _⟩, _⟩ := fits
  rw [outputSize, Nat.lt_succ_iff, Nat.le_div_iff_mul_le stride]
  omega

/-- Every tap of every window lies inside the padded input. -/
theorem cell_lt_paddedSize (fits : w.Fits size) {window tap : Nat} (windowExists : window < w.outputSize size)
    (tapExists : tap < w.kernel) : w.cell window tap < w.paddedSize size := by
  have ends := (lt_outputSize_iff fits).mp windowExists
  have : tap * w.dilation ≤ (w.kernel - 1) * w.dilation := Nat.mul_le_mul_right _ (by omega)
  simp only [cell, span] at *
  omega

/-- With a pool's limit on the padding and no dilation, no window is all padding. -/
theorem exists_tap_in_input (fits : w.Fits size) (half : 2 * w.padding ≤ w.kernel) (dense : w.dilation = 1)
    {window : Nat} (windowExists : window < w.outputSize size) :
    ∃ tap < w.kernel, w.padding ≤ w.cell window tap ∧ w.cell window tap < w.padding + size := by
  have ends := (lt_outputSize_iff fits).mp windowExists
  obtain ⟨_, ⟨_, _, _⟩, _⟩ := fits
  refine ⟨w.padding - window * w.stride, ?_⟩
  simp only [cell, span, paddedSize, dense] at *
  omega

/-- The windows of a transposed convolution fit its output... -/
theorem fits_transposedSize (fits : w.FitsTransposed size) : w.Fits (w.transposedSize size) := by
  obtain ⟨_, positive, room⟩ := fits
  refine ⟨room, positive, ?_⟩
  simp only [paddedSize, transposedSize] at *
  omega

/-- ...and there is one for each of its inputs. -/
theorem outputSize_transposedSize (fits : w.FitsTransposed size) : w.outputSize (w.transposedSize size) = size := by
  obtain ⟨_, ⟨_, stride, _⟩, room⟩ := fits
  have : w.paddedSize (w.transposedSize size) - w.span = (size - 1) * w.stride := by
    simp only [paddedSize, transposedSize] at *
    omega
  rw [outputSize, this, Nat.mul_div_cancel _ stride]
  omega

/-- The window that would read a cell of the padded input with a tap, if it had no end to keep within. -/
def reader (w : Window) (cell tap : Nat) : Option Nat :=
  let window := (cell - tap * w.dilation) / w.stride
  if w.cell window tap = cell then some window else none

theorem reader_eq_some_iff (stride : 0 < w.stride) {cell tap window : Nat} :
    w.reader cell tap = some window ↔ w.cell window tap = cell := by
  constructor
  · simp only [reader]
    split <;> simp_all <;> grind
  · rintro rfl
    simp [reader, Window.cell, Nat.mul_div_cancel _ stride]

/-- The same window along both axes of an image. -/
def square (w : Window) : List Window := [w, w]

end Window

/-! ## One window per spatial axis -/

/-- There are as many windows as axes, and each pair has the property. -/
def EveryAxis (property : Window → Nat → Prop) : List Window → Shape → Prop
  | [], [] => True
  | w :: windows, size :: sizes => property w size ∧ EveryAxis property windows sizes
  | [], _ :: _ | _ :: _, [] => False

instance decidableEveryAxis (property : Window → Nat → Prop) [DecidableRel property] :
    ∀ windows sizes, Decidable (EveryAxis property windows sizes)
  | [], [] => isTrue trivial
  | _ :: windows, _ :: sizes => @instDecidableAnd _ _ _ (decidableEveryAxis property windows sizes)
  | [], _ :: _ | _ :: _, [] => isFalse id

abbrev Fits := EveryAxis Window.Fits
abbrev FitsTransposed := EveryAxis Window.FitsTransposed

/-- A pool's padding is at most half of its kernel. -/
abbrev Poolable (windows : List Window) : Prop := ∀ w ∈ windows, 2 * w.padding ≤ w.kernel
abbrev Undilated (windows : List Window) : Prop := ∀ w ∈ windows, w.dilation = 1

def kernelSizes : List Window → Shape := List.map Window.kernel
def paddedSizes : List Window → Shape → Shape := List.zipWith Window.paddedSize
def outputSizes : List Window → Shape → Shape := List.zipWith Window.outputSize
def transposedSizes : List Window → Shape → Shape := List.zipWith Window.transposedSize

/-- The cell that a tap of a window reads. Its type says that it lies inside the padded input, on every axis. -/
def paddedCell : {windows : List Window} → {sizes : Shape} → Fits windows sizes →
    Index (outputSizes windows sizes) → Index (kernelSizes windows) → Index (paddedSizes windows sizes)
  | [], [], _, _, _ => ()
  | w :: _, _ :: _, fits, (window, position), (tap, taps) =>
    (⟨w.cell window tap, Window.cell_lt_paddedSize fits.1 window.isLt tap.isLt⟩, paddedCell fits.2 position taps)

/-- A cell of the padded input as a cell of the input, or `none` in the padding. -/
def unpad : {windows : List Window} → {sizes : Shape} → Index (paddedSizes windows sizes) → Option (Index sizes)
  | _, [], _ => some ()
  | [], _ :: _, _ => none
  | w :: _, size :: _, (cell, cells) =>
    if inside : w.padding ≤ cell ∧ cell - w.padding < size then (unpad cells).map ((⟨_, inside.2⟩, ·)) else none

variable {windows : List Window} {sizes : Shape}

/-- The cell of the input that a tap of a window reads, or `none` in the padding. -/
def inputCell (fits : Fits windows sizes) (position : Index (outputSizes windows sizes))
    (tap : Index (kernelSizes windows)) : Option (Index sizes) :=
  unpad (paddedCell fits position tap)

/-- The window that reads a cell with a tap, which is how gradients and transposed convolutions find their terms. -/
def reader : {windows : List Window} → {sizes : Shape} → Index sizes → Index (kernelSizes windows) →
    Option (Index (outputSizes windows sizes))
  | w :: _, size :: _, (cell, cells), (tap, taps) => (w.reader (cell + w.padding) tap).bind fun window =>
    if inside : window < w.outputSize size then (reader cells taps).map ((⟨window, inside⟩, ·)) else none
  | [], _, _, _ | _ :: _, [], _, _ => some ()

private theorem inputCell_cons {w : Window} {size : Nat} (fits : Fits (w :: windows) (size :: sizes))
    (window : Fin (w.outputSize size)) (tap : Fin w.kernel) (cell : Fin size) (position taps cells) :
    inputCell fits (window, position) (tap, taps) = some (cell, cells) ↔
      w.cell window tap = cell + w.padding ∧ inputCell fits.2 position taps = some cells := by
  show (dite _ _ _ : Option _) = _ ↔ _
  split <;> simp_all [inputCell, Fin.ext_iff] <;> grind

private theorem reader_cons {w : Window} {size : Nat} (stride : 0 < w.stride) (window : Fin (w.outputSize size))
    (tap : Fin w.kernel) (cell : Fin size) (position : Index (outputSizes windows sizes)) (taps cells) :
    @reader (w :: windows) (size :: sizes) (cell, cells) (tap, taps) = some (window, position) ↔
      w.cell window tap = cell + w.padding ∧ reader cells taps = some position := by
  show ((w.reader (cell + w.padding) tap).bind fun i => if inside : i < w.outputSize size then
    (reader cells taps).map (Prod.mk (Fin.mk i inside)) else none) = some (window, position) ↔ _
  simp only [Option.bind_eq_some_iff, Window.reader_eq_some_iff stride, Option.dite_none_right_eq_some,
    Option.map_eq_some_iff, Prod.mk.injEq]
  constructor
  · rintro ⟨_, reads, _, _, rest, rfl, rfl⟩
    exact ⟨reads, rest⟩
  · exact fun ⟨reads, rest⟩ => ⟨window, reads, window.isLt, position, rest, rfl, rfl⟩

/-- `reader` is the inverse of `inputCell`. -/
theorem reader_eq_some_iff : ∀ {windows : List Window} {sizes : Shape} (fits : Fits windows sizes) (position tap cell),
    reader cell tap = some position ↔ inputCell fits position tap = some cell
  | [], [], _, (), _, () => ⟨fun _ => rfl, fun _ => rfl⟩
  | _ :: _, _ :: _, fits, (window, position), (tap, taps), (cell, cells) =>
    (reader_cons fits.1.2.1.2.1 window tap cell position taps cells).trans <|
      (and_congr_right' (reader_eq_some_iff fits.2 position taps cells)).trans
        (inputCell_cons fits window tap cell position taps cells).symm

/-- Every window of an undilated pool holds a cell of the input. -/
theorem exists_inputCell : ∀ {windows : List Window} {sizes : Shape} (fits : Fits windows sizes),
    Poolable windows → Undilated windows → ∀ position, ∃ tap, (inputCell fits position tap).isSome
  | [], [], _, _, _, _ => ⟨(), rfl⟩
  | w :: _, size :: _, fits, half, dense, (window, position) => by
    have ⟨half, halves⟩ := List.forall_mem_cons.mp half
    have ⟨dense, denses⟩ := List.forall_mem_cons.mp dense
    have ⟨tap, tapExists, _, _⟩ := Window.exists_tap_in_input fits.1 half dense window.isLt
    have ⟨taps, found⟩ := exists_inputCell fits.2 halves denses position
    have inside : w.padding ≤ w.cell window tap ∧ w.cell window tap - w.padding < size := by omega
    refine ⟨(⟨tap, tapExists⟩, taps), ?_⟩
    show (dite _ _ _ : Option _).isSome
    rw [dif_pos inside, Option.isSome_map]
    exact found

theorem fits_transposedSizes : ∀ {windows : List Window} {sizes : Shape}, FitsTransposed windows sizes →
    Fits windows (transposedSizes windows sizes)
  | [], [], _ => trivial
  | _ :: _, _ :: _, fits => ⟨Window.fits_transposedSize fits.1, fits_transposedSizes fits.2⟩

theorem outputSizes_transposedSizes : ∀ {windows : List Window} {sizes : Shape}, FitsTransposed windows sizes →
    outputSizes windows (transposedSizes windows sizes) = sizes
  | [], [], _ => rfl
  | _ :: _, _ :: _, fits =>
    List.cons_eq_cons.mpr ⟨Window.outputSize_transposedSize fits.1, outputSizes_transposedSizes fits.2⟩

end Tapegrad
