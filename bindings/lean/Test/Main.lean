import Test.Binding
import Test.Conformance
import Test.Static

def main (arguments : List String) : IO UInt32 := do
  let some seed := (arguments.headD "1").toNat? | IO.eprintln "usage: test [SEED]"; return 2
  Test.binding
  Test.conformance seed
  return 0
