"""Finding and playing a POLICY. Nothing here imports torch unless the POLICY needs it."""

import sys

from reinforcement_learning.policies.moved_modules import MovedModules

sys.meta_path.append(MovedModules())
