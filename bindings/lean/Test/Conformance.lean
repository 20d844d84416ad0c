import Test.Check
import Test.Draw

/-! Strict mode against the specification, bit for bit. -/

namespace Test
open Tapegrad
variable {inputs : List Shape} {output : Shape}

/-- How many results were compared, and how many of them were of the kinds that are easily lost. -/
structure Tally where
  (cases elements negativeZeros subnormals notFinite : Nat := 0)

def Tally.add (tally : Tally) (value : Float32) : Tally :=
  let magnitude := value.abs.toBits
  { tally with
    elements := tally.elements + 1
    negativeZeros := tally.negativeZeros + (value.toBits == 0x80000000).toNat
    subnormals := tally.subnormals + (0 < magnitude && magnitude < 0x800000).toNat
    notFinite := tally.notFinite + (!value.isFinite).toNat }

structure Bench where
  context : Context
  tally : IO.Ref Tally

/-- One way to get an op's output and gradients from the library. -/
abbrev Route (inputs : List Shape) (output : Shape) :=
  String × (Each Tensor inputs → Tensor output → IO (Tensor output × Each Tensor inputs))

def routesOf (op : Op inputs output) : List (Route inputs output) :=
  [("tape-free", fun arguments g => return (← op.forward arguments, ← op.vjp arguments g)),
   ("taped", fun arguments g => do
      let leaves ← arguments.mapM Tensor.leaf
      let result ← op.apply leaves
      result.backwardWith g
      return (result, ← leaves.mapM Tensor.gradient))]

