import Tapegrad.Spec.Basic

/-! Elementwise ops. `x` and `y` are the inputs, and `g` is the cotangent. -/

namespace Tapegrad.Spec
variable {shape : Shape}

def unary (value : Float32 → Float32) (dx : (x g : Float32) → Float32) : Spec [shape] shape where
  forward := fun each[x] => .ofFn fun i => value (x i)
  vjp := fun each[x] g => each[.ofFn fun i => dx (x i) (g i)]

def binary (value : Float32 → Float32 → Float32) (dx dy : (x y g : Float32) → Float32) :
    Spec [shape, shape] shape where
  forward := fun each[x, y] => .ofFn fun i => value (x i) (y i)
  vjp := fun each[x, y] g => each[.ofFn fun i => dx (x i) (y i) (g i), .ofFn fun i => dy (x i) (y i) (g i)]

def add := @binary shape (· + ·) (fun _ _ g => g) (fun _ _ g => g)
def sub := @binary shape (· - ·) (fun _ _ g => g) (fun _ _ g => -g)
def mul := @binary shape (· * ·) (fun _ y g => g * y) (fun x _ g => g * x)
def div := @binary shape (· / ·) (fun _ y g => g / y) (fun x y g => -g * (x / y / y))

/-- The gradient of `a` in the maximum of `a` and `b`. A tie halves it. -/
def share (a b g : Float32) : Float32 := if a < b then 0 else if a == b then g * 0.5 else g

/-- A tie gives `x`, so the order decides between +0 and −0. A NaN on either side gives a NaN. -/
def max := @binary shape (fun x y => if y > x || y.isNaN then y else x) share (fun x y => share y x)
def min := @binary shape (fun x y => if y < x || y.isNaN then y else x) (fun x y => share y x) share

def neg := @unary shape (-·) (fun _ g => -g)
def abs := @unary shape Float32.abs (fun x g => g * if x > 0 then 1 else if x < 0 then -1 else 0)
def inv := @unary shape (1 / ·) (fun x g => -g * (1 / x) * (1 / x))
def sqrt := @unary shape Float32.sqrt (fun x g => g / (x.sqrt + x.sqrt))

/-- It keeps −0 and a NaN, and its gradient at zero is +0. -/
def relu := @unary shape (fun x => if x < 0 then 0 else x) (fun x g => if x ≤ 0 then 0 else g)

def scale (factor : Float32) := @unary shape (· * factor) (fun _ g => g * factor)

def leakyRelu (slope : Float32) :=
  @unary shape (fun x => if x > 0 then x else x * slope) (fun x g => if x > 0 then g else g * slope)

end Tapegrad.Spec
