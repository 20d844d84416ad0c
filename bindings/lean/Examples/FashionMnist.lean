import Tapegrad

/-! Trains a small CNN on Fashion-MNIST for one epoch, and fails unless it learns. -/

open Tapegrad

abbrev Weights := Each Tensor [[8, 1, 3, 3], [8], [16, 8, 3, 3], [16], [10, 16 * 7 * 7], [10]]

/-- Lean computes each shape on the way, so a weight of the wrong size does not compile. -/
def logits {n : Nat} : Weights → Tensor [n, 1, 28, 28] → IO (Tensor [n, 10])
  | each[w1, b1, w2, b2, w3, b3], images => do
    let same := Window.square { kernel := 3, padding := 1 }
    let halve := Window.square { kernel := 2, stride := 2 }
    let x ← (← (← images.conv same w1 b1).relu).maxPool halve
    let x ← (← (← x.conv same w2 b2).relu).maxPool halve
    (← x.flatten).linear w3 b3

def initialWeights (context : Context) : IO Weights := Each.ofFnM fun
  | [size], _ => Tensor.zeros context [size]
  | shape, key =>
    let bound := (6 / (count shape.tail).toFloat).sqrt
    Tensor.uniform context shape (-bound) bound key.toUInt64

/-- One step of SGD with momentum. Gives the loss, and the new weights and velocity. -/
def step {n : Nat} (weights velocity : Weights) (images : Tensor [n, 1, 28, 28]) (labels : Labels n 10)
    (rate : Float32) : IO (Float32 × Weights × Weights) := do
  let leaves ← weights.mapM Tensor.leaf
  let loss ← (← logits leaves images).crossEntropy labels
  loss.backward
  let velocity ← velocity.zipWithM (fun v leaf => do (← v.scale 0.9).add (← leaf.gradient)) leaves
  return (← loss.item, ← weights.zipWithM (fun w v => do w.sub (← v.scale rate)) velocity, velocity)

structure Data where
  pixels : ByteArray
  labels : Array (Fin 10)

def gunzip (path : System.FilePath) : IO ByteArray := do
  let gzip ← IO.Process.spawn { cmd := "gzip", args := #["-dc", "--", path.toString], stdout := .piped }
  let bytes ← gzip.stdout.readBinToEnd
  unless (← gzip.wait) == 0 do throw (.userError s!"cannot read {path}")
  return bytes

def Data.read (folder : System.FilePath) (part : String) : IO Data := do
  let images ← gunzip (folder / s!"{part}-images-idx3-ubyte.gz")
  let classes := (← gunzip (folder / s!"{part}-labels-idx1-ubyte.gz")).data.drop 8
  unless images.size == 16 + classes.size * 28 * 28 && classes.all (· < 10) do
    throw (.userError s!"the {part} files in {folder} are not images of 28×28 pixels in 10 classes")
  return { pixels := images.extract 16 images.size, labels := classes.map (.ofNat 10 ·.toNat) }

abbrev batchSize := 50

def Data.batches (data : Data) : Nat := data.labels.size / batchSize

def Data.images (data : Data) (context : Context) (batch : Nat) : IO (Tensor [batchSize, 1, 28, 28]) :=
  Tensor.ofValues context ⟨.ofFn fun k => data.pixels[batch * batchSize * 28 * 28 + k]!.toFloat32 / 255⟩

def Data.classes (data : Data) (batch : Nat) : Vector (Fin 10) batchSize :=
  .ofFn fun i => data.labels[batch * batchSize + i]!

def train (context : Context) (data : Data) : IO Weights := do
  let mut weights ← initialWeights context
  let mut velocity : Weights ← Each.ofFnM fun shape _ => Tensor.zeros context shape
  let mut losses := 0
  for batch in [0:data.batches] do
    let rate := 0.03 * (1 - batch.toFloat32 / data.batches.toFloat32)
    let labels ← Labels.ofVector context (data.classes batch)
    let (loss, next) ← step weights velocity (← data.images context batch) labels rate
    (weights, velocity) := next
    losses := losses + loss
    if (batch + 1) % 200 == 0 then
      IO.println s!"step {batch + 1}: mean loss {losses / 200}"
      losses := 0
  return weights

def main (arguments : List String) : IO UInt32 := do
  let folder := arguments.headD "/usr/share/datasets/fashion-mnist"
  let test ← Data.read folder "t10k"
  let context ← Context.create (strict := true)
  let weights ← train context (← Data.read folder "train")
  let mut correct := 0
  for batch in [0:test.batches] do
    let guesses ← (← logits weights (← test.images context batch)).argmax
    correct := correct + (guesses.zip (test.classes batch).toArray).countP fun (guess, label) => guess == label.val
  let total := test.batches * batchSize
  IO.println s!"test accuracy: {correct} of {total}"
  if 100 * correct > 85 * total then return 0
  IO.eprintln "the network did not learn: it should get more than 85% right"
  return 1
