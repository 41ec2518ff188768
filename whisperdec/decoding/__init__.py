"""The decoding loop and what drives it: processors, the sampler and stop rules."""

from whisperdec.decoding.state import Processor, State, ban

__all__ = ["Processor", "State", "ban"]
