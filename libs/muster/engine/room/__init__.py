"""Making room for a step that does not fit: by moving pods, by evicting them, or by reserving nodes and waiting."""
