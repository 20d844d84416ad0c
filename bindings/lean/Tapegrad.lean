import Tapegrad.Named
import Tapegrad.Ops
import Tapegrad.Spec.Conv
import Tapegrad.Spec.Elementwise
import Tapegrad.Spec.Pool
