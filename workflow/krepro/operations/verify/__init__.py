"""The checks of a tracked folder. Status, the gate, regeneration and the audit all share them."""
