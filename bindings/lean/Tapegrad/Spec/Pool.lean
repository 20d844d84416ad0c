import Tapegrad.Spec.Basic
import Tapegrad.Window

/-! Max and average pools. A cell's gradient adds what each window hands it, in the windows' row-major order. -/

namespace Tapegrad.Spec
variable {n c : Nat} {windows : List Window} {sizes : Shape}

/-- The cells of a window in row-major order, without the padding. -/
def cellsOf (fits : Fits windows sizes) (position : Index (outputSizes windows sizes)) : List (Index sizes) :=
  (Index.all (kernelSizes windows)).filterMap (inputCell fits position)

/-- The first maximum, or the last NaN. -/
def winner (value : Index sizes → Float32) : List (Index sizes) → Option (Index sizes)
  | [] => none
  | first :: rest =>
    some <| rest.foldl (fun best cell => if value cell > value best || (value cell).isNaN then cell else best) first

/-- Without dilation, every window has a winner. -/
theorem winner_isSome (fits : Fits windows sizes) (half : Poolable windows) (dense : Undilated windows)
    (value : Index sizes → Float32) (position : Index (outputSizes windows sizes)) :
    (winner value (cellsOf fits position)).isSome := by
  have ⟨tap, found⟩ := exists_inputCell fits half dense position
  have ⟨cell, reads⟩ := Option.isSome_iff_exists.mp found
  have member : cell ∈ cellsOf fits position := List.mem_filterMap.mpr ⟨tap, Index.mem_all tap, reads⟩
  cases cells : cellsOf fits position with
  | nil => simp [cells] at member
  | cons => rfl

/-- The windows that hold a cell, in row-major order. -/
def windowsOver (fits : Fits windows sizes) (cell : Index sizes) : List (Index (outputSizes windows sizes)) :=
  (Index.all _).filter fun position => (cellsOf fits position).any (Index.offset · = Index.offset cell)

/-- A dilated window that steps over the whole input gives −∞. -/
def maxPool (windows : List Window) (fits : Fits windows sizes := by decide) :
    Spec [n :: c :: sizes] (n :: c :: outputSizes windows sizes) where
  forward := fun each[x] => .ofFn fun (sample, channel, position) =>
    let value cell := x (sample, channel, cell)
    (winner value (cellsOf fits position)).elim (-1 / 0) value
  vjp := fun each[x] g => each[.ofFn fun (sample, channel, cell) =>
    let value cell := x (sample, channel, cell)
    let wins position := (winner value (cellsOf fits position)).any (Index.offset · = Index.offset cell)
    sum <| ((Index.all _).filter wins).map fun position => g (sample, channel, position)]

/-- Each row of a window is added on its own first. The padding counts in the divisor. -/
def avgPool (windows : List Window) (fits : Fits windows sizes := by decide) :
    Spec [n :: c :: sizes] (n :: c :: outputSizes windows sizes) :=
  let kernel := kernelSizes windows
  let rows := chunks (kernel.getLastD 1) (Index.all kernel)
  let divisor := Float32.ofNat (count kernel)
  { forward := fun each[x] => .ofFn fun (sample, channel, position) =>
      let value cell := x (sample, channel, cell)
      sum (rows.map fun row => sum ((row.filterMap (inputCell fits position)).map value)) / divisor
    vjp := fun _ g => each[.ofFn fun (sample, channel, cell) =>
      sum <| (windowsOver fits cell).map fun position => g (sample, channel, position) / divisor] }

end Tapegrad.Spec
