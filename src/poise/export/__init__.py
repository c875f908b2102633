"""Controllers as C99 source or as ONNX models, generated from their formulas and their head."""

from poise.export.writer import Export, export_controller

__all__ = ["Export", "export_controller"]
