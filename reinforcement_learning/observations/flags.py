"""The flags that choose a builder. None means: as the checkpoint has it, or else the default."""

from dataclasses import dataclass

from reinforcement_learning.settings import Count, PositiveCount, Settings


@dataclass(kw_only=True)
class BuilderFlags(Settings):
    observation: str | None = None
    """What a train sees: route (the default), neighbours, tree, dispatch, or a builder as module:Class."""

    features: str | None = None
    """Kernels of your own whose values it sees too, as module:function, with commas between them."""

    neighbours: PositiveCount | None = None
    """How many other trains the observation neighbours describes. By default 6."""
    max_depth: Count | None = None
    """Depth of the tree observation: 1, 2 (the default) or 3."""
    control: str | None = None
    """Who is asked, and what for: signals, five-actions or dispatch. By default the observation's."""
    trap_mask: bool | None = None
    """Under signals: forbid a branch on which every way meets an oncoming train. By default on."""
    standoff_mask: bool | None = None
    """Under signals: forbid a move that leaves two trains no way round each other. By default on."""
    ask_when_clear: bool | None = None
    """Under signals: also ask a train that has nothing in its way. By default off."""
    congestion_costs: bool | None = None
    """Under signals: choose the best branch with regard to other trains. By default on."""
    hold_steps: PositiveCount | None = None
    """Under signals: how long a hold lasts on the map. By default 4."""
    hold_steps_off_map: PositiveCount | None = None
    """Under signals: how long a hold lasts before departure. By default 8."""
