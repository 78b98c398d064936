"""The control `dispatch`: trains book paths, and the policy decides who books first, and how."""
