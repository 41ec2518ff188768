"""The decoding loop and what drives it: processors, the sampler and stop rules."""

from whisperdec.decoding.adapters import FromTransformers
from whisperdec.decoding.state import Processor, State, ban
from whisperdec.decoding.stopping import Failure, StopRule, TokenPattern

__all__ = ["Failure", "FromTransformers", "Processor", "State", "StopRule", "TokenPattern", "ban"]
