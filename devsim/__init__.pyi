# The public names. Type checkers read this file, and `__init__.py` loads each name from it on first use.

from . import data as data
from . import encode as encode
from . import ops as ops
from . import surrogate as surrogate
from .analysis.commands import iv as iv
from .analysis.commands import simulate as simulate
from .errors import DevsimError as DevsimError
from .errors import DevsimWarning as DevsimWarning
from .export.checkpoint import load_network as load_network
from .export.checkpoint import save_network as save_network
from .export.nir_graph import to_nir as to_nir
from .fitting.commands import fit as fit
from .instruments.commands import read as read
from .learn.eligibility import eligibility as eligibility
from .learn.ewc import EWC as EWC
from .learn.metaplasticity import Metaplasticity as Metaplasticity
from .learn.monitor import Monitor as Monitor
from .learn.replay import Replay as Replay
from .learn.stdp import STDP as STDP
from .learn.synaptic_intelligence import SynapticIntelligence as SynapticIntelligence
from .learn.tensorboard import TensorBoard as TensorBoard
from .learn.trainer import Hook as Hook
from .learn.trainer import Trainer as Trainer
from .nn.accurate import accurate as accurate
from .nn.carry import carry as carry
from .nn.chunked import Chunked as Chunked
from .nn.convert import convert as convert
from .nn.energy import energy as energy
from .nn.initialize import initialize as initialize
from .nn.multi_head import MultiHead as MultiHead
from .nn.neurons import Neurons as Neurons
from .nn.recurrent import Recurrent as Recurrent
from .nn.spike_layers import SpikeConv2d as SpikeConv2d
from .nn.spike_layers import SpikeLinear as SpikeLinear
from .nn.synapses import SynapseConv2d as SynapseConv2d
from .nn.synapses import SynapseLinear as SynapseLinear
from .nn.time import PerStep as PerStep
from .nn.time import Rate as Rate
from .nn.time import Repeat as Repeat
from .nn.time import TimeFirst as TimeFirst
from .nn.writes import writes as writes
from .physics.profile import Profile as Profile
from .physics.profile import load_profile as load_profile
from .sweeps.commands import sweep as sweep

__version__: str
