from typing import Literal

EffortName = Literal["quick", "normal", "contest"]
