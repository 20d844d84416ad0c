import Test.Check

/-! Lifetimes, refusals, tasks and tapes. -/

namespace Test
open Tapegrad

def finalizers : IO Unit := do
  let context ← Context.create (memoryLimit := 2 ^ 20)
  let kept ← tensorOf context [2] #[1, 2]
  for key in [0:100] do -- 25 times the limit in all
    discard <| (← (← Tensor.uniform context [2 ^ 15] 0 1 key.toUInt64).leaf).scale 2
  check "dropped tensors are released" ((← context.liveBuffers) == 1)
  refuses .memory "memory" (Tensor.uniform context [2 ^ 19] 0 1 0)
  checkValues "a tensor after an error" kept #[1, 2]
  check "the last tensor is released" ((← context.liveBuffers) == 0)

def outlivesContext : IO Unit := do
  let x ← tensorOf (← Context.create) [2] #[1, 2]
  checkValues "a tensor whose context was dropped" (← x.add x) #[2, 4]

/-- Each of these would wrap to a valid call. -/
def beyondUInt32 : IO Unit := do
  let context ← Context.create
  let big := 2 ^ 32 + 1
  let tooBig {α : Type} (name : String) (action : IO α) :=
    refuses .argument s!"{name} is {big}, which does not fit in a UInt32" action
  tooBig "threads" (Context.create (threads := big))
  refuses .argument "does not fit in a UInt64" (Context.create (memoryLimit := 2 ^ 64))
  tooBig "shape[1]" (Tensor.uniform context [1, big] 0 1 0)
  tooBig "shape[0]" (Tensor.zeros context [big])
  tooBig "shape[0]" (Buffer.ofFloats context [big] #[1])
  tooBig "shape[0]" (Buffer.ofIntegers context [big] #[1])
  tooBig "shape[0]" ((← Call.of "relu").infer context [[big]])
  tooBig "classes" (Labels.ofVector (c := 2 ^ 32 + 1) context #v[0])
  refuses .argument "UInt32" (Tensor.uniform context [2 ^ 16, 2 ^ 16] 0 1 0)
  refuses .argument "UInt32" (Tensor.zeros context [2 ^ 16, 2 ^ 16])
  let x ← tensorOf context [1, 1, 3] #[1, 3, 2]
  let single ← tensorOf context [1, 3] #[1, 3, 2]
  tooBig "stride[0]" (x.maxPool [{ kernel := 3, stride := 2 ^ 32 + 1 }])
  tooBig "stride[0]"
    ((Named.maxPool (c := 1) (sizes := [3]) [{ kernel := 3, stride := 2 ^ 32 + 1 }]).forward each[single])
  refuses .argument "stride[0] is 18446744073709551617" (x.maxPool [{ kernel := 3, stride := 2 ^ 64 + 1 }])
  checkValues "a pool with the largest stride" (← x.maxPool [{ kernel := 3, stride := 2 ^ 32 - 1 }]) #[3]

def badCalls : IO Unit := do
  let context ← Context.create
  let x ← tensorOf context [2] #[1, 2]
  let foreign ← tensorOf (← Context.create) [2] #[1, 2]
  refuses .device "abacus" (Context.create "abacus")
  refuses .argument "no op named \"sofmax\"" (Call.of "sofmax")
  refuses .argument "no attribute named \"strides\"" (Call.of "conv" [("strides", .sizes [1])])
  refuses .argument "at least one input" ((← Call.of "add").run #[none, none])
  refuses .argument "length 1" (Buffer.ofFloats context [2] #[1])
  refuses .argument "rank 9" (Tensor.zeros context (.replicate 9 1))
  refuses .argument "the type says [3]" (({ name := "relu" } : Op [[2]] [3]).forward each[x])
  refuses .argument "but a Tensor is f32" (Tensor.ofBuffer (shape := [1]) (← Buffer.ofIntegers context [1] #[1]))
  refuses .handle "different contexts" (x.add foreign)
  refuses .handle "different contexts" (Op.relu.vjp each[x] foreign)
  refuses .handle "different contexts" ((← x.leaf).backwardWith foreign)
  refuses .argument "not a leaf" x.gradient
  checkValues "an empty tensor" (← (← Tensor.zeros context [0, 3]).relu) #[]

def gradients : IO Unit := do
  let x ← (← tensorOf (← Context.create) [2] #[1, -3]).leaf
  let loss ← (← x.mul x).sum
  check "the loss" ((← loss.item) == 10)
  loss.backward (keepGraph := true)
  loss.backward
  checkValues "the gradient of two passes" (← x.gradient) #[4, -12]
  refuses .state "freed" loss.backward
  x.zeroGradient
  (← (← x.mul (← x.detach)).sum).backward
  checkValues "the gradient beside a detached factor" (← x.gradient) #[1, -3]

def smoothMaxPool : IO Unit := do
  let context ← Context.create
  let op : Named [[1, 2]] [1, 1] := .smoothMaxPool [{ kernel := 2 }] 2
  let x ← tensorOf context [1, 2] #[3, 3]
  let y := (← (← op.forward each[x]).values) (0, 0, ())
  check "the smooth maximum of a tie" ((y - (3 + Float32.log 2 / 2)).abs < 1e-6)
  let each[dx] ← op.vjp each[x] (← tensorOf context [1, 1] #[1])
  checkValues "its gradient" dx #[0.5, 0.5]
  let batched ← (Op.smoothMaxPool [{ kernel := 2 }] 2).forward each[← tensorOf context [1, 1, 2] #[3, 3]]
  checkValues "the general op" batched #[y]

def tasksShareAContext : IO Unit := do
  let context ← Context.create (threads := 1)
  let one ← tensorOf context [1] #[1]
  let tasks ← (List.range 4).mapM fun _ => IO.asTask (prio := .dedicated) do
    let mut total := one
    for _ in [1:2000] do
      total ← total.add one
      refuses .argument "length 0" (Buffer.ofFloats context [1] #[])
    checkValues "a task's total" total #[2000]
  for task in tasks do IO.ofExcept task.get
  check "the tasks' tensors are released" ((← context.liveBuffers) ≤ 1)

/-- A frontend can read the recorded nodes and run them itself. -/
def replaysRecord : IO Unit := do
  let context ← Context.create
  refuses .argument "sofmax" (context.record (Call.of "sofmax" >>= (·.run #[])))
  let x ← (← tensorOf context [1, 2] #[1, -2]).leaf
  let weight ← tensorOf context [1, 2] #[3, 4]
  let nodes ← context.record do (← Call.of "linear").run #[(← x.scale 2).buffer, weight.buffer, none] (taped := true)
  check "the nodes' shapes" (nodes.map (·.layout.shape) == #[[1, 2], [1, 2], [1, 2], [1, 1]])
  check "only the weight needs no gradient" (nodes.countP (!·.requiresGrad) == 1)
  let values ← nodes.foldlM (init := #[]) fun (values : Array Buffer) node => values.push <$> match node.source with
    | .leaf value => pure value
    | .op call inputs => call.run (inputs.map (·.bind (values[·]?)))
  check "the replayed result" ((← values.back?.mapM (·.toFloats)) == some #[-10])

def binding : IO Unit := do
  for (name, test) in [("finalizers", finalizers), ("outlivesContext", outlivesContext), ("beyondUInt32", beyondUInt32),
      ("badCalls", badCalls), ("gradients", gradients), ("smoothMaxPool", smoothMaxPool),
      ("tasksShareAContext", tasksShareAContext), ("replaysRecord", replaysRecord)] do
    test
    IO.println s!"{name}: ok"

end Test
