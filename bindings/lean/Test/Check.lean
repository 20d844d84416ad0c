import Tapegrad

namespace Test
open Tapegrad

def check (what : String) (holds : Bool) : IO Unit := unless holds do throw (.userError s!"failed: {what}")

/-- The action must fail with this status and a message that has this part. -/
def refuses {α : Type} (status : Status) (part : String) (action : IO α) : IO Unit := do
  match ← action.toBaseIO with
  | .ok _ => check s!"a refusal with \"{part}\"" false
  | .error error =>
    check s!"\"{error}\" is {repr status} with \"{part}\""
      (Status.ofError? error == status && (toString error).contains part)

/-- `toBits` gives every NaN the same payload, and keeps the sign of a zero. -/
def checkBits {shape : Shape} (what : String) (expected : Values shape) (tensor : Tensor shape) : IO Unit := do
  let actual ← tensor.values
  for k in List.finRange (count shape) do
    let (want, got) := (expected.data[k].toBits, actual.data[k].toBits)
    if want != got then
      check s!"{what}: element {k} of {shape} is 0x{got.toBitVec.toHex}, and should be 0x{want.toBitVec.toHex}" false

def tensorOf (context : Context) (shape : Shape) (data : Array Float32) : IO (Tensor shape) := do
  Tensor.ofBuffer (← Buffer.ofFloats context shape data)

def checkValues {shape : Shape} (what : String) (tensor : Tensor shape) (expected : Array Float32) : IO Unit := do
  let actual := (← tensor.values).data.toArray
  check s!"{what} is {actual}, and should be {expected}" (actual == expected)

end Test
