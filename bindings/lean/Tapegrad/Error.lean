/-! Errors, and the one way in which a `Nat` becomes a size of the flat ABI. -/

namespace Tapegrad

/-- The failures of `tg_status` that the flat ABI gives. -/
inductive Status | argument | handle | state | memory | device
  deriving DecidableEq, Repr

def Status.code (status : Status) : UInt32 := status.ctorIdx.toUInt32 + 1

/-- A call that fails throws an `IO.Error.otherError`, with the status's code and a message that names the cause. -/
def Status.ofError? : IO.Error → Option Status
  | .otherError code _ => [argument, handle, state, memory, device].find? (·.code == code)
  | _ => none

def refuse {α : Type} (message : String) (status := Status.argument) : IO α := throw (.otherError status.code message)

/-- `Nat.toUInt32` wraps, and would make a stride of 2³² + 1 a stride of 1. -/
def narrow? (n : Nat) : Option UInt32 := if fits : n < UInt32.size then some (.ofNatLT n fits) else none

/-- A number crosses unchanged or not at all. -/
theorem narrow?_eq_some_iff {n : Nat} {u : UInt32} : narrow? n = some u ↔ u.toNat = n := by
  have := u.toNat_lt_size
  unfold narrow?
  split
  · simp [← UInt32.toNat_inj, eq_comm]
  · simp; omega

def narrow (name : String) (n : Nat) : IO UInt32 :=
  (narrow? n).elim (refuse s!"{name} is {n}, which does not fit in a UInt32") pure

/-- The same for each entry of a list, and for its length. -/
def narrowAll (name : String) (list : List Nat) : IO (Array UInt32) := do
  discard <| narrow s!"the length of {name}" list.length
  list.toArray.mapIdxM fun i => narrow s!"{name}[{i}]"

end Tapegrad
