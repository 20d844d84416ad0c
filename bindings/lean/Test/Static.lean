import Tapegrad

/-! What is checked while compiling: programs that must be rejected, and what the theorems rest on. -/

open Tapegrad

variable (x : Tensor [8, 3, 5, 5]) (weight : Tensor [4, 3, 3, 3]) (bias : Tensor [4])

example : IO (Tensor [8, 4, 3, 3]) := x.conv (Window.square { kernel := 3, stride := 2, padding := 1 }) weight bias

example (wrongChannels : Tensor [4, 2, 3, 3]) : True := by
  have := x.conv (Window.square { kernel := 3 }) weight bias
  have := x.maxPool (Window.square { kernel := 5 })
  fail_if_success have := x.conv (Window.square { kernel := 3 }) wrongChannels bias
  fail_if_success have := x.conv (Window.square { kernel := 3, stride := 0 }) weight bias
  fail_if_success have := x.conv (Window.square { kernel := 3, dilation := 3 }) weight bias
  fail_if_success have := x.maxPool (Window.square { kernel := 6 })
  fail_if_success have := x.maxPool (Window.square { kernel := 3, padding := 2 })
  fail_if_success have := x.maxPool [{ kernel := 2 }]
  fail_if_success have := x.add weight
  fail_if_success have : Tensor [1] := ⟨x.buffer⟩
  have _ := wrongChannels
  trivial

/-- (1 + 2⁻¹²)² − 1 keeps the 2⁻²⁴ that a rounded product loses. The kernel can evaluate the specification. -/
example : (Spec.fma (.ofBits 0x3f800800) (.ofBits 0x3f800800) (.ofBits 0xbf800000)).toBits = 0x3a000400 := by
  decide +kernel

theorem theorems : True :=
  have _ := @Window.lt_outputSize_iff
  have _ := @Window.cell_lt_paddedSize
  have _ := @reader_eq_some_iff
  have _ := @exists_inputCell
  have _ := @fits_transposedSizes
  have _ := @outputSizes_transposedSizes
  have _ := @Spec.winner_isSome
  have _ := @narrow?_eq_some_iff
  have _ := @Values.get_ofFn
  trivial

/-- info: 'theorems' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in
#print axioms theorems
