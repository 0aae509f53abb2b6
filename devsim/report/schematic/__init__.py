"""A profile's schematic, drawn from its wiring or else from its equations."""

from devsim.report.schematic.drawing import draw_schematic, schematic_size, schematic_table

__all__ = ["draw_schematic", "schematic_size", "schematic_table"]