/-- A named entry point, on inputs whose batch axis holds one sample. -/
def routeOf {single : List Shape} (op : Named single output) : Route inputs (1 :: output) :=
  let reshape (target : Shape) (buffer : Buffer) : IO (Tensor target) := do
    Tensor.ofBuffer (← (← Call.of "reshape" [("shape", .sizes target)]).run #[buffer])
  let reshapeEach {source target : List Shape} (tensors : Each Tensor source) : IO (Each Tensor target) :=
    Each.ofFnM fun shape i => tensors.buffers[i]?.join.elim (refuse s!"no input {i}") (reshape shape)
  ("named", fun arguments g => do
    let arguments ← reshapeEach arguments
    return (← reshape _ (← op.forward arguments).buffer, ← reshapeEach (← op.vjp arguments (← reshape _ g.buffer))))

def Bench.compare (bench : Bench) (what : String) (spec : Spec inputs output) (routes : List (Route inputs output))
    (palettes := palettes) : Draw Unit := do
  for palette in palettes do
    let arguments : Each Values inputs ← Each.ofFnM fun shape _ => palette.values shape
    let g ← palette.values output
    let expected := Each.cons (spec.forward arguments) (spec.vjp arguments g)
    for (route, run) in routes do
      let (result, gradients) ←
        run (← arguments.mapM (m := IO) (Tensor.ofValues bench.context)) (← Tensor.ofValues bench.context g)
      let checks : Each (fun _ => String → IO Unit) _ :=
        Id.run (expected.zipWithM (fun want got => pure (checkBits · want got)) (.cons result gradients))
      for (run, i) in (checks.toList id).zipIdx do
        run s!"{what} on {inputs}, {route}, {repr palette}, {if i = 0 then "output" else s!"gradient {i - 1}"}"
    let values := (expected.toList (·.data.toList)).flatten
    bench.tally.modify fun tally => values.foldl Tally.add { tally with cases := tally.cases + 1 }

def Bench.compareOp (bench : Bench) (spec : Spec inputs output) (op : Op inputs output) : Draw Unit :=
  bench.compare op.name spec (routesOf op)

def elementwise (bench : Bench) : Draw Unit := do
  let shape := [← between 1 5, ← between 1 70]
  let factor ← (← oneOf #[some Palette.ordinary, some .halfway, none]).elim (pure 0) Palette.draw
  let binaries : List (Spec _ shape × Op.Binary shape) :=
    [(.add, .add), (.sub, .sub), (.mul, .mul), (.div, .div), (.max, .max), (.min, .min)]
  let unaries : List (Spec _ shape × Op.Unary shape) :=
    [(.neg, .neg), (.abs, .abs), (.inv, .inv), (.sqrt, .sqrt), (.relu, .relu), (.scale factor, .scale factor),
      (.leakyRelu factor, .leakyRelu factor)]
  for (spec, op) in binaries do bench.compareOp spec op
  for (spec, op) in unaries do bench.compareOp spec op

/-- Few channels, or sometimes more than a vector holds. -/
def channels : Draw Nat := oneOf #[1, 1, 2, 2, 3, 3, 5, 18]

def conv (bench : Bench) : Draw Unit := do
  let (n, c, o) := (← between 1 2, ← channels, ← channels)
  withGeometry true Fits fun windows sizes fits =>
    bench.compare s!"conv {repr windows}" (@Spec.conv n c o sizes windows fits) (routesOf (.conv windows fits))
  withGeometry false (fun w s => Fits w s ∧ Undilated w) fun windows sizes fits =>
    bench.compare s!"conv {repr windows}" (@Spec.conv 1 c o sizes windows fits.1)
      [routeOf (@Named.conv sizes c o windows fits)]

def convTranspose (bench : Bench) : Draw Unit := do
  let (n, c, o) := (← between 1 2, ← channels, ← channels)
  withGeometry true FitsTransposed fun windows sizes fits =>
    bench.compare s!"conv_transpose {repr windows}" (@Spec.convTranspose n c o sizes windows fits)
      (routesOf (.convTranspose windows fits))
  withGeometry false (fun w s => FitsTransposed w s ∧ Undilated w) fun windows sizes fits =>
    bench.compare s!"conv_transpose {repr windows}" (@Spec.convTranspose 1 c o sizes windows fits.1)
      [routeOf (@Named.convTranspose sizes c o windows fits)]

def maxPool (bench : Bench) : Draw Unit := do
  let (n, c) := (← between 1 2, ← channels)
  withGeometry true (fun w s => Fits w s ∧ Poolable w) fun windows sizes fits =>
    bench.compare s!"max_pool {repr windows}" (@Spec.maxPool n c sizes windows fits.1)
      (routesOf (.maxPool windows fits))
  withGeometry false (fun w s => Fits w s ∧ Poolable w ∧ Undilated w) fun windows sizes fits =>
    bench.compare s!"max_pool {repr windows}" (@Spec.maxPool 1 c sizes windows fits.1)
      [routeOf (@Named.maxPool sizes c windows fits)]

def avgPool (bench : Bench) : Draw Unit := do
  let (n, c) := (← between 1 2, ← channels)
  withGeometry false (fun w s => Fits w s ∧ Poolable w ∧ Undilated w) fun windows sizes fits => do
    bench.compare s!"avg_pool {repr windows}" (@Spec.avgPool n c sizes windows fits.1)
      (routesOf (.avgPool windows fits))
    bench.compare s!"avg_pool {repr windows}" (@Spec.avgPool 1 c sizes windows fits.1)
      [routeOf (@Named.avgPool sizes c windows fits)]

/-- Sums cut into chunks of images, of rows and of single positions, and channels that fill several vectors. -/
def largeConvolutions (bench : Bench) : Draw Unit := do
  let run (n c o : Nat) (sizes : Shape) (windows : List Window) (fits : Fits windows sizes := by decide) :=
    bench.compare "conv" (@Spec.conv n c o sizes windows fits) (routesOf (.conv windows fits)) [.ordinary]
  run 7 2 3 [13, 14] (Window.square { kernel := 2 })
  run 1 1 33 [25, 23] [{ kernel := 2 }, { kernel := 1 }]
  run 1 1 20 [1101] [{ kernel := 2 }]
  run 1 32 32 [4, 4] (Window.square { kernel := 3, padding := 1 })

/-- The first filter of a layer that the default mode gives to Winograd, whose other bits the comparison must notice. -/
def onlyStrictModeAgrees (strict : Context) : Draw Unit := do
  let windows := Window.square { kernel := 3, padding := 1 }
  let x ← Palette.ordinary.values [1, 64, 16, 16]
  let weight ← Palette.ordinary.values [64, 64, 3, 3]
  let bias ← Palette.ordinary.values [64]
  let expected : Values [1, 1, 16, 16] := (@Spec.conv 1 64 1 [16, 16] windows (by decide)).forward
    each[x, .ofFn fun (_, tap) => weight (0, tap), .ofFn fun _ => bias (0, ())]
  let run (context : Context) : IO Unit := do
    let each[x, weight, bias] ← each[x, weight, bias].mapM (Tensor.ofValues context)
    let y ← x.conv windows weight bias
    checkBits "a wide conv" expected (← tensorOf context _ ((← y.buffer.toFloats).take (16 * 16)))
  run strict
  check "the default mode gives other bits" (!(← (run (← Context.create)).toBaseIO).toBool)

/-- Lean's formulas and preconditions give the library's sizes and refusals, on every small axis. -/
def outputSizesAgree (context : Context) : IO Unit := do
  for (size, kernel, stride, padding, dilation, _) in Index.all [8, 5, 4, 4, 4] do
    let w : Window := { kernel, stride, padding, dilation }
    let agree (name : String) (more) (inputs : List Shape) (fits : Bool) (output : Nat) := do
      let sliding := [("stride", .sizes [stride]), ("padding", .sizes [padding]), ("dilation", .sizes [dilation])]
      let inferred ← ((← Call.of name (more ++ sliding)).infer context ([1, 1, size.val] :: inputs)).toBaseIO
      check s!"{name} infers as Lean does for {size} and {repr w}"
        (inferred.toOption.map (·.shape) == if fits then some [1, 1, output] else none)
    agree "conv" [] [[1, 1, kernel]] (w.Fits size) (w.outputSize size)
    agree "conv_transpose" [] [[1, 1, kernel]] (w.FitsTransposed size) (w.transposedSize size)
    agree "max_pool" [("kernel", .sizes [kernel])] [] (w.Fits size ∧ Poolable [w]) (w.outputSize size)

def conformance (seed : Nat) : IO Unit := do
  let context ← Context.create (strict := true)
  outputSizesAgree context
  let report (name : String) (rounds : Nat) (group : Bench → Draw Unit) : IO Tally := do
    let bench := { context, tally := ← IO.mkRef {} }
    (rounds.forM fun _ _ => group bench).run' (mkStdGen seed)
    let t ← bench.tally.get
    IO.println s!"{name}: {t.cases} cases, {t.elements} equal elements \
      ({t.negativeZeros} negative zeros, {t.subnormals} subnormal, {t.notFinite} not finite)"
    return t
  for (name, rounds, group) in [("elementwise", 10, elementwise), ("conv", 12, conv),
      ("conv_transpose", 8, convTranspose), ("max_pool", 50, maxPool), ("avg_pool", 50, avgPool)] do
    let t ← report name rounds group
    check s!"the results of {name} include every kind" (t.negativeZeros > 0 && t.subnormals > 0 && t.notFinite > 0)
  discard <| report "large conv" 1 largeConvolutions
  (onlyStrictModeAgrees context).run' (mkStdGen seed)
  IO.println "onlyStrictModeAgrees: ok"

end Test
